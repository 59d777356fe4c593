"""The compiled predictor: the built-in network's forward pass and decoding, in C on a CPU.

Everything that depends only on a word's spelling, from its embeddings to the input projection of
the first LSTM layer, is computed once for each word and cached. The rest takes a few calls into C.
No `Corpus`, `Batch` or `Plan` is built, and PyTorch isn't imported.
"""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, chain, count, takewhile

import numpy as np

from padless.nn.kernels import inference
from padless.nn.kernels.inference import Weights, weights_under
from padless.system.threads import for_each, thread_count
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats.tagged import Tagged
from padless.tagging.serving.column_decoder import ColumnDecoder
from padless.tagging.serving.predictions import Predictions, add_predictions
from padless.tagging.serving.word_cache import WordCache
from padless.tagging.special_ids import EDGE

Logits = list[np.ndarray]  # one array [tokens, tags] for each tag column
# The weight of each embedding table, by the key of `Vocabulary.input_sizes` that counts its rows.
TABLES = {
    "num_words": "embedder.words.weight",
    "num_characters": "embedder.characters.table.weight",
    "num_features": "embedder.features.weight",
}


def head_prefixes(vocabulary: Vocabulary) -> list[str]:
    """Return what the names of each tag column's head weights start with."""
    num_heads = len(vocabulary.tagsets)
    return [f"head.{number}." for number in range(num_heads)] if num_heads > 1 else ["head."]


class CompiledPredictor:
    """Tags sentences in the C library. `select_predictor.py` checks that a network qualifies.

    Args:
        weights: The network's state dict, as fp32 arrays that nothing will change.
        transitions: For each tag column, what its head's `transitions` method returns, as an array.
        vocabulary: The network's vocabulary.
    """

    batch_tokens = 4_096  # the most tokens that the caller should put in one batch

    def __init__(
        self, weights: Weights, transitions: Sequence[np.ndarray | None], vocabulary: Vocabulary
    ) -> None:
        # The C code looks up ids with no bounds check, so every id must have a row in its table.
        for size, name in TABLES.items():
            if name in weights and len(weights[name]) < vocabulary.input_sizes[size]:
                raise ValueError(f"{name} has fewer rows than the vocabulary needs")
        self.vocabulary = vocabulary
        self._embed = inference.Embeddings(weights_under("embedder.", weights), EDGE)
        self._project_pretrained: inference.Linear | None = None
        if projection := weights_under("embedder.pretrained.", weights):
            self._project_pretrained = inference.Linear.from_state_dict(projection)
        layers = (weights_under(f"encoder.layers.{number}.", weights) for number in count())
        self._first_lstm, *self._later_lstms = map(inference.BiLSTM, takewhile(bool, layers))
        self._output_layers = [
            inference.Linear.from_state_dict(weights_under(f"{prefix}linear.", weights))
            for prefix in head_prefixes(vocabulary)
        ]
        self._decoders = list(map(ColumnDecoder, vocabulary.tagsets, transitions))
        self.clear_cache()

    def clear_cache(self) -> None:
        """Start an empty cache. A word's entry has the four LSTM gates of both directions."""
        self.cache = WordCache(2, 4 * self._first_lstm.hidden_size)

    def tag(self, batches: Sequence[Sequence[Tagged]]) -> None:
        """Write predictions into the sentences, none of which may be empty.

        Threads take whole batches, so that one thread can run Python while another is in C.
        """
        threads = thread_count()
        if len(batches) == 1:
            self._tag_batch(batches[0], threads)
            return
        workers = min(threads, len(batches))
        work = partial(self._tag_batch, threads=threads // workers)
        # The batches arrive sorted by sentence length. Reversing them puts the smallest batches
        # last, so that the threads finish at about the same time.
        for_each(batches[::-1], work, workers)

    def _tag_batch(self, batch: Sequence[Tagged], threads: int) -> None:
        logits, offsets = self.logits([sentence.tokens for sentence in batch], threads)
        add_predictions(batch, self.decode(logits, offsets, threads), self.vocabulary)

    def logits(self, sentences: list[list[str]], threads: int) -> tuple[Logits, list[int]]:
        """Return each tag column's logits, and the sentences' token offsets `[sentences + 1]`."""
        offsets = [0, *accumulate(map(len, sentences))]
        tokens = [*chain.from_iterable(sentences)]
        projected, rows = self.cache.look_up(tokens, partial(self._project, threads))
        hidden = self._first_lstm.recur(projected, rows, offsets, threads)
        for lstm in self._later_lstms:
            projected = inference.Table(lstm.project(hidden, threads))
            hidden = lstm.recur(projected, range(len(tokens)), offsets, threads)
        return [layer(hidden, threads)[0] for layer in self._output_layers], offsets

    def decode(self, logits: Logits, offsets: list[int], threads: int) -> list[Predictions]:
        """Return each tag column's predictions, given the results of `logits`."""
        columns = zip(self._decoders, logits, strict=True)
        return [decoder(column_logits, offsets, threads) for decoder, column_logits in columns]

    def _project(self, threads: int, words: list[str], table: inference.Table, rows: range) -> None:
        """Embed new words, and write their LSTM input projections to the `rows` of `table`."""
        vocabulary = self.vocabulary
        ids = []
        for word in words:
            characters = vocabulary.character_numbers(word)
            features = vocabulary.feature_numbers(word)
            word_id = vocabulary.word_number(word)
            ids += [word_id, len(characters), len(features), *characters, *features]
        pretrained = None
        if self._project_pretrained is not None:
            vectors = np.hstack([source.look_up(words) for source in vocabulary.vectors])
            (pretrained,) = self._project_pretrained(vectors, threads)
        self._embed.project_into(ids, pretrained, self._first_lstm.project, table, rows, threads)
