"""The CPU kernels behind this package's layers: C files, and the Python that calls them.

An LSTM or a GRU has three kernels, and `dispatch.py` chooses among them:

- the C kernel (`rnn.c`, called by `rnn_c.py`);
- the PyTorch kernel (`rnn_torch.py`), the same algorithm for an install with no compiler;
- the reference kernel (`rnn_reference.py`), which is PyTorch's own layer.

The first two run only the loop over time steps. `rnn_autograd.py` does the rest of the layer.
"""
