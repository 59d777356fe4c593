"""Checking that the compiled predictor can stand in for a network that has been built."""

import re
from typing import Any

import numpy as np
import torch
from torch import nn

from padless.model.embedder import Embedder
from padless.model.encoder import BiLSTM
from padless.model.heads import CRF, Heads, Softmax
from padless.model.network import Network
from padless.nn import LSTM, CharCNN
from padless.nn.kernels.dispatch import are_cpu_float32, is_unmodified
from padless.tagging.formats.tagged import Tagged
from padless.tagging.serving.built_in_network import code_checksum
from padless.tagging.serving.change_detector import GLOBAL_HOOKS
from padless.tagging.serving.compiled_predictor import CompiledPredictor
from padless.tagging.serving.reference_outputs import (
    OUTPUTS_DIFFER,
    ReferenceOutputs,
    flat_results,
    random_logits,
    sample_sentences,
)
from padless.tagging.serving.torch_predictor import TorchPredictor, predictions_for_all_columns

# Taken now, because the files may be edited while a run that has imported them goes on.
IMPORTED_CODE = code_checksum()
# The classes that the compiled predictor supports, by the module's name in `named_modules()` with
# its digits removed: "encoder.layers.0" is looked up as "encoder.layers.".
SUPPORTED_MODULES: dict[str, tuple[type, ...]] = {
    "": (Network,),
    "embedder": (Embedder,),
    "embedder.words": (nn.Embedding,),
    "embedder.characters": (CharCNN,),
    "embedder.characters.table": (nn.Embedding,),
    "embedder.characters.filters": (nn.Linear,),
    "embedder.features": (nn.EmbeddingBag,),
    "embedder.pretrained": (nn.Linear,),
    "encoder": (BiLSTM,),
    "encoder.layers": (nn.ModuleList,),
    "encoder.layers.": (LSTM, nn.LSTM),
    "head": (Softmax, CRF, Heads),
    "head.linear": (nn.Linear,),
    "head.": (Softmax, CRF),
    "head..linear": (nn.Linear,),
}


@torch.inference_mode()
def compile_network(reference: TorchPredictor) -> CompiledPredictor | str:
    """Return the compiled predictor for `reference.network`, or the reason that there is none."""
    network, vocabulary = reference.network, reference.vocabulary
    if vocabulary.has_token_inputs:
        return "the model uses a transformer or feature columns"
    if not are_cpu_float32([*network.parameters()]):
        return "the weights aren't plain fp32 tensors on a CPU"
    if any(GLOBAL_HOOKS):
        return "a global hook is registered for all modules"
    for name, module in network.named_modules():
        if not _is_supported(name, module):
            class_name = type(module).__name__
            return f"{class_name} has no compiled version, has a hook, or is in training mode"
        if getattr(module, "max_norm", None):
            return f"{name} uses max_norm, which only PyTorch applies"
    try:
        # C gets copies, because PyTorch moves a tensor's memory to share it with another process.
        parameters = network.named_parameters(remove_duplicate=False)
        weights = {name: _copy_as_array(weight) for name, weight in parameters}
        matrices = [head.transitions() for head in network.heads]
        transitions = [None if matrix is None else _copy_as_array(matrix) for matrix in matrices]
        compiled = CompiledPredictor(weights, transitions, vocabulary)
        return (
            compiled
            if _reference_outputs(reference).are_reproduced_by(compiled)
            else OUTPUTS_DIFFER
        )
    except Exception as error:
        # Edits to the built-in classes can cause any error here. Catching it hides no bug in those
        # edits, since the PyTorch predictor will run them.
        return f"the compiled predictor doesn't support this network: {error}"


def try_reference_outputs(
    reference: TorchPredictor, sentences: list[list[str]] | None = None
) -> ReferenceOutputs | None:
    """Run the network, or return None if that raises, which mustn't stop saving or loading.

    For example, a subword tokenizer with no unknown token may fail on the sample's unusual words.
    """
    # oneDNN may round to bf16, if the program has lowered `set_float32_matmul_precision`.
    onednn: Any = torch.backends.mkldnn
    was_enabled, onednn.enabled = onednn.enabled, False
    try:
        return _reference_outputs(reference, sentences)
    except Exception:
        return None
    finally:
        onednn.enabled = was_enabled


@torch.inference_mode()
@torch.autocast("cpu", enabled=False)
def _reference_outputs(
    reference: TorchPredictor, sentences: list[list[str]] | None = None
) -> ReferenceOutputs:
    """Run `reference.network` on `sentences`, which by default are the `sample_sentences`."""
    network, vocabulary = reference.network, reference.vocabulary
    sentences = sentences or sample_sentences(vocabulary)
    (batch,) = reference.batches([[Tagged(tokens) for tokens in sentences]])
    logits = network(batch).numpy()
    noise = torch.from_numpy(random_logits(*logits.shape))
    decoded_noise = predictions_for_all_columns(batch, noise, network, vocabulary)
    return ReferenceOutputs(sentences, flat_results(logits, decoded_noise), IMPORTED_CODE)


def _copy_as_array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.numpy(force=True).copy()


def _is_supported(name: str, module: nn.Module) -> bool:
    """Return True for a module of exactly the expected class, in eval mode and with no hooks."""
    classes = SUPPORTED_MODULES.get(re.sub(r"\d", "", name), ())
    is_patched = any(map(callable, vars(module).values()))  # as by `module.forward = ...`
    return is_unmodified(module, *classes) and not (module.training or is_patched)
