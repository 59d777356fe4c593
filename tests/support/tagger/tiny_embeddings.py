"""A Hugging Face folder with only a tokenizer and a tiny embedding table."""

import json

import pytest
import torch
from safetensors.torch import save_file


def write_subword_model(folder):
    """The tokenizer is set to pad and truncate, which the loader must turn off."""
    pytest.importorskip("tokenizers")
    subwords = ["[UNK]", "the", "zq", "##x", "##y"]
    model = {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    padding = {"direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "[UNK]"}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "truncation": {
            "direction": "Right",
            "max_length": 2,
            "strategy": "LongestFirst",
            "stride": 0,
        },
        "padding": {**padding, "strategy": {"Fixed": 8}},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {
            **model,
            "max_input_chars_per_word": 99,
            "vocab": {p: n for n, p in enumerate(subwords)},
        },
    }
    folder.mkdir()
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    torch.manual_seed(0)
    names = ["bert.embeddings.position_embeddings.weight", "bert.embeddings.word_embeddings.weight"]
    save_file({name: torch.randn(5, 6).half() for name in names}, folder / "model.safetensors")
    return folder
