"""Recognizing the built-in network without PyTorch, from a saved model and the source files."""

import hashlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from padless.nn.kernels.inference import Weights
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.serving.compiled_predictor import head_prefixes

PACKAGE = Path(__file__).parents[2]
# The files whose work the compiled predictor does without running them.
NETWORK_FILES = [
    *("model/*.py", "nn/*.py", "batch.py", "data/collate.py", "strategies.py"),
    *("tagging/corpus/lexicon.py", "tagging/serving/torch_predictor.py"),
]
# The `code_checksum` of those files before any fork's edits, when the tests show that they compute
# what the compiled predictor does. A fork leaves it as it is, since its models have their own.
UNEDITED_CODE = "ebd269e64883efad"

CRF = "padless.model.heads.CRF"
CLASSES = {
    "embedder": ["padless.model.embedder.Embedder"],
    "encoder": ["padless.model.encoder.BiLSTM"],
    "head": ["padless.model.heads.Softmax", CRF],
}
# The settings of those classes. The sizes are compared with the weights. The rest affect training.
SETTINGS = {
    "embedder": {
        *("word_size", "char_size", "char_filters", "char_width", "feature_size"),
        *("pretrained_size", "word_dropout", "pretrained_dropout"),
    },
    "encoder": {"hidden_size", "num_layers", "dropout"},
    "head": set(),
}


@cache
def code_checksum() -> str:
    """Return a hash of `NETWORK_FILES`, which changes with any edit to them."""
    paths = [path for pattern in NETWORK_FILES for path in sorted(PACKAGE.glob(pattern))]
    # Editors keep hidden files beside the ones that are open.
    source = "".join(path.read_text("utf-8") for path in paths if not path.name.startswith("."))
    return hashlib.sha256(source.encode()).hexdigest()[:16]


def difference_from_built_in(
    config: Mapping[str, Any], vocabulary: Vocabulary, weights: Mapping[str, Any]
) -> str | None:
    """Say why a saved model isn't the built-in network, or return None if it is."""
    if vocabulary.has_token_inputs:
        return "the model uses a transformer or feature columns"
    settings: dict[str, Any] = {}
    for part, classes in CLASSES.items():
        part_settings = dict(config[part])
        target = part_settings.pop("_target_", None)
        if target not in classes:
            return f"the {part} {target} has no compiled version"
        for name, value in part_settings.items():
            is_number = type(value) is int or (type(value) is float and "dropout" in name)
            if name not in SETTINGS[part] or not is_number:
                return f"the compiled predictor doesn't support model.{part}.{name}={value!r}"
        settings |= part_settings
    shapes = {name: tuple(weight.shape) for name, weight in weights.items()}
    sizes = _sizes_of(shapes) | settings  # A config may leave a size at its class's default.
    if shapes != _expected_shapes(sizes, config["head"]["_target_"] == CRF, vocabulary):
        return "the weights don't fit the built-in network with this config and vocabulary"
    return None


def saved_transitions(weights: Weights, vocabulary: Vocabulary) -> list[np.ndarray | None]:
    """Return what each built-in head's `transitions` method would, given the state dict."""
    transitions = []
    for prefix, tagset in zip(head_prefixes(vocabulary), vocabulary.tagsets, strict=True):
        scores, legal = weights.get(f"{prefix}moves"), tagset.legal()
        if legal is not None:
            scores = np.where(legal, 0 if scores is None else scores, -np.inf)
        transitions.append(None if scores is None else scores.astype(np.float32))
    return transitions


def _sizes_of(shapes: Mapping[str, tuple[int, ...]]) -> dict[str, int]:
    """Return the size settings that a state dict's shapes imply. A missing part has the size 0."""

    def width(name: str) -> int:
        return (shapes.get(name) or (0,))[-1]

    char_size = width("embedder.characters.table.weight")
    return {
        "word_size": width("embedder.words.weight"),
        "char_size": char_size,
        "char_filters": width("embedder.characters.filters.bias"),
        "char_width": width("embedder.characters.filters.weight") // max(char_size, 1),
        "feature_size": width("embedder.features.weight"),
        "pretrained_size": width("embedder.pretrained.bias"),
        "hidden_size": width("encoder.layers.0.weight_hh_l0"),
        "num_layers": sum(name.endswith("weight_hh_l0") for name in shapes),
    }


def _expected_shapes(
    sizes: Mapping[str, int], has_crf: bool, vocabulary: Vocabulary
) -> dict[str, tuple[int, ...]]:
    """Return the name and shape of each weight in the built-in network of these sizes."""
    shapes: dict[str, tuple[int, ...]] = {}

    def add_linear(name: str, in_features: int, out_features: int) -> None:
        shapes[f"{name}.weight"] = out_features, in_features
        shapes[f"{name}.bias"] = (out_features,)

    counts = vocabulary.input_sizes
    word_size, filters, hidden = sizes["word_size"], sizes["char_filters"], sizes["hidden_size"]
    feature_size = sizes["feature_size"] if counts["num_features"] else 0
    pretrained_size = sizes["pretrained_size"] if counts["pretrained_width"] else 0
    if word_size:
        shapes["embedder.words.weight"] = counts["num_words"], word_size
    if filters:
        shapes["embedder.characters.table.weight"] = counts["num_characters"], sizes["char_size"]
        add_linear("embedder.characters.filters", sizes["char_width"] * sizes["char_size"], filters)
    if feature_size:
        shapes["embedder.features.weight"] = counts["num_features"], feature_size
    if pretrained_size:
        add_linear("embedder.pretrained", counts["pretrained_width"], pretrained_size)

    width = word_size + filters + feature_size + pretrained_size
    for layer in range(sizes["num_layers"]):
        for direction in ("l0", "l0_reverse"):
            for kind, in_features in [("ih", width), ("hh", hidden)]:
                prefix = f"encoder.layers.{layer}"
                shapes[f"{prefix}.weight_{kind}_{direction}"] = 4 * hidden, in_features
                shapes[f"{prefix}.bias_{kind}_{direction}"] = (4 * hidden,)
        width = 2 * hidden
    for prefix, tagset in zip(head_prefixes(vocabulary), vocabulary.tagsets, strict=True):
        add_linear(f"{prefix}linear", width, len(tagset))
        if has_crf:
            shapes[f"{prefix}moves"] = len(tagset) + 1, len(tagset) + 1
    return shapes
