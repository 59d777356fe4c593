"""Writes Hugging Face folders with a tiny random encoder, so that no test needs a download."""

from collections import Counter

import pytest
import torch
from taggers import sample

FAMILIES = ("bert", "roberta", "xlm-roberta")
# The encoder's maximum length in subwords. A tenth of the sample's sentences are longer, and so
# need several sliding windows.
WINDOW = 24


def write_transformer(folder, family="bert", tokenizer=None, dropout=0.1, **settings):
    """Save an encoder and a tokenizer in `folder`, and return the folder.

    `family` is a `model_type`, and `settings` are more keys of its config. A family that isn't one
    of `FAMILIES` gets BERT's tokenizer by default.
    """
    transformers = pytest.importorskip("transformers")
    tokenizer = tokenizer or _tokenizer(transformers, family)
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=len(tokenizer),
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=WINDOW + 2 * ("roberta" in family),
        pad_token_id=tokenizer.pad_token_id,
        hidden_dropout_prob=dropout,
        attention_probs_dropout_prob=dropout,
        initializer_range=0.5,  # Large weights make a word's vector depend on its neighbours.
        **settings,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        transformers.AutoModelForMaskedLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def _tokenizer(transformers, family):
    """Build a tokenizer in which a common word is one subword and other words are letters."""
    counts = Counter(token for sentence in sample() for token in sentence.tokens)
    letters = sorted({letter for word in counts for letter in word if letter.isascii()})
    words = sorted(word for word, count in counts.items() if count > 3 and word.isascii())
    if family not in ("roberta", "xlm-roberta"):
        marks = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
        pieces = dict.fromkeys([*marks, *letters, *(f"##{c}" for c in letters), *words])
        vocab = {piece: number for number, piece in enumerate(pieces)}
        return transformers.BertTokenizer(vocab=vocab, do_lower_case=False)
    marks = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    if family == "xlm-roberta":
        pieces = [*marks, "▁", *letters, *(f"▁{word}" for word in words)]
        return transformers.XLMRobertaTokenizer(vocab=[(piece, -1.0) for piece in pieces])
    from tokenizers.pre_tokenizers import ByteLevel

    merges = [(f"Ġ{word[:n]}", word[n]) for n in range(12) for word in words if len(word) > n]
    merges = list(dict.fromkeys(merges))
    pieces = [*marks, *sorted(ByteLevel.alphabet()), *map("".join, merges)]
    vocab = {piece: number for number, piece in enumerate(pieces)}
    return transformers.RobertaTokenizer(vocab=vocab, merges=merges)
