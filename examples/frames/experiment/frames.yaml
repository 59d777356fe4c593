# @package _global_
defaults:
  - override /model: frames
  - override /data: frames

monitor:
  metric: val/loss
  mode: min
trainer:
  max_epochs: 5
  log_every_n_steps: 10
