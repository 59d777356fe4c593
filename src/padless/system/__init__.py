"""General utilities: atomic writes, CPU cores, memory, signals, validation and console output."""
