"""One run: its folder, its starting point, its devices, its processes and its Trainer."""
