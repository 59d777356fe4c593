"""Tensors in, tensors out, for your own models too. Only the names in `__all__` are public."""

from padless.nn.lstm import LSTM

__all__ = ["LSTM"]
