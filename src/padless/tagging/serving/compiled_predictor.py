"""The compiled predictor: the built-in network's forward pass and decoding, in C on a CPU.

Everything that depends only on a word's spelling, from its embeddings to the input projection of
the first LSTM layer, is computed once for each word and cached. The rest takes a few calls into C.
No `Corpus`, `Batch` or `Plan` is built, and the network's own `forward` isn't called.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, chain
from typing import Any

import numpy as np
import torch

from padless.nn.kernels import inference
from padless.nn.kernels.crf_decode import Decoder
from padless.nn.packing import Packing
from padless.system.threads import for_each
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats.tagged import Tagged
from padless.tagging.serving.predictions import (
    Predictions,
    add_predictions,
    predictions_for_column,
    transitions_of,
)
from padless.tagging.serving.word_cache import WordCache
from padless.tagging.serving.word_encoder import WordEncoder

Logits = list[np.ndarray]  # one array [tokens, tags] for each tag column


class CompiledPredictor:
    """Tags sentences in the C library, with its own copy of the network's weights.

    It supports only the built-in modules. `select_predictor.py` checks that the network qualifies.
    """

    batch_tokens = 4_096  # the most tokens that the caller should put in one batch

    def __init__(self, network: Any, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._network = network
        embedder, heads = network.embedder, network.heads
        self._encode_words = WordEncoder(vocabulary)
        self._embed = inference.Embeddings(embedder.words, embedder.characters, embedder.features)
        self._project_pretrained: inference.Linear | None = None
        if embedder.pretrained:
            self._project_pretrained = inference.Linear.from_module(embedder.pretrained)
        self._first_lstm, *self._later_lstms = map(inference.BiLSTM, network.encoder.layers)
        self._output_layers = [inference.Linear.from_module(head.linear) for head in heads]
        self._decoders = [
            Decoder(transitions_of(head, tagset), tagset.type_of, tagset.breaks)
            for head, tagset in zip(heads, vocabulary.tagsets, strict=True)
        ]
        self.clear_cache()

    def clear_cache(self) -> None:
        """Start an empty cache. A word's entry has the four LSTM gates of both directions."""
        self.cache = WordCache(2, 4 * self._first_lstm.hidden_size)

    def tag(self, batches: Sequence[Sequence[Tagged]]) -> None:
        """Write predictions into the sentences, none of which may be empty.

        Threads take whole batches, so that one thread can run Python while another is in C.
        """
        threads = torch.get_num_threads()
        workers = min(threads, len(batches))
        work = partial(self._tag_batch, threads=threads // workers)
        # The batches arrive sorted by sentence length. Reversing them puts the smallest batches
        # last, so that the threads finish at about the same time.
        for_each(batches[::-1], work, workers)

    def _tag_batch(self, batch: Sequence[Tagged], threads: int) -> None:
        logits, offsets = self.logits([sentence.tokens for sentence in batch], threads)
        predictions = self.decode(logits, offsets, threads)
        if predictions is not None:
            add_predictions(batch, predictions, self.vocabulary)
        elif len(batch) > 1:
            # Retry one sentence at a time, so that only those that need it are decoded in log
            # space. The others then get bit for bit the results that they get in any other batch.
            for sentence in batch:
                self._tag_batch([sentence], threads)
        else:
            add_predictions(batch, self._decode_in_log_space(logits), self.vocabulary)

    def logits(self, sentences: list[list[str]], threads: int) -> tuple[Logits, np.ndarray]:
        """Return each tag column's logits, and the sentences' token offsets `[sentences + 1]`."""
        offsets = np.array([0, *accumulate(map(len, sentences))], np.int64)
        tokens = [*chain.from_iterable(sentences)]
        projected, rows = self.cache.look_up(tokens, partial(self._project, threads=threads))
        hidden = self._first_lstm.recur(projected, rows, offsets, threads)
        for lstm in self._later_lstms:
            projected = lstm.project(hidden, threads)
            hidden = lstm.recur(projected, np.arange(len(tokens)), offsets, threads)
        return [layer(hidden, threads)[0] for layer in self._output_layers], offsets

    def decode(self, logits: Logits, offsets: np.ndarray, threads: int) -> list[Predictions] | None:
        """Return each tag column's predictions, or None if the C decoder can't compute them.

        That happens if the logits have a NaN, or differ by hundreds, so that `exp` underflows.
        """
        predictions = []
        for decoder, column_logits in zip(self._decoders, logits, strict=True):
            best, probabilities = decoder(column_logits, offsets, threads)
            tags, entity_lengths = best[0], best[1]
            tag_probabilities = probabilities[0].tolist()
            if math.isnan(sum(tag_probabilities)):
                return None
            entities = []
            starts = entity_lengths.nonzero()[0]
            if len(starts):
                fields = starts, starts + entity_lengths[starts], probabilities[1][starts]
                entities = list(zip(*(field.tolist() for field in fields), strict=True))
            predictions.append(
                Predictions(offsets.tolist(), tags.tolist(), tag_probabilities, entities)
            )
        return predictions

    @torch.inference_mode()
    def _decode_in_log_space(self, logits: Logits) -> list[Predictions]:
        """Decode one sentence with the network's own heads, which can work in log space."""
        packing = Packing.from_lengths(torch.tensor([len(logits[0])], device="cpu"))
        tensors = map(torch.from_numpy, logits)
        columns = zip(tensors, self._network.heads, self.vocabulary.tagsets, strict=True)
        return [
            predictions_for_column(scores, head.decode(scores, packing), packing, head, tagset)
            for scores, head, tagset in columns
        ]

    def _project(self, words: list[str], table: np.ndarray, first: int, threads: int) -> None:
        """Embed new words, and write their LSTM input projections to `table`, from row `first`."""
        ids, num_features = self._encode_words(words)
        vectors = self._embed(ids, len(words), num_features)
        if self._project_pretrained is not None:
            sources = self.vocabulary.vectors
            pretrained = np.hstack([source.embed(source.rows(words)).numpy() for source in sources])
            vectors = np.hstack([vectors, self._project_pretrained(pretrained, threads)[0]])
        self._first_lstm.project.write_into(vectors, table, first, threads)
