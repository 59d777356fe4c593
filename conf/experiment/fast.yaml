# @package _global_
# A usable EWT tagger in the least time.
defaults:
  - override /data: ud_ewt

batching:
  max_sentences: 64
model:
  dropout: 0.2
  encoder: {hidden_size: 128}
optimizer:
  lr: 0.008
trainer:
  max_epochs: 2
