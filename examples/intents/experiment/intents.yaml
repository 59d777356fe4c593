# @package _global_
# The settings are tuned on SNIPS's dev split.
defaults:
  - override /data: intents
  - override /model/head: crf
  - override /batching: random  # A sentence's length hints at its intent, so mix the lengths.
  - override /callbacks: none

model:
  _target_: intents.IntentTagger
  intent_weight: 3.0
  dropout: 0.4
batching:
  max_sentences: 32
optimizer:
  lr: 0.005
  weight_decay: 0.1
keep: last  # The learning rate ends at 0, and val/score ignores the intents.
