# @package _global_
# The settings are tuned on SNIPS's dev split.
defaults:
  - override /data: intents
  - override /model/head: crf

model:
  _target_: intents.IntentTagger
  intent_weight: 1.0
  encoder: {hidden_size: 128}
trainer:
  max_epochs: 8
