# Exact, but computes on the padding all the same.
_target_: padless.strategies.Mask
length: null  # pad to this many tokens, not to the batch's longest sentence
