# Computes on real tokens only, so each sentence gets the result that it would get alone.
_target_: padless.strategies.Pack
kernel: auto  # the fastest code for each layer and device; torch means always PyTorch's own layers
