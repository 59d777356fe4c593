"""Loading a saved model from a run folder, a model folder or a checkpoint."""

from pathlib import Path

import torch

from padless.errors import ConfigError, ModelError
from padless.model.network import Network
from padless.system.validation import flatten
from padless.tagging.saved.checkpoint import network_weights, read_checkpoint, spec_from_checkpoint
from padless.tagging.saved.folder import (
    MODEL_FILE,
    ModelSpec,
    as_model_error,
    load_weights,
    model_folder,
)
from padless.tagging.settings import check_tagger_settings


def load_model(path: str | Path, trust_code: bool = False) -> tuple[ModelSpec, Network]:
    """Return the spec and the trained network, in eval mode, of a folder or a checkpoint."""
    path = Path(path).expanduser()
    if path.is_file():
        checkpoint = read_checkpoint(path)
        spec = spec_from_checkpoint(checkpoint, path)
        spec.check_transformer(path)
        network = _build_network(spec, trust_code, path)
        with as_model_error(path):
            network.load_state_dict(network_weights(checkpoint["state_dict"]))
    else:
        folder = model_folder(path)
        spec = ModelSpec.load(folder)
        spec.check_transformer(folder)
        network = _build_network(spec, trust_code, folder / MODEL_FILE)
        load_weights(folder, network)
    return spec, network.eval()


def load_spec(path: str | Path) -> ModelSpec:
    """Return the spec of a folder or a checkpoint, without building its network."""
    path = Path(path).expanduser()
    if path.is_file():
        return spec_from_checkpoint(read_checkpoint(path), path)
    return ModelSpec.load(model_folder(path))


def _build_network(spec: ModelSpec, trust_code: bool, path: Path) -> Network:
    """Build the spec's untrained network. A bad setting raises a `ModelError` that names `path`."""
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
