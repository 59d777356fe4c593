# @package _global_
# Optuna searches the ranges that you give for the best monitor.metric. Needs: pip install ".[optuna]"
#   python train.py model=mine data=mine sweep=search 'model.lr=tag(log,interval(0.0001,0.1))'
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
