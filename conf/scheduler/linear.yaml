_target_: padless.training.schedules.linear
_partial_: true
warmup: 0.05  # the share of all steps over which the rate rises
