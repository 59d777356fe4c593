# @package _global_
defaults:
  - override /model: regression
  - override /data: regression

monitor: {metric: val/loss, mode: min}
trainer: {accelerator: cpu, max_epochs: 3}
