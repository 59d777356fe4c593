_target_: padless.training.schedules.constant
_partial_: true
