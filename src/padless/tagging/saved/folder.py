"""A model folder, and saving and loading all in it but the weights. It never holds a pickle.

model.json           the file format's version, the network's config, and the reader options
vocabulary.json      words, characters, features, gazetteers and tags
vectors-N.*          each pretrained embedding table, with its word list or tokenizer
transformer.*        a transformer's config and tokenizer and, if it is frozen, its weights
weights.safetensors  the network's weights. Only this file of the model changes during a run, so
                     replacing it with one atomic rename always leaves a consistent model
"""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError

from padless.errors import ModelError
from padless.system import atomic
from padless.system.instantiate import nodes_in
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats.options import SPLITTING_OPTIONS
from padless.tagging.pretrained.vectors import VECTOR_CLASSES, Vectors
from padless.tagging.saved import validation
from padless.tagging.saved.needs_pytorch import require_pytorch
from padless.tagging.saved.tensor_files import read_tensors, write_tensors
from padless.tagging.special_ids import UNKNOWN

if TYPE_CHECKING:  # These import PyTorch, which reading most models doesn't need.
    from padless.model.network import Network
    from padless.tagging.pretrained.transformer import Transformer

FORMAT = 2  # The newest version of the file format that this code can read.
# The prefix of a fine-tuned transformer's keys in the network's state dict.
FINE_TUNED_PREFIX = "inputs.transformer.model."
MODEL_FILE = "model.json"
VOCABULARY_FILE = "vocabulary.json"
TRANSFORMER_FILE = "transformer.json"
TRANSFORMER_WEIGHTS_FILE = "transformer.safetensors"
WEIGHTS_FILE = "weights.safetensors"
MAX_VECTOR_TABLES = 20  # This ends the search on a web server that answers every request.


@dataclass
class ModelSpec:
    """Everything that defines a model except its network's weights."""

    config: dict[str, Any]  # The `model` part of the training config.
    vocabulary: Vocabulary
    reading: dict[str, Any]  # The reader options of the training data, such as `tag_column`.

    @property
    def splitting(self) -> dict[str, Any]:
        """The options that split the training text into sentences and tokens, where known."""
        inferred = {"tokenizer": "characters"} if self.vocabulary.is_of_characters else {}
        return inferred | {
            key: self.reading[key] for key in SPLITTING_OPTIONS if self.reading.get(key)
        }

    @property
    def needs_trust(self) -> bool:
        """True if the config names a class outside `padless.model`, which needs `trust_code`."""
        targets = [node["_target_"] for node in nodes_in(self.config)]
        return not all(target.startswith("padless.model.") for target in targets)

    def build(self, trust_code: bool = False, check: bool = True) -> "Network":
        """Build the network, with untrained weights. `check` validates each part's settings."""
        from padless.model.build import build_network

        sizes = self.vocabulary.input_sizes
        tagsets = self.vocabulary.tagsets
        return build_network(self.config, sizes, self._token_inputs(), tagsets, trust_code, check)

    def _token_inputs(self) -> dict[str, Any] | None:
        """Return the arguments for `model.inputs`, which reads feature columns and transformers."""
        if not self.vocabulary.has_token_inputs:
            return None
        columns = self.vocabulary.feature_columns
        transformer = self.vocabulary.transformer
        return {
            # The ids up to `UNKNOWN` are reserved, and a column's own values come after them.
            "num_values": [UNKNOWN + 1 + len(values) for values in columns.values()],
            "mean": transformer.mean if transformer else (),
            "scale": transformer.scale if transformer else (),
            "transformer": transformer.trainable() if transformer and transformer.lr else None,
        }

    def check_transformer(self, path: Path) -> None:
        """Raise `ModelError` if the transformer, read from this folder or checkpoint, can't run.

        Reading a spec leaves this check out, because importing `transformers` takes seconds.
        """
        if self.vocabulary.transformer:
            with as_model_error(path / TRANSFORMER_FILE if path.is_dir() else path):
                self.vocabulary.transformer.check_runs()

    def save(self, folder: Path) -> None:
        """Write every file of the model except weights.safetensors."""
        for number, vectors in enumerate(self.vocabulary.vectors):
            _write_json(folder / f"vectors-{number}.json", vectors.index)
            write_tensors(folder / f"vectors-{number}.safetensors", {"table": vectors.table})
        _write_json(folder / VOCABULARY_FILE, self.vocabulary.to_json())
        description: dict[str, Any] = {
            "network": self.config,
            "vectors": [vectors.kind for vectors in self.vocabulary.vectors],
            "reading": self.reading,
            "sources": [vectors.source for vectors in self.vocabulary.vectors],
        }
        if transformer := self.vocabulary.transformer:
            description["transformer"] = transformer.source
            _write_json(folder / TRANSFORMER_FILE, transformer.to_json())
            if transformer.is_frozen:
                write_tensors(folder / TRANSFORMER_WEIGHTS_FILE, transformer.weights)
        version = format_for(self.vocabulary)
        _write_json(folder / MODEL_FILE, {"format": version, **description}, indent=2)

    @classmethod
    def load(cls, folder: Path) -> "ModelSpec":
        """Read the spec from a model folder. Raise `ModelError` if a file is missing or damaged."""
        with reading(folder / MODEL_FILE) as path:
            description = json.loads(path.read_bytes())
            check_format(path, description["format"], FORMAT)
            validation.check_description(description)
            vector_classes = [VECTOR_CLASSES[kind] for kind in description["vectors"]]
            sources = description.get("sources", ())  # Older models have none.
        vectors = [
            _load_vectors(vector_class, folder / f"vectors-{number}")
            for number, vector_class in enumerate(vector_classes)
        ]
        for table, source in zip(vectors, sources, strict=False):
            table.source = source
        transformer = _load_transformer(folder) if "transformer" in description else None
        with reading(folder / VOCABULARY_FILE) as path:
            vocabulary = validation.parse_vocabulary(path.read_bytes(), vectors, transformer)
        return cls(description["network"], vocabulary, description["reading"])


