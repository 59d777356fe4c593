"""Ways to run a recurrent layer. `choice` picks one, and `stock`, PyTorch's, is the reference.

Ours is `layer`, which leaves the loop over steps to `compiled` (that is, lstm.c) or to `tuned`.
"""
