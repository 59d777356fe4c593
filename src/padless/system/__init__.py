"""What any program needs of its machine: safe writes, cores, memory, signals and the console."""
