# Averages the weights of the last epochs. The average is the saved model if it scores best on
# validation, or with keep=last. Early stopping could end the run before averaging starts.
swa:
  _target_: lightning.pytorch.callbacks.StochasticWeightAveraging
  swa_lrs: 0.001
  swa_epoch_start: 0.75  # a fraction of trainer.max_epochs
  annealing_epochs: 1
