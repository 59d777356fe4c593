"""Loading a saved model from a run folder, a model folder or a checkpoint.

Reading a folder imports PyTorch only for a transformer. Building the network always does.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from padless.errors import ConfigError, ModelError
from padless.system.notices import log
from padless.system.validation import flatten
from padless.tagging.saved.fetch import local_model
from padless.tagging.saved.folder import (
    MODEL_FILE,
    VOCABULARY_FILE,
    WEIGHTS_FILE,
    ModelSpec,
    as_model_error,
    model_folder,
    reading,
)
from padless.tagging.saved.needs_pytorch import require_pytorch
from padless.tagging.saved.tensor_files import read_tensors
from padless.tagging.serving.reference_outputs import ReferenceOutputs
from padless.tagging.settings import check_tagger_settings

if TYPE_CHECKING:
    from padless.model.network import Network


@dataclass
class SavedModel:
    """A whole saved model in memory, so that building its network later needs no files."""

    path: Path  # the model folder or the checkpoint, for messages
    spec: ModelSpec
    weights: Mapping[str, Any]  # the network's state dict, as NumPy arrays or as tensors
    outputs: ReferenceOutputs | None = None  # the network's, from when it was saved
    is_checkpoint: bool = False

    def build_network(self, trust_code: bool = False) -> "Network":
        """Return the trained network, in eval mode."""
        import torch

        source = self.path if self.is_checkpoint else self.path / MODEL_FILE
        network = _untrained_network(self.spec, trust_code, source)
        misfit = (
            f"{self.path / WEIGHTS_FILE} doesn't fit {MODEL_FILE} and {VOCABULARY_FILE}, "
            "so one of them"
        )
        with as_model_error(self.path if self.is_checkpoint else misfit):
            network.load_state_dict({name: torch.as_tensor(w) for name, w in self.weights.items()})
        return network.eval()

    def warn_if_outputs_differ(self, network: "Network") -> None:
        """Warn if the built `network` doesn't compute what it did when it was saved."""
        from padless.tagging.serving.check_network import try_reference_outputs
        from padless.tagging.serving.torch_predictor import TorchPredictor

        if self.outputs is None:
            return
        reference = TorchPredictor(network, self.spec.vocabulary)
        repeated = try_reference_outputs(reference, self.outputs.sentences)
        if repeated and not self.outputs.has_results(repeated.results):
            log.warning(
                "%s gives other results on a few sample sentences than when it was saved, so its "
                "files or this code have been edited since. If you didn't intend that, use the "
                "code that trained it",
                self.path,
            )


def read_model(location: str | Path) -> SavedModel:
    """Read a folder, a zip or a checkpoint. Raise `ModelError` if it is missing or damaged."""
    with local_model(location) as path:
        return _read_checkpoint(path) if path.is_file() else _read_folder(model_folder(path))


def _read_checkpoint(path: Path) -> SavedModel:
    require_pytorch(path, "it is a checkpoint, and not a run's model/ folder")
    from padless.tagging.saved import checkpoint

    content = checkpoint.read_checkpoint(path)
    spec = checkpoint.spec_from_checkpoint(content, path)
    spec.check_transformer(path)
    with as_model_error(path):
        weights = checkpoint.network_weights(content["state_dict"])
    return SavedModel(path, spec, weights, is_checkpoint=True)


def _read_folder(folder: Path) -> SavedModel:
    spec = ModelSpec.load(folder)
    spec.check_transformer(folder)
    with reading(folder / WEIGHTS_FILE) as file:
        weights, metadata = read_tensors(file, as_arrays=not spec.vocabulary.transformer)
        outputs = (
            ReferenceOutputs.from_json(metadata["reference_outputs"])
            if "reference_outputs" in metadata
            else None
        )
    return SavedModel(folder, spec, weights, outputs)


def load_model(path: str | Path, trust_code: bool = False) -> tuple[ModelSpec, "Network"]:
    """Return the spec and the trained network, in eval mode, of a folder or a checkpoint."""
    saved = read_model(path)
    return saved.spec, saved.build_network(trust_code)


def load_spec(location: str | Path) -> ModelSpec:
    """Return the spec of a folder, a zip or a checkpoint, without building its network."""
    with local_model(location) as path:
        if not path.is_file():
            return ModelSpec.load(model_folder(path))
        from padless.tagging.saved.checkpoint import read_checkpoint, spec_from_checkpoint

        return spec_from_checkpoint(read_checkpoint(path), path)


def _untrained_network(spec: ModelSpec, trust_code: bool, path: Path) -> "Network":
    """Build the spec's untrained network. A bad setting raises a `ModelError` that names `path`."""
    import torch

    # Validating the settings imports pydantic, which is slow, so skip it if they are all numbers.
    # A wrong size makes building or loading the weights fail anyway, and the other numbers matter
    # only in training. A string or a null might not fail until tagging, so that is validated.
    settings = [value for key, value in flatten(spec.config).items() if "_target_" not in key]
    has_only_numbers = all(type(value) in (int, float) for value in settings)
    try:
        # Building draws random weights, which must not change the caller's random state.
        with torch.random.fork_rng(devices=[]):
            try:
                return spec.build(trust_code, check=not has_only_numbers)
            except Exception:
                # Build again with validation, so that the error names the bad setting, if any.
                check_tagger_settings(model=spec.config)
                return spec.build(trust_code)
    except ConfigError as error:
        raise ModelError(f"{path}: {error}") from error
