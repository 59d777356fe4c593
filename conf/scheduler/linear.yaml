_target_: padless.training.schedules.linear
_partial_: true
warmup: 0.05  # the fraction of all steps over which the learning rate rises
