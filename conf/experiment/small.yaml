# @package _global_
# The recipe that tags fastest: a small EWT tagger, trained for more epochs than `fast`.
defaults:
  - override /data: ud_ewt

batching:
  max_sentences: 64
model:
  dropout: 0.3
  embedder: {word_size: 64, char_filters: 48, feature_size: 48, word_dropout: 1.0}
  encoder: {hidden_size: 64}
optimizer:
  lr: 0.006
  weight_decay: 0.1
trainer:
  max_epochs: 10
