# @package _global_
# Searches for the best validation score. Needs: pip install ".[optuna]"
defaults:
  - override /hydra/sweeper: optuna

hydra:
  mode: MULTIRUN
  sweeper:
    direction: maximize
    n_trials: 20
    n_jobs: 1
    sampler:
      seed: 0
    params:
      optimizer.lr: tag(log, interval(0.0005, 0.01))
      model.dropout: interval(0.1, 0.5)
      model.encoder.hidden_size: choice(100, 200, 300)
