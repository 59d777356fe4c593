"""Layers for packed sequences, usable in any PyTorch model. The names in `__all__` are public."""

from padless.nn.char_cnn import CharCNN
from padless.nn.crf import CRF
from padless.nn.kernels.dispatch import kernel_name
from padless.nn.lstm import LSTM

__all__ = ["CRF", "LSTM", "CharCNN", "kernel_name"]
