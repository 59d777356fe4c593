# Computes on real tokens only, so each sentence gets the result that it would get alone.
_target_: padless.strategies.Pack
kernel: auto  # padless's LSTM kernel on a CPU, and cuDNN's on a GPU; torch means always PyTorch's
