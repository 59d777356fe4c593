# Exact, and computes on real tokens only.
_target_: padless.strategies.Pack
kernel: auto  # ours on a CPU and cuDNN's on a GPU; torch keeps the stock one everywhere
