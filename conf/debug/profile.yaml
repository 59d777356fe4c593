# @package _global_
# One epoch, then a table of where its time went, in the run's logs.
trainer:
  max_epochs: 1
  profiler: simple
