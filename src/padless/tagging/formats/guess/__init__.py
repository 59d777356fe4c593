"""Every guess about a file: its encoding, its form and its columns."""
