# The peak learning rate is optimizer.lr, and the cycle spans the whole run.
_target_: torch.optim.lr_scheduler.OneCycleLR
interval: step
pct_start: 0.3  # the fraction of all steps over which the learning rate rises
cycle_momentum: false  # true would replace the optimizer's own momentum
