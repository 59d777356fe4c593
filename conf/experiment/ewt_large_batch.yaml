# @package _global_
# The network of `ewt` in batches eight times as large, which give a GPU enough work.
# An epoch has fewer updates, so each is larger and decays the weights more.
defaults: [ewt, _self_]

batching:
  max_tokens: 4096
lazy_adam: false  # as on a GPU by default, so that a CPU trains in the same way
optimizer:
  lr: 0.015
  betas: [0.9, 0.95]
  weight_decay: 0.3
scheduler:
  warmup: 0.1
trainer:
  max_epochs: 14
