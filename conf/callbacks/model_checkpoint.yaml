# Extra checkpoints, beside the run's last.ckpt. Any of them works as model= or init_from=.
model_checkpoint:
  _target_: lightning.pytorch.callbacks.ModelCheckpoint
  dirpath: checkpoints  # relative to the run folder
  monitor: val/loss
  mode: min
  save_top_k: 1
