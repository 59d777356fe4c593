"""Helpers that compute word vectors with a transformer.

Importing this module skips the importing test file if `transformers` isn't installed.
"""

from functools import cache

import numpy as np
import pytest
import torch
from taggers import sample

import padless
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.pretrained.frozen_uncached import UncachedVectors
from padless.tagging.pretrained.subwords import Subwords
from padless.tagging.pretrained.transformer import load_transformer

transformers = pytest.importorskip("transformers")
CPU = torch.device("cpu")
TEXT = [sentence.tokens for sentence in sample("val")]


@cache
def load_with_reference(folder):
    """Return the transformer as padless loads it, then Hugging Face's model and tokenizer."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, add_prefix_space=True)
    model = transformers.AutoModel.from_pretrained(folder)
    return load_transformer(str(folder), 2), model, tokenizer


def corpus_of(sentences):
    return Corpus.from_sentences(padless.Sentence(s, ["X"] * len(s)) for s in sentences)


def word_vectors(transformer, sentences):
    live = UncachedVectors(
        Subwords(corpus_of(sentences), transformer), transformer.frozen_encoder(CPU)
    )
    return live(np.arange(len(sentences)))
