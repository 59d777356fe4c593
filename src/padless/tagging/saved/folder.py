"""The saved model: a folder of JSON and safetensors. Nothing in it is a pickle.

model.json           format version, the network's config, how its training file was read
vocabulary.json      words, characters, features, gazetteers and tags
vectors-N.*          each table of pretrained vectors, and what finds a word's rows in it
transformer.*        a transformer's config and tokenizer and, if it is frozen, its weights
weights.safetensors  the only file that changes during a run, so one rename keeps it whole
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from padless.batch import UNKNOWN
from padless.errors import ModelError
from padless.model.build import build_network
from padless.model.network import Network
from padless.nn.checksum import checksum
from padless.system import atomic
from padless.system.instantiate import nodes_in
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats.options import SPLITTING
from padless.tagging.pretrained.transformer import Transformer
from padless.tagging.pretrained.vectors import KINDS, Vectors

FORMAT = 2
TUNED = "inputs.transformer.model."  # how the names of a fine-tuned transformer's weights start
DESCRIPTION, VOCABULARY, WEIGHTS = "model.json", "vocabulary.json", "weights.safetensors"


@dataclass
class ModelSpec:
    """All of a model but its weights."""

    config: dict[str, Any]  # the `model` part of the training config
    vocabulary: Vocabulary
    reading: dict[str, Any]  # the reader options that training was given

    @property
    def splitting(self) -> dict[str, Any]:
        """How the training text was split, as far as that is known."""
        found = {"tokenizer": "characters"} if self.vocabulary.is_of_characters else {}
        return found | {key: self.reading[key] for key in SPLITTING if self.reading.get(key)}

    @property
    def needs_trust(self) -> bool:
        """True if the network has a part from outside this package."""
        targets = [node["_target_"] for node in nodes_in(self.config)]
        return not all(target.startswith("padless.model.") for target in targets)

    def build(self, trust_code: bool = False, check: bool = True) -> Network:
        sizes, tagsets = self.vocabulary.input_sizes, self.vocabulary.tagsets
        return build_network(self.config, sizes, self._token_inputs(), tagsets, trust_code, check)

    def _token_inputs(self) -> dict[str, Any] | None:
        if not self.vocabulary.has_token_inputs:
            return None
        columns, transformer = self.vocabulary.feature_columns, self.vocabulary.transformer
        return {
            "num_values": [UNKNOWN + 1 + len(values) for values in columns.values()],
            "mean": transformer.mean if transformer else (),
            "scale": transformer.scale if transformer else (),
            "transformer": transformer.trainable() if transformer and transformer.lr else None,
        }

    def save(self, folder: Path) -> None:
        for number, source in enumerate(self.vocabulary.vectors):
            _write_json(folder / f"vectors-{number}.json", source.index)
            _write_tensors(folder / f"vectors-{number}.safetensors", {"table": source.table})
        _write_json(folder / VOCABULARY, self.vocabulary.to_json())
        kinds = [source.kind for source in self.vocabulary.vectors]
        description: dict[str, Any] = {
            "network": self.config,
            "vectors": kinds,
            "reading": self.reading,
        }
        description["sources"] = [source.source for source in self.vocabulary.vectors]
        if transformer := self.vocabulary.transformer:
            description["transformer"] = transformer.source
            _write_json(folder / "transformer.json", transformer.to_json())
            if transformer.is_frozen:
                _write_tensors(folder / "transformer.safetensors", transformer.weights)
        version = format_for(self.vocabulary)
        _write_json(folder / DESCRIPTION, {"format": version, **description}, indent=2)

    @classmethod
    def load(cls, folder: Path) -> "ModelSpec":
        with _reading(folder / DESCRIPTION) as path:
            description = json.loads(path.read_bytes())
            check_format(path, description["format"], FORMAT)
            config, options = dict(description["network"]), dict(description["reading"])
            kinds = [KINDS[kind] for kind in description["vectors"]]
            sources = list(map(str, description.get("sources", ())))
        vectors = [_load_vectors(kind, folder / f"vectors-{n}") for n, kind in enumerate(kinds)]
        for table, source in zip(vectors, sources, strict=False):
            table.source = source
        transformer = _load_transformer(folder) if "transformer" in description else None
        with _reading(folder / VOCABULARY) as path:
            vocabulary = Vocabulary.from_json(json.loads(path.read_bytes()), vectors, transformer)
        return cls(config, vocabulary, options)


def format_for(vocabulary: Vocabulary) -> int:
    """The lowest that can hold the model, so that an older padless opens all that it can run."""
    return 2 if vocabulary.columns or vocabulary.has_token_inputs else 1


def with_weights(transformer: Transformer, state: Mapping[str, Tensor], start: str) -> Transformer:
    """A fine-tuned transformer's weights are stored once, among the network's."""
    own = {name.removeprefix(start): state[name] for name in state if name.startswith(start)}
    return replace(transformer, weights=own)


def save_model(folder: Path, blueprint: ModelSpec, weights: Mapping[str, Tensor]) -> None:
    folder = folder.expanduser()
    if (folder / "model" / DESCRIPTION).exists():
        raise ModelError(f"{folder} has a model/ inside, which would be opened instead of this one")
    blueprint.save(folder)
    save_weights(folder, {name: w.to("cpu", copy=True).contiguous() for name, w in weights.items()})


def save_weights(folder: Path, weights: Mapping[str, Tensor]) -> None:
    _write_tensors(folder / WEIGHTS, weights)


def load_weights(folder: Path, network: Network) -> None:
    with _reading(folder / WEIGHTS) as path:
        network.load_state_dict(_read_tensors(path))


def model_folder(path: str | Path) -> Path:
    path = Path(path).expanduser()
    for folder in (path / "model", path):
        if (folder / DESCRIPTION).is_file():
            return folder
    if not path.exists():
        raise ModelError(f"{path}: no such folder or checkpoint")
    raise ModelError(f"{path} is not a run folder or its model/: there is no {DESCRIPTION}")


def check_format(path: Path, found: int, known: int) -> None:
    if found > known:
        raise ModelError(
            f"{path} has format {found}, and this padless reads up to {known}. Upgrade padless."
        )


def _load_vectors(kind: type[Vectors], stem: Path) -> Vectors:
    with _reading(stem.with_suffix(".safetensors")) as path:
        table = _read_tensors(path)["table"]
    with _reading(stem.with_suffix(".json")) as path:
        return kind(table, json.loads(path.read_bytes()))


def _load_transformer(folder: Path) -> Transformer:
    with _reading(folder / "transformer.json") as path:
        transformer = Transformer(**json.loads(path.read_bytes()))
    name, start = ("transformer.safetensors", "") if transformer.is_frozen else (WEIGHTS, TUNED)
    with _reading(folder / name) as path:
        return with_weights(transformer, _read_tensors(path), start)


def _write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    atomic.write_bytes(path, save(dict(tensors), {"crc32": str(checksum(tensors))}))


def _read_tensors(path: Path) -> dict[str, Tensor]:
    tensors = load_file(path)
    with safe_open(path, "pt") as file:
        written = (file.metadata() or {}).get("crc32")  # other programs write none
    if written not in (None, str(checksum(tensors))):
        raise ValueError("its numbers have changed since it was written")
    refuse_nan(tensors)
    return tensors


def refuse_nan(tensors: Mapping[str, Tensor]) -> None:
    for name, tensor in tensors.items():
        if isinstance(tensor, Tensor) and tensor.isnan().any():
            raise ValueError(f"{name} holds NaN")


def _write_json(path: Path, content: Any, indent: int | None = None) -> None:
    atomic.write_text(path, json.dumps(content, indent=indent) + "\n")


@contextmanager
def _reading(path: Path) -> Iterator[Path]:
    if not path.is_file():
        raise ModelError(f"{path} is missing, so the model is incomplete")
    with as_model_error(path):
        yield path


@contextmanager
def as_model_error(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, RuntimeError, SafetensorError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise ModelError(f"{path} is damaged: {cause[:300]}") from error
