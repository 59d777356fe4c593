# The peak is optimizer.lr, and the length is the run's.
_target_: torch.optim.lr_scheduler.OneCycleLR
interval: step
pct_start: 0.3  # the share of all steps over which the rate rises
cycle_momentum: false  # true would replace the optimizer's own momentum