def format_for(vocabulary: Vocabulary) -> int:
    """Return the oldest file format version that can hold a model with this vocabulary.

    An older padless can then open every model that uses no newer feature.
    """
    return 2 if vocabulary.columns or vocabulary.has_token_inputs else 1


def with_weights(
    transformer: "Transformer", state: Mapping[str, Any], prefix: str
) -> "Transformer":
    """Return `transformer` with the weights that are under `prefix` in a state dict.

    A prefix is needed for a fine-tuned transformer, whose weights are stored in the network's only.
    """
    weights = {name.removeprefix(prefix): state[name] for name in state if name.startswith(prefix)}
    return replace(transformer, weights=weights)


def model_folder(path: str | Path) -> Path:
    """Return the folder that holds model.json: the `model/` inside `path`, or else `path`."""
    path = Path(path).expanduser()
    for folder in (path / "model", path):
        if (folder / MODEL_FILE).is_file():
            return folder
    if not path.exists():
        raise ModelError(f"{path}: no such folder or checkpoint")
    raise ModelError(f"{path} is not a run folder or its model/: there is no {MODEL_FILE}")


def model_files(prefix: str, exists: Callable[[str], bool]) -> dict[str, str]:
    """Return, by its name, the path of each file of the model whose paths start with `prefix`.

    The files are found by name, because a web server may not list a folder's contents.
    """
    names = [MODEL_FILE, VOCABULARY_FILE, WEIGHTS_FILE, TRANSFORMER_FILE, TRANSFORMER_WEIGHTS_FILE]
    for number in range(MAX_VECTOR_TABLES):
        if not exists(f"{prefix}vectors-{number}.json"):
            break
        names += [f"vectors-{number}.json", f"vectors-{number}.safetensors"]
    return {name: prefix + name for name in names if exists(prefix + name)}


def check_format(path: Path, version: int, newest_supported: int) -> None:
    """Raise if the file at `path` is in a newer file format than this code can read."""
    if version > newest_supported:
        raise ModelError(
            f"{path} has format {version}, and this padless reads file formats up to "
            f"{newest_supported}. Upgrade padless."
        )


def _load_vectors(vector_class: type[Vectors], stem: Path) -> Vectors:
    """Read a pretrained embedding table from `STEM.safetensors` and `STEM.json`."""
    with reading(stem.with_suffix(".safetensors")) as path:
        tensors, _ = read_tensors(path, as_arrays=True)
        table = tensors["table"]
    with reading(stem.with_suffix(".json")) as path:
        return validation.parse_vectors(path.read_bytes(), vector_class, table)


def _load_transformer(folder: Path) -> "Transformer":
    """Read a model folder's transformer with its weights, whether frozen or fine-tuned."""
    require_pytorch(folder, "the model uses a transformer")
    with reading(folder / TRANSFORMER_FILE) as path:
        transformer = validation.parse_transformer(path.read_bytes())
    weights_file = TRANSFORMER_WEIGHTS_FILE if transformer.is_frozen else WEIGHTS_FILE
    prefix = "" if transformer.is_frozen else FINE_TUNED_PREFIX
    with reading(folder / weights_file) as path:
        tensors, _ = read_tensors(path, as_arrays=False)
        return with_weights(transformer, tensors, prefix)


def _write_json(path: Path, content: Any, indent: int | None = None) -> None:
    atomic.write_text(path, json.dumps(content, indent=indent) + "\n")


@contextmanager
def reading(path: Path) -> Iterator[Path]:
    """Yield `path`, and raise `ModelError` if the file is missing or the block can't parse it."""
    if not path.is_file():
        raise ModelError(
            f"{path} is missing, so the model is incomplete. Copy the whole model folder again"
        )
    with as_model_error(path):
        yield path


@contextmanager
def as_model_error(path: Path | str, *more_errors: type[Exception]) -> Iterator[None]:
    """Turn an error from reading or parsing `path` into a `ModelError` that calls it damaged."""
    errors = OSError, ValueError, LookupError, TypeError, RuntimeError, SafetensorError
    try:
        yield
    except errors + more_errors as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise ModelError(f"{path} is damaged: {cause[:300]}") from error
