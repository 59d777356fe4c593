# Needs: pip install ".[wandb]"
defaults: [csv, _self_]

wandb:
  _target_: lightning.pytorch.loggers.WandbLogger
  save_dir: .
  project: padless
  offline: false
