"""The subword embedding table of a Hugging Face model. No transformer is built or run."""

import json
import re
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from padless.errors import ConfigError
from padless.tagging.pretrained.vectors import NEEDS_EXTRA, SubwordVectors

TABLE_NAMES = (
    "word_embeddings",  # BERT
    "tok_embeddings",  # ModernBERT
    "word_embedding",  # XLNet
    "token_embedding",  # CLIP
    "tokens_embed",  # GPT
    "wte",  # GPT-2
    "embed_in",  # GPT-NeoX
    "embed_tokens",  # Llama
    "shared",  # T5
    "embeddings?",  # XLM, Mamba and static models
)
TABLE = re.compile(rf"(^|\.)({'|'.join(TABLE_NAMES)})\.weight$|^embeddings$")


def load_subword_vectors(model: str) -> SubwordVectors:
    """`model` is a folder, or a name on huggingface.co."""
    try:
        tokenizer = json.loads(_file(model, "tokenizer.json").read_bytes())
        with safe_open(_weights_file(model), "pt") as weights:
            table = weights.get_tensor(_table_name(list(weights.keys())))
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).strip().splitlines()[0]
        raise ConfigError(
            f"vectors.model={model} must be a folder, or a name on huggingface.co, "
            f"with tokenizer.json and safetensors weights: {cause}"
        ) from error
    return SubwordVectors(table.float(), without_double_word_prefix(tokenizer), name_of(model))


def name_of(model: str) -> str:
    """A saved model may be shared, so of a folder it tells the last part only."""
    return Path(model).resolve().name if Path(model).is_dir() else model


def without_double_word_prefix(tokenizer: dict[str, Any]) -> dict[str, Any]:
    """Llama's marks the start of a text itself, so the space before each word would be a piece.

    The tokenizer is saved with a model, so each model reads words as it did in training.
    """
    normalizer = tokenizer.get("normalizer") or {}
    steps = normalizer.get("normalizers", [normalizer])
    if not any(step.get("type") == "Prepend" for step in steps):
        return tokenizer
    strip = {"type": "Strip", "strip_left": True, "strip_right": False}
    return {**tokenizer, "normalizer": {"type": "Sequence", "normalizers": [strip, *steps]}}


def _weights_file(model: str) -> Path:
    try:
        return _file(model, "model.safetensors")
    except OSError as not_whole:
        try:
            index = _file(model, "model.safetensors.index.json")
        except OSError:
            raise not_whole from None
    shards = json.loads(index.read_bytes())["weight_map"]
    return _file(model, shards[_table_name(list(shards))])


def _table_name(names: list[str]) -> str:
    tables = [name for name in names if TABLE.search(name)]
    if not tables:
        raise ValueError("none of its weights has the name of an embedding table")
    return min(tables, key=len)


def _file(model: str, name: str) -> Path:
    if Path(model).is_dir():
        return (Path(model) / name).resolve(strict=True)
    try:
        from huggingface_hub import hf_hub_download
    except ImportError as error:
        raise ConfigError(NEEDS_EXTRA) from error
    try:
        return Path(hf_hub_download(model, name))
    except Exception as error:  # its errors have no common base across versions
        raise OSError(str(error)) from error
