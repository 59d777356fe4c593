_target_: frames.FrameLabeller
hidden_size: 32  # per direction
optimizer:
  _target_: torch.optim.Adam
  _partial_: true
  lr: 0.01
