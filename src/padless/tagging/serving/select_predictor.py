"""Which path a network takes. The short one must never answer for a network that it isn't."""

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

SHORT_PATH = True  # a fork may turn it off here
BUILT_IN: dict[str, tuple[type, ...]] = {  # by each module's name, without its number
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
ODD_WORDS = [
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
    """The path for a network as it is now."""

    def __init__(self, network: Network, vocabulary: Vocabulary) -> None:
        general = TorchPredictor(network, vocabulary)
        found = _short_path(general)
        self.path = general if isinstance(found, str) else found
        self.description = f"general path, as {found}" if isinstance(found, str) else "short path"
        self._network, self._isa = network, library.instruction_set
        self._watch = ChangeDetector(network, weights_too=self.path is not general)

    def holds_for(self, network: Network, vocabulary: Vocabulary) -> bool:
        is_same = network is self._network and vocabulary is self.path.vocabulary
        return is_same and self._isa == library.instruction_set and not self._watch.has_changed()


@torch.inference_mode()
def _short_path(general: TorchPredictor) -> CompiledPredictor | str:
    """Or else why there is none."""
    network, vocabulary = general.network, general.vocabulary
    if not (SHORT_PATH and library.instruction_set):
        return (
            f"the compiled library {library.UNAVAILABLE_REASON}"
            if SHORT_PATH
            else "SHORT_PATH is off"
        )
    if vocabulary.has_token_inputs:
        return "it reads more of a token than its spelling"
    if not are_cpu_float32([*network.parameters()]):
        return "its weights aren't plain fp32 on a CPU"
    if any(GLOBAL_HOOKS) or not all(_is_built_in(*named) for named in network.named_modules()):
        return "a part of it is not built in, or is hooked or in training"
    try:
        _check_tables(network.embedder, vocabulary)
        with torch.autocast("cpu", enabled=False):
            short = CompiledPredictor(network, vocabulary)
            if not _agree(short, general):
                return "the short one gave other answers"
    except Exception as error:  # from a fork's edits; a bug in them shows on the general path
        return f"the short one doesn't fit: {error}"
    short.forget()
    return short


def _is_built_in(name: str, module: nn.Module) -> bool:
    kinds = BUILT_IN.get(re.sub(r"\d", "", name), ())
    is_patched = any(map(callable, vars(module).values()))
    return is_unmodified(module, *kinds) and not (module.training or is_patched)


def _check_tables(embedder: Any, vocabulary: Vocabulary) -> None:
    """C takes the vocabulary's numbers on trust."""
    sizes, cnn = vocabulary.input_sizes, embedder.characters
    tables = {"words": embedder.words, "characters": cnn and cnn.table}
    for name, table in (tables | {"features": embedder.features}).items():
        if table and (len(table.weight) < sizes[f"num_{name}"] or table.max_norm):
            raise ValueError(f"its table of {name} isn't the vocabulary's")


def _agree(short: CompiledPredictor, general: TorchPredictor) -> bool:
    """A fork may edit the built-in classes themselves. So both paths try a few sentences."""
    vocabulary, network = general.vocabulary, general.network
    known = list(vocabulary.words)
    known = known[:12] + known[:: len(known) // 12 + 1]
    sentences = [[*known, *ODD_WORDS, *map(str.title, known)], ODD_WORDS[1:4], ["."]]
    (batch,) = general.batches([[*map(Tagged, sentences)]])
    scores, offsets = short.scores(sentences, threads=1)
    expected = network(batch).numpy()
    if not _are_close(np.hstack(scores), expected):
        return False
    # From unsure to sure, so that any change to the head's decoding shows.
    noise = np.random.default_rng(0).standard_normal(expected.shape, np.float32)
    noise *= np.geomspace(0.1, 20, len(noise))[:, None]
    columns = np.hsplit(noise, np.cumsum([column.shape[1] for column in scores[:-1]], dtype=int))
    ours = short.answers([column.copy() for column in columns], offsets, threads=1)
    theirs = predictions_for_all_columns(batch, torch.from_numpy(noise), network, vocabulary)
    return ours is not None and all(map(_are_close, chain(*ours), chain(*theirs)))


def _are_close(one: Any, other: Any) -> bool:
    return np.shape(one) == np.shape(other) and np.allclose(one, other, rtol=1e-4, atol=1e-4)
