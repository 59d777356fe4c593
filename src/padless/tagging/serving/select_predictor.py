"""Choosing between the compiled predictor and the PyTorch predictor for a network.

The compiled predictor reimplements the built-in network in C, and never calls its `forward`. So it
is chosen only after checks that the network has no custom module, hook or edit that C would miss.
"""

import re
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import nn

from padless.model.embedder import Embedder
from padless.model.encoder import BiLSTM
from padless.model.heads import CRF, Heads, Softmax
from padless.model.network import Network
from padless.nn import LSTM, CharCNN
from padless.nn.kernels import library
from padless.nn.kernels.dispatch import are_cpu_float32, is_unmodified
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats.tagged import Tagged
from padless.tagging.serving.change_detector import GLOBAL_HOOKS, ChangeDetector
from padless.tagging.serving.compiled_predictor import CompiledPredictor
from padless.tagging.serving.predictions import predictions_for_all_columns
from padless.tagging.serving.torch_predictor import TorchPredictor

USE_COMPILED_PREDICTOR = (
    True  # Set this to False to turn the compiled predictor off, and always use PyTorch.
)
# The classes that the compiled predictor supports, by the module's name in `named_modules()` with
# its digits removed: "encoder.layers.0" is looked up as "encoder.layers.".
SUPPORTED_MODULES: dict[str, tuple[type, ...]] = {
    "": (Network,),
    "embedder": (Embedder,),
    "embedder.words": (nn.Embedding,),
    "embedder.characters": (CharCNN,),
    "embedder.characters.table": (nn.Embedding,),
    "embedder.characters.filters": (nn.Linear,),
    "embedder.features": (nn.EmbeddingBag,),
    "embedder.pretrained": (nn.Linear,),
    "encoder": (BiLSTM,),
    "encoder.layers": (nn.ModuleList,),
    "encoder.layers.": (LSTM, nn.LSTM),
    "head": (Softmax, CRF, Heads),
    "head.linear": (nn.Linear,),
    "head.": (Softmax, CRF),
    "head..linear": (nn.Linear,),
}
# Unusual words for the trial in which the two predictors must agree.
EDGE_CASE_WORDS = [
    "",
    "Qzxv",
    "unheard-of",
    "3.14",
    "ÉTÉ",
    "東京",
    "@a_b",
    "http://example.org/" + "a" * 60,
]


class PredictorSelection:
    """The predictor that was chosen for a network. The choice is valid until the network changes.

    Attributes:
        predictor: The chosen predictor.
        description: Which predictor that is and, for the PyTorch predictor, why.
    """

    def __init__(self, network: Network, vocabulary: Vocabulary) -> None:
        torch_predictor = TorchPredictor(network, vocabulary)
        compiled_or_reason = _try_compiled_predictor(torch_predictor)
        self.predictor: CompiledPredictor | TorchPredictor
        if isinstance(compiled_or_reason, str):
            self.predictor = torch_predictor
            self.description = f"PyTorch predictor, as {compiled_or_reason}"
        else:
            self.predictor = compiled_or_reason
            self.description = "compiled predictor"
        self._network = network
        self._instruction_set = library.instruction_set
        # Only the compiled predictor has a copy of the weights, which could become stale.
        self._detector = ChangeDetector(
            network, check_weights=self.predictor is not torch_predictor
        )

    def is_valid_for(self, network: Network, vocabulary: Vocabulary) -> bool:
        """Return True if the choice was made for these objects, and nothing has changed since."""
        return (
            network is self._network
            and vocabulary is self.predictor.vocabulary
            and self._instruction_set == library.instruction_set
            and not self._detector.has_changed()
        )


