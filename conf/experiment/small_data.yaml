# @package _global_
# For about a thousand annotated English texts, with three frozen subword tables:
#   experiment=small_data data=files data.train=FILE
# For tags that mark no entities, such as parts of speech, add data.entity_swaps=0 model.miss_cost=0.
# Needs: pip install ".[huggingface]"
defaults:
  - override /model/head: crf
  - override /callbacks: none

# A tenth of so little data can't tell which epoch is best. So train on all of it, until the
# learning rate has fallen to 0, and keep the last weights.
keep: last
data:
  val_fraction: 0
  tokenizer: treebank  # Learn from the tokens that raw text will get, and not from a tool's own.
  entity_swaps: 4
vectors:
  model:
    - FacebookAI/roberta-base
    - google-bert/bert-base-uncased
    - sentence-transformers/all-mpnet-base-v2
batching:
  max_tokens: 256
# The dropout rates are high, because a model soon memorizes the few entities of a small corpus.
model:
  dropout: 0.55
  miss_cost: 1.0
  embedder: {pretrained_size: 192, pretrained_dropout: 0.6, word_dropout: 3.0}
  encoder: {hidden_size: 100}
optimizer:
  lr: 0.0015
  weight_decay: 0.1
trainer:
  max_epochs: 14
