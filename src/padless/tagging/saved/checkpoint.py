"""Storing a tagger in a Lightning checkpoint, and reading it back.

Reading doesn't import Lightning, and by default runs no code from the file (`weights_only=True`).
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from padless.errors import ModelError
from padless.model.build import model_config
from padless.shell.checkpoint_files import load_checkpoint
from padless.system.notices import log
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.pretrained.transformer import Transformer
from padless.tagging.pretrained.vectors import VECTOR_CLASSES
from padless.tagging.saved import validation
from padless.tagging.saved.folder import (
    FINE_TUNED_PREFIX,
    FORMAT,
    MODEL_FILE,
    ModelSpec,
    as_model_error,
    check_format,
    format_for,
    with_weights,
)
from padless.tagging.saved.tensor_files import refuse_nan


def read_checkpoint(file: Any, weights_only: bool = True) -> dict[str, Any]:
    """Load and validate a tagger's checkpoint from a path, a URL (s3://...) or an open file."""
    checkpoint = load_checkpoint(file, weights_only)
    if "format" not in checkpoint["padless"]:
        raise ModelError(
            f"{file} is a checkpoint of a task of your own, and not of a tagger. "
            "Open it with your LightningModule's load_from_checkpoint."
        )
    with as_model_error(file):
        check_format(file, checkpoint["padless"]["format"], FORMAT)
        refuse_nan(dict(checkpoint["state_dict"]))
    return checkpoint


def add_vocabulary(checkpoint: dict[str, Any], vocabulary: Vocabulary) -> None:
    """Store the vocabulary, with its pretrained vectors and transformer, in `checkpoint`."""
    # Lists are stored as JSON text: `torch.load(weights_only=True)` takes seconds over long lists.
    vectors = [
        {"kind": v.kind, "table": v.table, "index": json.dumps(v.index), "source": v.source}
        for v in vocabulary.vectors
    ]
    stored: dict[str, Any] = {"vocabulary": json.dumps(vocabulary.to_json()), "vectors": vectors}
    if transformer := vocabulary.transformer:
        stored["transformer"] = json.dumps(transformer.to_json())
        # A fine-tuned transformer's weights are in the checkpoint's state dict already.
        stored["transformer_weights"] = dict(transformer.weights) if transformer.is_frozen else {}
    checkpoint.setdefault("padless", {}).update(format=format_for(vocabulary), **stored)


def spec_from_checkpoint(checkpoint: Mapping[str, Any], path: Path) -> ModelSpec:
    """Return the model spec (config, vocabulary, reader options) of the checkpoint at `path`."""
    stored = checkpoint["padless"]
    if "vocabulary" in stored:
        with as_model_error(path):
            vectors = [
                validation.parse_vectors(
                    v["index"], VECTOR_CLASSES[v["kind"]], v["table"], v.get("source", "")
                )
                for v in stored["vectors"]
            ]
            transformer = _read_transformer(checkpoint) if "transformer" in stored else None
            vocabulary = validation.parse_vocabulary(stored["vocabulary"], vectors, transformer)
            hparams = checkpoint["hyper_parameters"]
            validation.check_settings(hparams, hparams["reading"])
            return ModelSpec(model_config(hparams), vocabulary, hparams["reading"])
    # Checkpoints from the first release hold no vocabulary: it is only in their run's model/.
    folder = path.absolute().parent.parent / "model"
    if not (folder / MODEL_FILE).is_file():
        raise ModelError(
            f"{path} holds no vocabulary, so it opens only inside its run's folder, where it is "
            "in checkpoints/ and the vocabulary is in model/"
        )
    return ModelSpec.load(folder)


def _read_transformer(checkpoint: Mapping[str, Any]) -> Transformer:
    """Return the checkpoint's transformer with its weights, whether frozen or fine-tuned."""
    transformer = validation.parse_transformer(checkpoint["padless"]["transformer"])
    if transformer.is_frozen:
        return with_weights(transformer, checkpoint["padless"]["transformer_weights"], "")
    return with_weights(transformer, checkpoint["state_dict"], f"network.{FINE_TUNED_PREFIX}")


def has_other_vocabulary(checkpoint: Mapping[str, Any], vocabulary: Vocabulary) -> bool:
    """Return True if the checkpoint holds a vocabulary that differs from `vocabulary`."""
    if "vocabulary" not in checkpoint.get("padless", {}):
        return False
    spec = spec_from_checkpoint(checkpoint, Path("the checkpoint"))  # The path is for messages.
    return spec.vocabulary.fingerprint != vocabulary.fingerprint


def module_arguments(file: Any, weights_only: bool) -> dict[str, Any]:
    """Return the arguments of `TaggingModule` that the checkpoint's hyperparameters lack."""
    checkpoint = read_checkpoint(file, weights_only)
    if hasattr(file, "seek"):
        file.seek(0)  # Rewind an open file, because Lightning reads it next.
    spec = spec_from_checkpoint(checkpoint, Path(str(file)))
    spec.check_transformer(Path(str(file)))
    if "hyper_parameters" in checkpoint:
        return {"vocabulary": spec.vocabulary}
    return {"vocabulary": spec.vocabulary, "reading": spec.reading, **model_config(spec.config)}


def network_weights(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the state dict of `module.network`, given the module's. Warn if more is left out."""
    outside = [name for name in state if not name.startswith("network.")]
    if outside:
        log.warning(
            "the module's tensor %s is outside `module.network`, so tagging won't use it",
            outside[0],
        )
    return {name.removeprefix("network."): state[name] for name in state if name not in outside}
