# @package _global_
# UPOS on EWT with two transformer layers, and nothing pretrained.
defaults:
  - override /data: ud_ewt
  - override /model/encoder: attention

model:
  embedder: {char_filters: 100, feature_size: 100, word_dropout: 1.0}
optimizer:
  weight_decay: 0.1
