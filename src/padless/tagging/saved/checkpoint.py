"""The model inside a Lightning checkpoint. Reading one needs no Lightning, and runs no code."""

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
from padless.tagging.pretrained.vectors import KINDS
from padless.tagging.saved.folder import (
    DESCRIPTION,
    FORMAT,
    TUNED,
    ModelSpec,
    as_model_error,
    check_format,
    format_for,
    refuse_nan,
    with_weights,
)


def read_checkpoint(file: Any, weights_only: bool = True) -> dict[str, Any]:
    """`file` is a path, an address such as s3://..., or an open file."""
    checkpoint = load_checkpoint(file, weights_only)
    if "format" not in checkpoint["padless"]:
        raise ModelError(f"{file} is a checkpoint of a task of your own, and not of a tagger")
    with as_model_error(file):
        check_format(file, checkpoint["padless"]["format"], FORMAT)
        refuse_nan(checkpoint["state_dict"])
    return checkpoint


def add_vocabulary(checkpoint: dict[str, Any], vocabulary: Vocabulary) -> None:
    """As tensors and JSON text. `weights_only=True` would take seconds over long lists."""
    vectors = [
        {"kind": v.kind, "table": v.table, "index": json.dumps(v.index), "source": v.source}
        for v in vocabulary.vectors
    ]
    stored: dict[str, Any] = {"vocabulary": json.dumps(vocabulary.to_json()), "vectors": vectors}
    if transformer := vocabulary.transformer:
        stored["transformer"] = json.dumps(transformer.to_json())
        stored["transformer_weights"] = dict(transformer.weights) if transformer.is_frozen else {}
    checkpoint.setdefault("padless", {}).update(format=format_for(vocabulary), **stored)


def spec_from_checkpoint(checkpoint: Mapping[str, Any], path: Path) -> ModelSpec:
    if "vocabulary" in (stored := checkpoint["padless"]):
        with as_model_error(path):
            vectors = [
                KINDS[v["kind"]](v["table"], json.loads(v["index"]), v.get("source", ""))
                for v in stored["vectors"]
            ]
            transformer = _transformer_of(checkpoint) if "transformer" in stored else None
            vocabulary = Vocabulary.from_json(
                json.loads(stored["vocabulary"]), vectors, transformer
            )
            settings = checkpoint["hyper_parameters"]
            return ModelSpec(model_config(settings), vocabulary, settings["reading"])
    folder = path.absolute().parent.parent / "model"  # the first release kept it only there
    if not (folder / DESCRIPTION).is_file():
        raise ModelError(f"{path} holds no vocabulary, so it opens only inside its run's folder")
    return ModelSpec.load(folder)


def _transformer_of(checkpoint: Mapping[str, Any]) -> Transformer:
    transformer = Transformer(**json.loads(checkpoint["padless"]["transformer"]))
    if transformer.is_frozen:
        return with_weights(transformer, checkpoint["padless"]["transformer_weights"], "")
    return with_weights(transformer, checkpoint["state_dict"], f"network.{TUNED}")


def has_other_vocabulary(checkpoint: Mapping[str, Any], vocabulary: Vocabulary) -> bool:
    if "vocabulary" not in checkpoint.get("padless", {}):
        return False
    return (
        spec_from_checkpoint(checkpoint, Path("the checkpoint")).vocabulary.fingerprint
        != vocabulary.fingerprint
    )


def module_arguments(file: Any, weights_only: bool) -> dict[str, Any]:
    """Those of `TaggingModule`'s that aren't among the checkpoint's hyperparameters."""
    checkpoint = read_checkpoint(file, weights_only)
    if hasattr(file, "seek"):
        file.seek(0)  # Lightning reads it too
    blueprint = spec_from_checkpoint(checkpoint, Path(str(file)))
    if "hyper_parameters" in checkpoint:
        return {"vocabulary": blueprint.vocabulary}
    model = model_config(blueprint.config)
    return {"vocabulary": blueprint.vocabulary, "reading": blueprint.reading, **model}


def network_weights(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The network's part of a module's state."""
    if others := [name for name in state if not name.startswith("network.")]:
        log.warning("%s is outside `network`, so tagging won't use it", others[0])
    return {name.removeprefix("network."): state[name] for name in state if name not in others}
