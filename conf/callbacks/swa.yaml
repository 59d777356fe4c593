# Averages the weights of the last epochs. The average is the saved model if it scores best on
# validation, or with keep=last. Early stopping would end the run before there is one.
swa:
  _target_: lightning.pytorch.callbacks.StochasticWeightAveraging
  swa_lrs: 0.001
  swa_epoch_start: 0.75  # a share of trainer.max_epochs
  annealing_epochs: 1
