"""The CPU kernels behind this package's layers: C files, and the Python that calls them.

An LSTM has three kernels, and `dispatch.py` chooses among them:

- the C kernel (`lstm.c`, called by `lstm_c.py`);
- the PyTorch kernel (`lstm_torch.py`), the same algorithm for an install with no compiler;
- the reference kernel (`lstm_reference.py`), which is torch's own `nn.LSTM`.

The first two run only the loop over time steps. `lstm_autograd.py` does the rest of the layer.
"""
