_target_: padless.training.schedules.cosine
_partial_: true
warmup: 0.05  # the fraction of all steps over which the learning rate rises
