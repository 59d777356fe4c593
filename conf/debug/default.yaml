# @package _global_
# A few batches of everything, stopping at the operation that first makes a NaN.
trainer:
  max_epochs: 1
  limit_train_batches: 3
  limit_val_batches: 3
  limit_test_batches: 3
  detect_anomaly: true
