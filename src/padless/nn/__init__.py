"""Layers for packed sequences, usable in any PyTorch model. The names in `__all__` are public."""

from padless.nn.char_cnn import CharCNN
from padless.nn.conv import Conv1d
from padless.nn.crf import CRF
from padless.nn.gru import GRU
from padless.nn.kernels.dispatch import kernel_name
from padless.nn.lstm import LSTM
from padless.nn.pooling import pool, positions
from padless.nn.transformer import TransformerEncoder

__all__ = ["CRF", "GRU", "LSTM", "CharCNN", "Conv1d", "TransformerEncoder"]
__all__ += ["kernel_name", "pool", "positions"]
