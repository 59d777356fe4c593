_target_: regression.Module
net: {_target_: regression.Net, width: 8}
optimizer: {_target_: torch.optim.Adam, _partial_: true, lr: 0.03}
scheduler:
  _target_: torch.optim.lr_scheduler.ReduceLROnPlateau
  _partial_: true
  patience: 0
  threshold: 0.7
  factor: 0.5
compile: false
