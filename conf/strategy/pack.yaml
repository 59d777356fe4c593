# Exact, and computes on real tokens only.
_target_: padless.strategies.Pack
kernel: auto  # the tuned kernel on a CPU and cuDNN's on a GPU; torch keeps the stock one everywhere
