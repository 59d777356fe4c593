# @package _global_
# UPOS on EWT, with two frozen subword tables. Needs: pip install ".[huggingface]"
defaults:
  - override /data: ud_ewt

vectors:
  model: [FacebookAI/roberta-base, google-bert/bert-base-uncased]
model:
  dropout: 0.4
  embedder: {pretrained_size: 256, word_dropout: 2.0}
optimizer:
  weight_decay: 0.1
trainer:
  max_epochs: 8
