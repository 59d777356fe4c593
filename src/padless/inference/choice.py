"""Which path a network takes. The short one must never answer for a network that it isn't."""

import re
from typing import Any

import numpy as np
import torch
from torch import nn

from padless.data.vocabulary import Vocabulary
from padless.formats.tagged import Tagged
from padless.inference.answers import answers_of
from padless.inference.general import GeneralPath
from padless.inference.short import ShortPath
from padless.inference.watch import GLOBAL_HOOKS, Watch
from padless.model.embedder import Embedder
from padless.model.encoder import BiLSTM
from padless.model.heads import CRF, Softmax
from padless.model.network import Network
from padless.nn import LSTM, CharCNN
from padless.nn.kernels import library
from padless.nn.kernels.choice import are_plain, is_bare
from padless.system.notices import log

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
    "head": (Softmax, CRF),
    "head.linear": (nn.Linear,),
}
ODD_WORDS = ["", "Qzxv", "unheard-of", "3.14", "ÉTÉ", "東京", "@a_b", "long" * 20]


class Choice:
    """The path for a network as it is now."""

    def __init__(self, network: Network, vocabulary: Vocabulary) -> None:
        general = GeneralPath(network, vocabulary)
        self.path = _short_path(general) or general
        self._network, self._isa = network, library.instruction_set
        self._watch = Watch(network, weights_too=self.path is not general)

    def holds_for(self, network: Network, vocabulary: Vocabulary) -> bool:
        is_same = network is self._network and vocabulary is self.path.vocabulary
        return is_same and self._isa == library.instruction_set and not self._watch.has_changed()


@torch.inference_mode()
def _short_path(general: GeneralPath) -> ShortPath | None:
    network, vocabulary = general.network, general.vocabulary
    if not (library.instruction_set and _is_built_in(network)):
        return None
    try:
        _check_tables(network.embedder, vocabulary)
        with torch.autocast("cpu", enabled=False):
            short = ShortPath(network, vocabulary)
            if _agree(short, general):
                short.forget()
                return short
    except Exception as error:  # a fork's edits can break the short path in any way
        log.debug("the short path doesn't fit this network: %r", error)
    return None  # and any bug of the network's own shows on the general path


def _is_built_in(network: Network) -> bool:
    def is_usual(name: str, module: nn.Module) -> bool:
        is_patched = any(map(callable, vars(module).values()))
        kinds = BUILT_IN.get(re.sub(r"\d", "", name), ())
        return is_bare(module, *kinds) and not (module.training or is_patched)

    is_plain = are_plain([*network.parameters()]) and not any(GLOBAL_HOOKS)
    return is_plain and all(is_usual(*named) for named in network.named_modules())


def _check_tables(embedder: Any, vocabulary: Vocabulary) -> None:
    """C takes the vocabulary's numbers on trust."""
    sizes, cnn = vocabulary.input_sizes, embedder.characters
    tables = {"words": embedder.words, "characters": cnn and cnn.table}
    for name, table in (tables | {"features": embedder.features}).items():
        if table and (len(table.weight) < sizes[f"num_{name}"] or table.max_norm):
            raise ValueError(f"its table of {name} isn't the vocabulary's")


def _agree(short: ShortPath, general: GeneralPath) -> bool:
    """A fork may edit the built-in classes themselves. So both paths try a few sentences."""
    vocabulary, head = general.vocabulary, general.network.head
    known = list(vocabulary.words)
    known = known[:12] + known[:: len(known) // 12 + 1]
    sentences = [[*known, *ODD_WORDS, *map(str.title, known)], ODD_WORDS[1:4], ["."]]
    (batch,) = general.batches([[*map(Tagged, sentences)]])
    scores, offsets = short.scores(sentences, threads=1)
    expected = general.network(batch).numpy()
    if scores.shape != expected.shape or not np.allclose(scores, expected, rtol=1e-4, atol=1e-4):
        return False
    # From unsure to sure, so that any change to the head's decoding shows.
    noise = np.random.default_rng(0).standard_normal(scores.shape, np.float32)
    noise *= np.geomspace(0.1, 20, len(noise))[:, None]
    ours = short.answers(noise, offsets, threads=1)
    theirs = answers_of(torch.from_numpy(noise), batch.plan.packing, head, vocabulary.tags)
    return ours is not None and ours.tags == theirs.tags
