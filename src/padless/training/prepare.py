"""What a run starts from: a new network, or another run's model."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from padless.config.overrides import key_of
from padless.config.resolve import Config, carry_over
from padless.data.corpus import Corpus
from padless.data.encoding import grow
from padless.data.features import read_gazetteers
from padless.data.huggingface import load_subword_vectors
from padless.data.splits import given_read_options
from padless.data.vector_files import load_word_vectors
from padless.data.vectors import Vectors
from padless.data.vocabulary import Vocabulary
from padless.errors import ConfigError
from padless.model.network import Network
from padless.notices import log
from padless.storage import Blueprint, load_model


def new_model(config: Config, overrides: list[str], train: Corpus) -> tuple[Blueprint, Network]:
    torch.manual_seed(config["seed"])
    if config["init_from"] is not None:
        return _fine_tuned(config, overrides, train)
    blueprint = _blueprint(config, config["model"], Vocabulary(vectors=_vectors(config)), train)
    return blueprint, blueprint.build(trust_code=True)  # the config is the user's own


def _blueprint(config: Config, model: Config, start: Vocabulary, train: Corpus) -> Blueprint:
    settings = config["vocabulary"]
    gazetteers = [Path(path) for path in settings["gazetteers"]]
    vocabulary = grow(
        start,
        train,
        min_count=settings["min_count"],
        use_spelling=settings["spelling_features"],
        gazetteers=read_gazetteers(gazetteers),
        scheme=config["data"]["scheme"],
    )
    if model["miss_cost"] and not vocabulary.tags.has_entities:
        raise ConfigError("model.miss_cost is for entities, and this data has plain tags")
    for path in gazetteers:
        if not any(name.startswith(f"gazetteer:{path.name}:") for name in vocabulary.features):
            log.warning("%s lists no word of the training data, so it has no effect", path)
    reading = given_read_options(config["data"]) | {"input_format": train.input_format}
    return Blueprint(model, vocabulary, reading)


def _vectors(config: Config) -> list[Vectors]:
    sources = config["vectors"]
    files = [load_word_vectors(Path(path), sources["max_words"]) for path in sources["file"]]
    models = map(load_subword_vectors, sources["model"])
    return [vectors.standardised() for vectors in [*files, *models]]


def _fine_tuned(config: Config, overrides: list[str], train: Corpus) -> tuple[Blueprint, Network]:
    """The saved model's layers and vectors, with the new data's words and tags added."""
    old, old_network = load_model(config["init_from"], config["trust_code"])
    if any(key_of(override).startswith("vectors") for override in overrides):
        raise ConfigError("vectors can't be changed with init_from: the model brings its own")
    asked = [override for override in overrides if key_of(override).startswith("model")]
    model = carry_over({"model": old.config}, config, asked)["model"]
    if not old.vocabulary.features:  # features would widen the input of the trained encoder
        if config["vocabulary"]["gazetteers"]:
            raise ConfigError("vocabulary.gazetteers needs an init_from model that has features")
        config["vocabulary"]["spelling_features"] = False
    config["model"] = model  # so that config.yaml tells the truth

    weights = old_network.state_dict()
    for name, tensor in replace(old, config=model).build(trust_code=True).state_dict().items():
        if not name.startswith("head.") and (
            name not in weights or weights[name].shape != tensor.shape
        ):
            raise ConfigError(f"{' '.join(asked)} doesn't fit the init_from model's {name}")

    blueprint = _blueprint(config, model, old.vocabulary, train)
    if blueprint.vocabulary.tags.scheme != old.vocabulary.tags.scheme:
        log.warning("the tags are in another scheme than the model's, so its head starts anew")
        weights = {name: tensor for name, tensor in weights.items() if not name.startswith("head.")}
    network = blueprint.build(trust_code=True)
    for name, tensor in network.state_dict().items():
        if name in weights:
            _copy_corner(weights[name], tensor)
    return blueprint, network


def _copy_corner(old: Tensor, grown: Tensor) -> None:
    """New words and tags are numbered after the old ones, whose weights keep their places."""
    grown[tuple(map(slice, old.shape))] = old
