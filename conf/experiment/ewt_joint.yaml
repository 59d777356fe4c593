# @package _global_
# UPOS, XPOS and FEATS on EWT in one network, with nothing pretrained.
defaults:
  - override /data: ud_ewt
  - override /model/encoder: skip_lstm

data:
  tag_column: [upos, xpos, feats]
model:
  dropout: 0.25
  embedder: {char_filters: 100, feature_size: 100, word_dropout: 1.0}
  encoder: {hidden_size: 150, num_layers: 2}
optimizer:
  lr: 0.005
  weight_decay: 0.1
