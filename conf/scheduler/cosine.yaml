_target_: padless.training.schedules.cosine
_partial_: true
warmup: 0.05  # the share of all steps over which the rate rises
