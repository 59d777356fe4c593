# @package _global_
# Entities on WNUT-17, with two frozen subword tables. Needs: pip install ".[huggingface]"
defaults:
  - override /data: wnut17
  - override /model/head: crf
  - override /callbacks: none

vectors:
  model: [FacebookAI/roberta-base, google-bert/bert-base-uncased]
vocabulary:
  spelling_features: false
batching:
  max_tokens: 512
model:
  dropout: 0.5
  miss_cost: 3.0
  # This corpus is about rare entities, so a model that memorizes words does worse.
  embedder: {word_size: 0, pretrained_size: 256, pretrained_dropout: 0.4}
  encoder: {hidden_size: 128}
trainer:
  max_epochs: 16
