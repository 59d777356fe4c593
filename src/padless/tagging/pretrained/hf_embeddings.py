"""Loading the subword embedding table of a Hugging Face model, without building the model."""

import json
import re
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from padless.errors import ConfigError
from padless.tagging.pretrained.vectors import NEEDS_EXTRA, SubwordVectors

# What each family of models calls its input embedding table, as regular expressions.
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
TABLE_PATTERN = re.compile(rf"(^|\.)({'|'.join(TABLE_NAMES)})\.weight$|^embeddings$")


def load_subword_vectors(model: str) -> SubwordVectors:
    """Load the embedding table and tokenizer of `model`: a folder, or a name on huggingface.co."""
    try:
        tokenizer = json.loads(_model_file(model, "tokenizer.json").read_bytes())
        with safe_open(_weights_file(model), "pt") as weights:
            table = weights.get_tensor(_table_name(list(weights.keys())))
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).strip().splitlines()[0]
        raise ConfigError(
            f"vectors.model={model} must be a folder, or a name on huggingface.co, "
            f"with tokenizer.json and safetensors weights: {cause}"
        ) from error
    tokenizer = without_double_word_prefix(tokenizer)
    return SubwordVectors(table.float(), tokenizer, model_name(model))


def model_name(model: str) -> str:
    """Return the name to record for `model`: a huggingface.co name, or a folder's last component.

    The rest of a folder's path is left out, because the saved model may be shared with others.
    """
    return Path(model).resolve().name if Path(model).is_dir() else model


def without_double_word_prefix(tokenizer: dict[str, Any]) -> dict[str, Any]:
    """Return a `tokenizer.json` that strips leading spaces, if it prepends a word marker itself.

    padless puts a space before each word. Llama's tokenizer already marks the start of a text, so
    that space would become a subword of its own. The changed tokenizer is saved with the model, so
    a model always tokenizes words as it did in training.
    """
    normalizer = tokenizer.get("normalizer") or {}
    steps = normalizer.get("normalizers", [normalizer])
    if not any(step.get("type") == "Prepend" for step in steps):
        return tokenizer
    strip = {"type": "Strip", "strip_left": True, "strip_right": False}
    return {**tokenizer, "normalizer": {"type": "Sequence", "normalizers": [strip, *steps]}}


def _weights_file(model: str) -> Path:
    """Return the safetensors file with the embedding table. Other shards aren't downloaded."""
    try:
        return _model_file(model, "model.safetensors")
    except OSError as single_file_error:
        try:
            index = _model_file(model, "model.safetensors.index.json")
        except OSError:
            raise single_file_error from None
    shards = json.loads(index.read_bytes())["weight_map"]
    return _model_file(model, shards[_table_name(list(shards))])


def _table_name(names: list[str]) -> str:
    """Return the name of the embedding table among a model's weights: the shortest that matches."""
    tables = [name for name in names if TABLE_PATTERN.search(name)]
    if not tables:
        raise ValueError("none of its weights has the name of an embedding table")
    return min(tables, key=len)


def _model_file(model: str, name: str) -> Path:
    """Return the path of one of a model's files, downloading it unless `model` is a folder."""
    if Path(model).is_dir():
        return (Path(model) / name).resolve(strict=True)
    try:
        from huggingface_hub import hf_hub_download
    except ImportError as error:
        raise ConfigError(NEEDS_EXTRA) from error
    try:
        return Path(hf_hub_download(model, name))
    except Exception as error:  # huggingface_hub's errors share no base class across versions.
        raise OSError(str(error)) from error
