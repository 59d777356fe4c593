"""The training shell, which runs any Lightning model: configs, run folders, devices, resuming."""
