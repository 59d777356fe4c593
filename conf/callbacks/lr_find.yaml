# Chooses optimizer.lr before training, and writes it to the run's config.yaml.
lr_find:
  _target_: lightning.pytorch.callbacks.LearningRateFinder
  min_lr: 1.0e-5
  max_lr: 1.0
  num_training_steps: 100
