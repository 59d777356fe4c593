# @package _global_
# UPOS, XPOS and FEATS on EWT in one network, with nothing pretrained.
defaults:
  - override /data: ud_ewt

data:
  tag_column: [upos, xpos, feats]
model:
  dropout: 0.3
  embedder: {char_filters: 100, feature_size: 100, word_dropout: 1.0}
  encoder: {hidden_size: 150, num_layers: 2, dropout: 0.3}
optimizer:
  lr: 0.007
  betas: [0.9, 0.95]
  weight_decay: 0.1
trainer:
  max_epochs: 14
