"""Choosing between the compiled predictor and the PyTorch predictor.

The compiled predictor reimplements the built-in network in C, and never calls its `forward`. So it
is chosen only after checks that the model has no custom module, hook or edit that C would miss.
This file checks a saved model without PyTorch, and `check_network.py` checks a built network.
"""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from padless.nn.kernels import library
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.serving import built_in_network
from padless.tagging.serving.compiled_predictor import CompiledPredictor
from padless.tagging.serving.reference_outputs import OUTPUTS_DIFFER, ReferenceOutputs

if TYPE_CHECKING:
    from padless.model.network import Network
    from padless.tagging.serving.change_detector import ChangeDetector
    from padless.tagging.serving.torch_predictor import TorchPredictor

USE_COMPILED_PREDICTOR = True  # Set this to False to always use PyTorch.


@dataclass
class PredictorSelection:
    """The predictor that was chosen for a model. The choice is valid until the model changes."""

    predictor: "CompiledPredictor | TorchPredictor"
    description: str = "compiled predictor"  # For the PyTorch predictor, this also says why.
    # These two are None if the choice was made from a saved model, before building its network.
    network: "Network | None" = None
    detector: "ChangeDetector | None" = None
    instruction_set: str | None = field(default_factory=lambda: library.instruction_set)

    def is_valid_for(self, network: "Network | None", vocabulary: Vocabulary) -> bool:
        """Return True if the choice was made for these objects, and nothing has changed since."""
        return (
            network is self.network
            and vocabulary is self.predictor.vocabulary
            and self.instruction_set == library.instruction_set
            and not (self.detector and self.detector.has_changed())
        )


def select_for_network(network: "Network", vocabulary: Vocabulary) -> PredictorSelection:
    """Choose the compiled predictor if it matches `network`, and otherwise the PyTorch one."""
    from padless.tagging.serving.change_detector import ChangeDetector
    from padless.tagging.serving.check_network import compile_network
    from padless.tagging.serving.torch_predictor import TorchPredictor

    reference = TorchPredictor(network, vocabulary)
    compiled_or_reason = _reason_never_to_compile() or compile_network(reference)
    if isinstance(compiled_or_reason, str):
        description = f"PyTorch predictor, as {compiled_or_reason}"
        detector = ChangeDetector(network, check_weights=False)
        return PredictorSelection(reference, description, network, detector)
    # The compiled predictor has a copy of the weights, which could become stale.
    detector = ChangeDetector(network, check_weights=True)
    return PredictorSelection(compiled_or_reason, network=network, detector=detector)


def select_for_saved_model(
    config: Mapping[str, Any],
    vocabulary: Vocabulary,
    weights: Mapping[str, Any],
    outputs: ReferenceOutputs | None,
) -> PredictorSelection | str:
    """Choose the compiled predictor, or return the reason that the network has to be built.

    `outputs` are those that were saved with the weights. Models from earlier releases have none.
    """
    if reason := _reason_never_to_compile():
        return reason
    if reason := built_in_network.difference_from_built_in(config, vocabulary, weights):
        return reason
    if not all(isinstance(weight, np.ndarray) for weight in weights.values()):
        return "only PyTorch can read the weights"
    # Saved outputs say nothing about edits that were made after they were computed.
    known_code = [built_in_network.UNEDITED_CODE, *([outputs.code_checksum] if outputs else [])]
    if built_in_network.code_checksum() not in known_code or network_classes_are_imported():
        return (
            "this copy of padless has an edited network, and another copy saved the model (to save "
            "it again, see docs/serving.md)"
        )
    weights = {name: weight.astype(np.float32, copy=False) for name, weight in weights.items()}
    try:
        transitions = built_in_network.saved_transitions(weights, vocabulary)
        predictor = CompiledPredictor(weights, transitions, vocabulary)
        has_passed = outputs is None or outputs.are_reproduced_by(predictor)
    except Exception as error:  # This hides no bug, since the PyTorch predictor will run instead.
        return f"the compiled predictor doesn't support this network: {error}"
    if not has_passed:
        return f"{OUTPUTS_DIFFER}, so the model also needs the edited code that trained it"
    return PredictorSelection(predictor)


def network_classes_are_imported() -> bool:
    """Return True if this program may have patched the classes, which their files wouldn't show.

    PyTorch is then imported already, so checking the network itself costs little.
    """
    return any(name.startswith("padless.model.") for name in list(sys.modules))


def _reason_never_to_compile() -> str | None:
    if not USE_COMPILED_PREDICTOR:
        return "USE_COMPILED_PREDICTOR is off in select_predictor.py"
    if not library.instruction_set:
        return f"the compiled library {library.UNAVAILABLE_REASON}"
    return None
