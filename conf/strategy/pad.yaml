# The common baseline. A backward RNN and attention read the padding, so results depend on the batch.
_target_: padless.strategies.Pad
length: null  # pad to this many tokens, not to the batch's longest sentence
