"""One BiLSTM layer at the reference sizes, forwards only: layers.py onnx|padded|padless|compiled"""

import sys
import time
from collections.abc import Callable
from itertools import accumulate

import numpy as np
import torch
from common import serve
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_sequence, pad_sequence

INPUT, HIDDEN = 150, 200
# A `Prepare` arranges a batch's input, which isn't timed, and returns the function that is timed.
Prepare = Callable[[list[Tensor]], Callable[[], object]]


def onnx(lstm: nn.LSTM) -> Prepare:
    """ONNX Runtime's LSTM. It is told each sentence's length, so it is exact."""
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    def reordered(weights: list[Tensor]) -> Tensor:  # ONNX orders the gates i, o, f, g.
        return torch.stack(weights).unflatten(1, (4, -1))[:, [0, 3, 1, 2]].flatten(1, 2)

    w, r, *biases = map(reordered, zip(*lstm.all_weights, strict=True))
    weights = {"w": w, "r": r, "b": torch.cat(biases, 1)}
    settings = {"hidden_size": HIDDEN, "direction": "bidirectional"}
    value = helper.make_tensor_value_info
    graph = helper.make_graph(
        [helper.make_node("LSTM", ["x", *weights, "lengths"], ["y"], **settings)],
        "layer",
        [
            value("x", TensorProto.FLOAT, [None, None, INPUT]),
            value("lengths", TensorProto.INT32, [None]),
        ],
        [value("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(weight.numpy(), name) for name, weight in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def prepare(batch: list[Tensor]) -> Callable[[], object]:
        inputs = {"x": pad_sequence(batch).numpy(), "lengths": np.int32([*map(len, batch)])}
        return lambda: session.run(None, inputs)[0]

    return prepare


def padded(lstm: nn.LSTM) -> Prepare:
    """PyTorch's fused kernel. Its backward direction reads the padding, so it is inexact."""

    def prepare(batch: list[Tensor]) -> Callable[[], object]:
        inputs = pad_sequence(batch)
        return lambda: lstm(inputs)[0]

    return prepare


def padless(lstm: nn.LSTM) -> Prepare:
    from padless.nn import LSTM

    ours = LSTM(INPUT, HIDDEN, bidirectional=True).eval()
    ours.load_state_dict(lstm.state_dict())

    def prepare(batch: list[Tensor]) -> Callable[[], object]:
        packed = pack_sequence(batch, enforce_sorted=False)
        return lambda: ours(packed)[0].data

    return prepare


def compiled(lstm: nn.LSTM) -> Prepare:
    """The compiled predictor's LSTM, with no word cache, so every token is projected."""
    from padless.nn.kernels.inference import BiLSTM, Table

    layer = BiLSTM({name: weight.numpy() for name, weight in lstm.state_dict().items()})
    threads = torch.get_num_threads()

    def prepare(batch: list[Tensor]) -> Callable[[], object]:
        tokens, offsets = torch.cat(batch).numpy(), [0, *accumulate(map(len, batch))]
        rows = range(len(tokens))
        return lambda: layer.recur(Table(layer.project(tokens, threads)), rows, offsets, threads)

    return prepare


@torch.no_grad()
def main(name: str) -> None:
    lstm, sentence = nn.LSTM(INPUT, HIDDEN, bidirectional=True).eval(), torch.randn(7, INPUT)
    prepare = {way.__name__: way for way in (onnx, padded, padless, compiled)}[name](lstm)
    found = torch.as_tensor(prepare([sentence])()).reshape(7, -1)
    torch.testing.assert_close(found, lstm(sentence)[0])

    def seconds_for(batches: list[list[int]]) -> float:
        calls = [prepare([torch.randn(n, INPUT) for n in lengths]) for lengths in batches]
        calls[0]()  # This untimed call wakes the threads.
        start = time.perf_counter()
        for call in calls:
            call()
        return time.perf_counter() - start

    serve(seconds_for=seconds_for)


if __name__ == "__main__":
    main(sys.argv[1])
