"""Which kernel runs a bidirectional layer over packed tokens."""

from torch import Tensor, nn

from padless.nn.kernels.stock import stock_rnn
from padless.nn.kernels.tuned import tuned_lstm
from padless.nn.packing import Packing

FUSED_STEPS = 6  # the fused kernel first rearranges its weights, which fewer steps don't repay


def fastest_rnn(rnn: nn.RNNBase, inputs: Tensor, rows: Tensor, packing: Packing) -> Tensor:
    """The same as `stock_rnn`."""
    # Sentences of one length are a rectangle with no padding, which has a fused stock kernel.
    sizes = packing.batch_sizes
    fused = len(sizes) >= FUSED_STEPS and sizes[0] == sizes[-1]
    plain = rnn.bidirectional and rnn.bias and rnn.num_layers == 1 and rnn.proj_size == 0

    # On a GPU the stock kernel is the fast one: cuDNN reads packed input itself.
    if inputs.is_cpu and type(rnn) is nn.LSTM and plain and not fused:
        return tuned_lstm(rnn, inputs, rows, packing)
    return stock_rnn(rnn, inputs, rows, packing)
