# @package _global_
# The model and batch sizes that the speed benchmarks use.
defaults:
  - override /data: ud_ewt
  - override /optimizer: adam

batching:
  max_sentences: 32
vocabulary:
  spelling_features: false
model:
  dropout: 0.33
  embedder: {word_size: 100, char_size: 30, char_filters: 50, char_width: 3}
  encoder: {hidden_size: 200, num_layers: 1}
trainer:
  precision: 32-true
  gradient_clip_val: 5.0
