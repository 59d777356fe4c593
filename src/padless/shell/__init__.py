"""The training shell, for any Lightning model: configs, run folders, devices and resuming."""
