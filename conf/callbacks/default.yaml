# Combine this group's files as a list: 'callbacks=[default,model_checkpoint]'. The run's own
# checkpoint, its best model and the progress bar are always on, and are not listed here.
early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: ${monitor.metric}
  mode: ${monitor.mode}
  patience: 6
  strict: false  # there is no score when validation is turned off