@torch.inference_mode()
def _try_compiled_predictor(reference: TorchPredictor) -> CompiledPredictor | str:
    """Return the compiled predictor, or the reason that it is unavailable."""
    network, vocabulary = reference.network, reference.vocabulary
    if not USE_COMPILED_PREDICTOR:
        return "USE_COMPILED_PREDICTOR is off in select_predictor.py"
    if not library.instruction_set:
        return f"the compiled library {library.UNAVAILABLE_REASON}"
    if vocabulary.has_token_inputs:
        return "the model uses a transformer or feature columns"
    if not are_cpu_float32([*network.parameters()]):
        return "the weights aren't plain fp32 tensors on a CPU"
    if any(GLOBAL_HOOKS):
        return "a global hook is registered for all modules"
    for name, module in network.named_modules():
        if not _is_supported(name, module):
            class_name = type(module).__name__
            return f"{class_name} has no compiled version, has a hook, or is in training mode"
    try:
        _check_embedding_tables(network.embedder, vocabulary)
        with torch.autocast("cpu", enabled=False):
            compiled = CompiledPredictor(network, vocabulary)
            if not _predictors_agree(compiled, reference):
                return "the compiled predictor gave different predictions on trial sentences"
    except Exception as error:
        # Edits to the built-in classes can cause any error here. Catching it hides no bug in those
        # edits, since the PyTorch predictor will run them.
        return f"the compiled predictor doesn't support this network: {error}"
    compiled.clear_cache()  # Drop the trial's words.
    return compiled


def _is_supported(name: str, module: nn.Module) -> bool:
    """Return True for a module of exactly the expected class, in eval mode and with no hooks."""
    classes = SUPPORTED_MODULES.get(re.sub(r"\d", "", name), ())
    is_patched = any(map(callable, vars(module).values()))  # as by `module.forward = ...`
    return is_unmodified(module, *classes) and not (module.training or is_patched)


def _check_embedding_tables(embedder: Any, vocabulary: Vocabulary) -> None:
    """Raise if a table is too small for the vocabulary, or has `max_norm`. C checks neither."""
    sizes = vocabulary.input_sizes
    cnn = embedder.characters
    tables = {
        "words": embedder.words,
        "characters": cnn.table if cnn else None,
        "features": embedder.features,
    }
    for name, table in tables.items():
        if table and len(table.weight) < sizes[f"num_{name}"]:
            raise ValueError(f"embedder.{name} has fewer rows than the vocabulary has {name}")
        if table and table.max_norm:
            raise ValueError(f"embedder.{name} uses max_norm, which only PyTorch applies")


def _predictors_agree(compiled: CompiledPredictor, reference: TorchPredictor) -> bool:
    """Return True if both predictors give the same logits and predictions on trial sentences.

    This catches an edit to the source of a built-in class, which a check of types can't see.
    """
    vocabulary, network = reference.vocabulary, reference.network
    words = list(vocabulary.words)
    known = words[:12] + words[:: len(words) // 12 + 1]  # the first few, and a few from throughout
    sentences = [[*known, *EDGE_CASE_WORDS, *map(str.title, known)], EDGE_CASE_WORDS[1:4], ["."]]
    (batch,) = reference.batches([[Tagged(tokens) for tokens in sentences]])
    logits, offsets = compiled.logits(sentences, threads=1)
    expected_logits = network(batch).numpy()
    if not _are_close(np.hstack(logits), expected_logits):
        return False

    # Compare the decoding on random logits. Their scale grows from token to token, so that an edit
    # shows even if it affects only uncertain predictions, or only confident ones.
    noise = np.random.default_rng(0).standard_normal(expected_logits.shape, np.float32)
    noise *= np.geomspace(0.1, 20, len(noise))[:, None]
    column_ends = np.cumsum([column.shape[1] for column in logits[:-1]], dtype=int)
    noise_by_column = [column.copy() for column in np.hsplit(noise, column_ends)]
    actual = compiled.decode(noise_by_column, offsets, threads=1)
    expected = predictions_for_all_columns(batch, torch.from_numpy(noise), network, vocabulary)
    # `chain` goes through every field of every column's `Predictions`.
    return actual is not None and all(map(_are_close, chain(*actual), chain(*expected)))


def _are_close(one: Any, other: Any) -> bool:
    return np.shape(one) == np.shape(other) and np.allclose(one, other, rtol=1e-4, atol=1e-4)
