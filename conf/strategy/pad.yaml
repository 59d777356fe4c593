# The common baseline. Inexact: the backward LSTM reads the padding.
_target_: padless.strategies.Pad
length: null  # pad to this many tokens, not to the batch's longest sentence
