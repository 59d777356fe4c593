# @package _global_
# Entities on WNUT-17, on top of a frozen transformer. Needs: pip install ".[transformers]"
defaults:
  - override /data: wnut17
  - override /model/head: crf
  - override /callbacks: none

transformer:
  model: FacebookAI/roberta-base
vectors:  # only BERT's embedding table, which ignores case; tweets capitalize loosely
  model: google-bert/bert-base-uncased
vocabulary:
  spelling_features: false
batching:
  max_tokens: 512
model:
  dropout: 0.4
  miss_cost: 3.0
  # This corpus is about rare entities, so a model that memorizes words does worse.
  embedder: {word_size: 0, pretrained_size: 128, pretrained_dropout: 0.4}
  inputs: {transformer_dropout: 0.5}
  encoder: {hidden_size: 128}
optimizer:
  lr: 0.002
trainer:
  max_epochs: 14
