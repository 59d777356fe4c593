csv:
  _target_: lightning.pytorch.loggers.CSVLogger
  save_dir: .  # relative to the run folder
  name: logs
