"""Saving a network's weights to a model folder, with a few outputs that loading checks."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from padless.errors import ModelError
from padless.tagging.saved.folder import MODEL_FILE, WEIGHTS_FILE, ModelSpec
from padless.tagging.saved.tensor_files import write_tensors
from padless.tagging.serving.built_in_network import difference_from_built_in
from padless.tagging.serving.check_network import try_reference_outputs
from padless.tagging.serving.torch_predictor import TorchPredictor


def save_model(folder: Path, spec: ModelSpec, weights: Mapping[str, Tensor]) -> None:
    """Write a complete model folder: the spec, and the network's state dict `weights`."""
    folder = folder.expanduser()
    if (folder / "model" / MODEL_FILE).exists():
        raise ModelError(
            f"{folder} has a model/ inside, which would be opened instead of the model that you "
            "are saving. Save to another folder."
        )
    spec.save(folder)
    # Copy each tensor, because safetensors rejects tensors that share memory or aren't contiguous.
    copies = {name: weight.to("cpu", copy=True).contiguous() for name, weight in weights.items()}
    save_weights(folder, spec, copies)


def save_weights(folder: Path, spec: ModelSpec, weights: Mapping[str, Tensor]) -> None:
    """Write weights.safetensors. The outputs are in its metadata, so both change together."""
    metadata = {}
    if not difference_from_built_in(spec.config, spec.vocabulary, weights):
        # Run the network that loading will build, since the one in training may have other weights
        # by now, or be on a GPU. Building draws random numbers, which must not affect training.
        with torch.random.fork_rng(devices=[]):
            network = spec.build(check=False).float().cpu().eval()
            network.load_state_dict(weights)
            if outputs := try_reference_outputs(TorchPredictor(network, spec.vocabulary)):
                metadata["reference_outputs"] = outputs.to_json()
    write_tensors(folder / WEIGHTS_FILE, weights, **metadata)
