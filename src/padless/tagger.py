"""Tagging with a saved model. This never imports Lightning, so it starts quickly."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from reprlib import repr as brief
from typing import Any

import numpy as np
import torch
from torch import Tensor

from padless.data.collate import Collate
from padless.data.corpus import Corpus
from padless.data.lexicon import Lexicon
from padless.data.sampler import cut
from padless.data.schemes import TagSet
from padless.errors import ModelError
from padless.formats import Sentence
from padless.formats.memory import lines_of, tokens_of
from padless.formats.tagged import Entity, Tagged
from padless.model.heads import Softmax
from padless.model.network import Network
from padless.nn.crf import Posterior
from padless.nn.devices import try_device
from padless.nn.packing import Packing
from padless.nn.ragged import to_offsets
from padless.saved.folder import Blueprint
from padless.saved.load import load_model
from padless.strategies import Pack

Untagged = Sequence[str] | Sentence | Tagged | Mapping[str, Any]

WINDOW = 50_000  # tokens that are held, and sorted by length, at a time
BATCH_TOKENS, BATCH_SENTENCES = 8_192, 512  # in a large batch, few tokens are new words


def load(path: str | Path, *, device: str = "cpu", trust_code: bool = False) -> "Tagger":
    """Open a run folder, its `model/`, or a checkpoint.

    Only this package's own modules are built, unless `trust_code` allows any that the model names.
    """
    try_device(device, f"device={device}", "device=cpu")
    blueprint, network = load_model(path, trust_code)
    return Tagger(blueprint, network.to(device))


class Tagger:
    """Always packs, so a sentence's tags never depend on its neighbours."""

    def __init__(self, blueprint: Blueprint, network: Network) -> None:
        self.blueprint, self.network = blueprint, network.eval()
        self._tagset = blueprint.vocabulary.tags
        self._device = next(network.parameters()).device

    def tag(self, sentences: Iterable[Untagged]) -> list[Tagged]:
        """Tag sentences: each a list of tokens, a `Sentence`, or a dict with `tokens`."""
        return list(self.stream(sentences))

    def tag_text(self, text: str) -> list[Tagged]:
        """Split raw text into sentences and tokens, and tag them."""
        if not isinstance(text, str):
            raise TypeError(f"tag_text takes one string, not {brief(text)}")
        return list(self.stream_text(text))

    def stream(self, sentences: Iterable[Untagged]) -> Iterator[Tagged]:
        """Like `tag`, for any number of sentences, in bounded memory."""
        return self._stream(map(Tagged, tokens_of(sentences)))

    def stream_text(self, lines: Iterable[str]) -> Iterator[Tagged]:
        """Like `tag_text`, for lines such as an open file's. A missing line end counts as one."""
        from padless.formats.raw_text import split_text  # NLTK is slow to import

        sentences = split_text(lines_of(lines))
        return self._stream(Tagged(tokens, offsets=spans) for tokens, spans in sentences)

    def _stream(self, sentences: Iterator[Tagged]) -> Iterator[Tagged]:
        window, size = [], 0
        for sentence in sentences:
            window.append(sentence)
            size += len(sentence.tokens) + 1
            if size >= WINDOW:
                yield from self._tag_window(window)
                window, size = [], 0
        yield from self._tag_window(window)

    @torch.inference_mode()
    def _tag_window(self, window: list[Tagged]) -> list[Tagged]:
        ordered = sorted((s for s in window if s.tokens), key=lambda s: len(s.tokens))
        if ordered:
            corpus = Corpus.from_sentences(Sentence(sentence.tokens) for sentence in ordered)
            collate = Collate(corpus, Lexicon(corpus.words, self.blueprint.vocabulary), Pack())
            for start, end in pairwise(cut(corpus.lengths, BATCH_TOKENS, BATCH_SENTENCES)):
                batch = collate(range(start, end)).to(self._device)
                scores, packing = self.network(batch), batch.plan.packing
                fill_in(ordered[start:end], scores, packing, self.network.head, self._tagset)
        return window


def fill_in(
    sentences: list[Tagged], scores: Tensor, packing: Packing, head: Softmax, tagset: TagSet
) -> None:
    """Give a batch's sentences their tags, probabilities and entities."""
    tags = head.decode(scores, packing)
    transitions = head.transitions()
    if transitions is None and tagset.has_entities:
        transitions = scores.new_zeros(len(tagset) + 1, len(tagset) + 1)
    posterior = None if transitions is None else Posterior(scores, transitions, packing)
    marginals = scores.softmax(1) if posterior is None else posterior.marginals

    names = [tagset.names[tag] for tag in tags.tolist()]
    probabilities = marginals.gather(1, tags.unsqueeze(1)).squeeze(1).tolist()
    if math.isnan(sum(probabilities)):
        raise ModelError("the model gives NaN: its weights are damaged, or its training diverged")
    offsets = to_offsets(packing.lengths).numpy()
    for sentence, (start, end) in zip(sentences, pairwise(offsets.tolist()), strict=True):
        sentence.tags, sentence.scores = names[start:end], probabilities[start:end]
    if posterior is not None and tagset.has_entities:
        _add_entities(sentences, tags, offsets, posterior, tagset)


def _add_entities(
    sentences: list[Tagged], tags: Tensor, offsets: np.ndarray, posterior: Posterior, tagset: TagSet
) -> None:
    starts, ends, types = tagset.spans(tags.cpu().numpy(), offsets)
    arrays = starts, ends, tagset.type_of == types[:, None], tagset.breaks
    scores = posterior.span_probabilities(*(torch.from_numpy(a).to(tags.device) for a in arrays))
    owners = offsets.searchsorted(starts, side="right") - 1
    columns = owners, starts - offsets[owners], ends - offsets[owners], types, scores
    for owner, start, end, kind, score in zip(*(c.tolist() for c in columns), strict=True):
        sentence = sentences[owner]
        sentence.entities.append(_entity(sentence, tagset.types[kind], start, end, score))


def _entity(sentence: Tagged, kind: str, start: int, end: int, score: float) -> Entity:
    tokens = sentence.tokens[start:end]
    if sentence.offsets is None:
        return Entity(kind, start, end, " ".join(tokens), score)
    spans = sentence.offsets[start:end]
    gaps = ["", *(" " * (after - before) for (_, before), (after, _) in pairwise(spans))]
    text = "".join(map(str.__add__, gaps, tokens))
    return Entity(kind, start, end, text, score, spans[0][0], spans[-1][1])
