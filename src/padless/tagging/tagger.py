"""Tagging with a saved model. This never imports Lightning, so it starts quickly."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from reprlib import repr as brief
from typing import Any

import numpy as np

from padless.data.sampler import batch_boundaries
from padless.errors import ConfigError
from padless.model.network import Network
from padless.nn.device_check import check_device_works
from padless.tagging.formats import ReadOptions, Sentence
from padless.tagging.formats.in_memory import lines_of, texts_of, untagged
from padless.tagging.formats.options import SPLITTING
from padless.tagging.formats.raw_text import TextSplitter
from padless.tagging.formats.tagged import Tagged
from padless.tagging.saved.folder import ModelSpec
from padless.tagging.saved.load import load_model
from padless.tagging.serving.documents import by_document
from padless.tagging.serving.input_warnings import warn_about_unusual_tokens
from padless.tagging.serving.select_predictor import PredictorSelection

Untagged = Sequence[str] | Sentence | Tagged | Mapping[str, Any]

WINDOW = 50_000  # tokens that are held, and sorted by length, at a time
BATCH_SENTENCES = 512
BATCH_SCORES = 2**20  # tokens x tags: with many tags, memory sets a batch's size


def load(path: str | Path, *, device: str = "cpu", trust_code: bool = False) -> "Tagger":
    """Open a run folder, its `model/`, or a checkpoint.

    Only this package's own modules are built, unless `trust_code` allows any that the model names.
    """
    check_device_works(device, f"device={device}", "device=cpu")
    blueprint, network = load_model(path, trust_code)
    return Tagger(blueprint, network.to(device))


class Tagger:
    """Always packs, so a sentence's tags never depend on its neighbours. Threads may share one."""

    _choice: PredictorSelection | None = (
        None  # it has a cache of words, and addresses, so no copy gets it
    )

    def __init__(self, blueprint: ModelSpec, network: Network) -> None:
        self.blueprint, self.network = blueprint, network.eval()
        self._chosen()  # now, so that the first call is as quick as any

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_choice"}

    def __repr__(self) -> str:
        tags = " + ".join(str(len(tags)) for tags in self.blueprint.vocabulary.tagsets)
        return f"<Tagger of {tags} tags, on the {self._chosen().description}>"

    def tag(self, sentences: Iterable[Untagged]) -> list[Tagged]:
        """Tag sentences: each a list of tokens, a `Sentence`, or a dict with `tokens`.

        A model with feature columns needs them too: in the dict, or in the sentence's `columns`.
        """
        return list(self.stream(sentences))

    def tag_text(self, text: str, **splitting: Any) -> list[Tagged]:
        """Split raw text into sentences and tokens, and tag them.

        `language`, `tokenizer` and `line_breaks` say how. By default it is split as in training.
        """
        if not isinstance(text, str):
            raise TypeError(f"tag_text takes one string, not {brief(text)}")
        return list(self.stream_text(text, **splitting))

    def tag_documents(self, texts: Iterable[str | None], **splitting: Any) -> Iterator[Tagged]:
        """One `Tagged` for each text, in order and in bounded memory. A batch spans many texts."""
        splitter, vocabulary = self._splitter(splitting), self.blueprint.vocabulary
        return by_document(
            texts_of(texts),
            splitter,
            lambda sentences: self._stream(warn_about_unusual_tokens(sentences, vocabulary)),
        )

    def stream(self, sentences: Iterable[Untagged]) -> Iterator[Tagged]:
        """Like `tag`, for any number of sentences, in bounded memory."""
        return self._stream(untagged(sentences, self.blueprint.vocabulary.feature_columns))

    def stream_text(self, lines: Iterable[str], **splitting: Any) -> Iterator[Tagged]:
        """Like `tag_text`, for lines such as an open file's. A missing line end counts as one."""
        split = self._splitter(splitting).split(lines_of(lines))
        sentences = (Tagged(tokens, offsets=places) for tokens, places in split)
        return self._stream(warn_about_unusual_tokens(sentences, self.blueprint.vocabulary))

    def _splitter(self, given: dict[str, Any]) -> TextSplitter:
        if needed := ", ".join(self.blueprint.vocabulary.feature_columns):
            raise ConfigError(f"raw text lacks the feature columns that the model needs: {needed}")
        if unknown := sorted(given.keys() - {*SPLITTING}):
            raise TypeError(
                f"{unknown[0]} is not an option; the options are {', '.join(SPLITTING)}"
            )
        return TextSplitter.of(self.blueprint.splitting, vars(ReadOptions(**given)))

    def _stream(self, sentences: Iterator[Tagged]) -> Iterator[Tagged]:
        window, size = [], 0
        for sentence in sentences:
            window.append(sentence)
            size += len(sentence.tokens) + 1
            if size >= WINDOW:
                yield from self._tag_window(window)
                window, size = [], 0
        yield from self._tag_window(window)

    def _chosen(self) -> PredictorSelection:
        parts = self.network, self.blueprint.vocabulary
        if self._choice is None or not self._choice.holds_for(*parts):
            self._choice = PredictorSelection(*parts)
        return self._choice

    def _tag_window(self, window: list[Tagged]) -> list[Tagged]:
        ordered = sorted((s for s in window if s.tokens), key=lambda s: len(s.tokens))
        vocabulary = self.blueprint.vocabulary
        if names := vocabulary.columns:
            for empty in (sentence for sentence in window if not sentence.tokens):
                empty.columns = {name: Tagged([], offsets=empty.offsets) for name in names}
        if not ordered:
            return window
        path, lengths = self._chosen().path, np.array([len(s.tokens) for s in ordered])
        most_tokens = min(path.batch_tokens, BATCH_SCORES // sum(map(len, vocabulary.tagsets)))
        path.tag(
            [
                ordered[a:b]
                for a, b in pairwise(batch_boundaries(lengths, most_tokens, BATCH_SENTENCES))
            ]
        )
        return window
