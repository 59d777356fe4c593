# @package _global_
# For about a thousand annotated English texts, on top of a frozen transformer:
#   experiment=small_data_transformer data=files data.train=FILE
# Needs: pip install ".[transformers]"
defaults:
  - small_data
  - override /model/encoder: cnn

transformer:
  model: FacebookAI/roberta-base
vectors:  # only the embedding tables of these two, which ignore case
  model: [google-bert/bert-base-uncased, sentence-transformers/all-mpnet-base-v2]
batching:
  max_tokens: 512
model:
  inputs: {transformer_dropout: 0.7}
optimizer:
  lr: 0.002
  weight_decay: 0.01
trainer:
  max_epochs: 12
