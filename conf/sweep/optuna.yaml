# @package _global_
# sweep=search, with ranges for the tagger. Needs: pip install ".[optuna]"
defaults:
  - override /hydra/sweeper: optuna

hydra:
  mode: MULTIRUN
  sweeper:
    direction: ${monitor.mode}imize
    n_trials: 20
    n_jobs: 1
    sampler:
      seed: 0
    params:
      optimizer.lr: tag(log, interval(0.0005, 0.01))
      model.dropout: interval(0.1, 0.5)
      model.encoder.hidden_size: choice(100, 200, 300)
