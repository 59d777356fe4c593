# @package _global_
# UPOS on EWT, on top of a frozen transformer. Needs: pip install ".[transformers]"
defaults:
  - override /data: ud_ewt

transformer:
  model: FacebookAI/roberta-base
model:
  embedder: {word_dropout: 1.0}
  inputs: {transformer_dropout: 0.4}
  encoder: {hidden_size: 128}
optimizer:
  weight_decay: 0.1
trainer:
  max_epochs: 5
