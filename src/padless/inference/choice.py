"""Which path a network takes. The short one must never answer for a network that it isn't."""

import re
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import nn

from padless.data.vocabulary import Vocabulary
from padless.formats.tagged import Tagged
from padless.inference.answers import answers_of
from padless.inference.general import GeneralPath
from padless.inference.short import ShortPath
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
HOLDERS = attrgetter("_modules", "_parameters", "_buffers", "_forward_pre_hooks", "_forward_hooks")
ODD_WORDS = ["", "Qzxv", "unheard-of", "3.14", "ÉTÉ", "東京", "@a_b", "long" * 20]


class Choice:
    """The path for a network as it is now."""

    def __init__(self, network: Network, vocabulary: Vocabulary) -> None:
        general = GeneralPath(network, vocabulary)
        self.path = _short_path(general) or general
        self._network, is_short = network, self.path is not general
        # The general path reads the network anew each time, so it has nothing to watch.
        self._modules = list(network.modules()) if is_short else []
        self._weights = [*network.parameters(), *network.buffers()] if is_short else []
        self._holders = [holder for module in self._modules for holder in HOLDERS(module)]
        self._counted = [w for w in self._weights if not w.is_inference()]  # these count changes
        # A fused optimizer's changes aren't counted, so a few values of each are watched too.
        self._samples = [np.atleast_2d(w.detach().numpy())[-1, :16] for w in self._weights]
        self._stamp = self._state()

    def holds_for(self, network: Network) -> bool:
        """Not after it has been trained, loaded, moved, hooked or given another part."""
        return network is self._network and self._state() == self._stamp

    def _state(self) -> list[Any]:
        return [
            library.instruction_set,
            *map(attrgetter("training"), self._modules),
            *map(id, chain.from_iterable(holder.values() for holder in self._holders if holder)),
            *map(torch.Tensor.data_ptr, self._weights),
            *map(attrgetter("_version"), self._counted),
            *map(np.ndarray.tobytes, self._samples),
        ]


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
    return are_plain([*network.parameters()]) and all(
        is_bare(module, *BUILT_IN.get(re.sub(r"\d", "", name), ())) and not module.training
        for name, module in network.named_modules()
    )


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
    # Unsure scores, on which any change to the head's decoding shows.
    unsure = np.random.default_rng(0).standard_normal(scores.shape, np.float32)
    ours = short.answers(unsure, offsets, threads=1)
    theirs = answers_of(torch.from_numpy(unsure), batch.plan.packing, head, vocabulary.tags)
    return ours.tags == theirs.tags
