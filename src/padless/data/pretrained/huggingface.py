"""The subword embedding table of a Hugging Face model. No transformer is built or run."""

import json
import re
from pathlib import Path

from safetensors import SafetensorError, safe_open

from padless.data.pretrained.vectors import NEEDS_EXTRA, SubwordVectors
from padless.errors import ConfigError

# What the families call their table: BERT, GPT-2, Llama, T5, GPT-NeoX and static models.
TABLE = re.compile(
    r"(^|\.)(word_embeddings|wte|embed_tokens|shared|embed_in|embedding)\.weight$|^embeddings$"
)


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
    return SubwordVectors(table.float(), tokenizer)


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
