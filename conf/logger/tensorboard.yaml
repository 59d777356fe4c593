# Needs: pip install ".[tensorboard]"
defaults: [csv, _self_]

tensorboard:
  _target_: lightning.pytorch.loggers.TensorBoardLogger
  save_dir: .
  name: tensorboard
  default_hp_metric: false
