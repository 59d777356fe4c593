# Pads each batch, but keeps the padding from changing any result. It still computes on the padding.
_target_: padless.strategies.Mask
length: null  # pad to this many tokens, not to the batch's longest sentence
