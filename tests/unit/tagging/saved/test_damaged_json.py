"""A saved model whose JSON is valid, but has a missing key, a wrong type or a wrong size."""

import copy
import json
import shutil
from dataclasses import replace

import pytest
import torch
from helpers import ROOT
from taggers import sample, tiny_module
from tiny_embeddings import write_subword_model

import padless
from padless.model.encoder import BiLSTM

FIXTURES = ROOT / "tests/fixtures"
MISSING = object()
SENTENCE = {"tokens": ["The", "unheard-of", "\ua66e", "Oslo"] * 8, "case": ["x"] * 32}
# Mutating these keys needn't be an error, but then the model must tag as it did before.
MAY_BE_HARMLESS = {"reading", "sources", "gazetteers", "revision", "word_counts"}
# These hold the settings of a class, in which a missing or odd value may be a valid setting.
CLASS_SETTINGS = {"network", "config", "tokenizer"}


def wrong_values(value):
    """Return replacements for a JSON value: none at all, other types, and other sizes."""
    wrong = [MISSING, None, {"x": 1} if isinstance(value, list) else [[]]]
    wrong.append(7 if isinstance(value, str) else "x")
    if isinstance(value, list) and value:
        wrong += [[], value[:-1], value + value[-1:]]
    if type(value) is int:
        wrong += [-1, 0.5]
    return [other for other in wrong if other != value]


def mutations(content, depth, keys=()):
    """Yield `(keys, mutated content)` for each key of an object and the last item of a list."""
    if depth and content and isinstance(content, dict | list):
        for key in content if isinstance(content, dict) else [len(content) - 1]:
            inner = mutations(content[key], depth - 1, (*keys, key))
            for where, value in [*(((*keys, key), v) for v in wrong_values(content[key])), *inner]:
                mutated = copy.copy(content)
                mutated[key] = value
                if value is MISSING:
                    del mutated[key]
                yield where, mutated


def tags_or_error(path):
    """Return the model's tags, or the message of the `ModelError` that loading it raises."""
    try:
        tagger = padless.load(path)
    except padless.ModelError as error:
        return str(error)
    return tagger.tag([SENTENCE])[0].tags


def assert_each_mutation_is_caught(file, depth):
    """Mutate each key of a model's JSON file, down to `depth`, and load the model each time."""
    original = tags_or_error(file.parent)
    assert isinstance(original, list)
    for keys, mutated in mutations(json.loads(file.read_text()), depth):
        file.write_text(json.dumps(mutated))
        result = tags_or_error(file.parent)
        if isinstance(result, str):
            # These two keys say which other files there are, so the error may name one of those.
            assert file.name in result or keys[0] in ("vectors", "lr"), keys
        elif keys[0] in MAY_BE_HARMLESS:
            assert result == original, keys
        else:
            # Fewer special tokens can't be told from those of another model.
            may_be_valid = keys[0] in CLASS_SETTINGS and len(keys) > 1
            assert may_be_valid or keys[0] in ("before", "after"), keys


@pytest.mark.parametrize(
    ("model", "name", "depth"),
    [
        ("format_1/run/model", "model.json", 3),
        ("format_1/run/model", "vocabulary.json", 2),
        ("format_1/run/model", "vectors-0.json", 1),
        ("format_2/run/model", "vocabulary.json", 4),
        ("format_2/frozen/model", "transformer.json", 1),
    ],
)
def test_each_mutated_key_of_a_file_raises_model_error(model, name, depth, tmp_path):
    if name == "transformer.json":
        pytest.importorskip("transformers")
    folder = shutil.copytree(FIXTURES / model, tmp_path / "model")
    assert_each_mutation_is_caught(folder / name, depth)


@pytest.mark.parametrize(
    ("run", "key"), [("format_2/run", "vocabulary"), ("format_2/frozen", "transformer")]
)
def test_a_mutated_checkpoint_raises_model_error_in_both_loaders(run, key, tmp_path):
    if key == "transformer":
        pytest.importorskip("transformers")
    checkpoint = torch.load(FIXTURES / run / "checkpoints/last.ckpt")
    content = json.loads(checkpoint["padless"][key])
    changes = {
        "vocabulary": [{"characters": None}, {"word_counts": []}, {"scheme": "x"}],
        "transformer": [{"window": 25}, {"mean": None}, {"config": {}}],
    }
    for change in changes[key]:
        checkpoint["padless"][key] = json.dumps(content | change)
        torch.save(checkpoint, tmp_path / "a.ckpt")
        for load in (padless.load, padless.TaggingModule.load_from_checkpoint):
            with pytest.raises(padless.ModelError, match=r"a\.ckpt is damaged"):
                load(tmp_path / "a.ckpt")


@pytest.mark.parametrize("model", ["frozen/model", "tuned"])
def test_a_transformer_that_does_not_fit_its_weights_raises_model_error(model, tmp_path):
    pytest.importorskip("transformers")
    file = shutil.copytree(FIXTURES / "format_2" / model, tmp_path / "model") / "transformer.json"
    saved = json.loads(file.read_text())
    config, tokenizer = saved["config"], saved["tokenizer"]
    subwords = tokenizer["model"]
    for change in [
        {"config": config | {"num_hidden_layers": 1}},
        {"config": config | {"num_attention_heads": 0}},
        {"config": config | {"hidden_act": None}},
        {"tokenizer": tokenizer | {"model": subwords | {"vocab": None}}},
        {"tokenizer": tokenizer | {"model": subwords | {"vocab": {"[UNK]": 1, "a": 10**6}}}},
        {"unknown": 10**6},
        {"window": 2},
        {"window": saved["window"] + 1},
        {"hidden_size": saved["hidden_size"] // 2, "layer_groups": saved["layer_groups"] * 2},
    ]:
        file.write_text(json.dumps(saved | change))
        with pytest.raises(padless.ModelError, match=r"transformer\.json is damaged"):
            padless.load(file.parent)


def test_other_damaged_entries_of_a_checkpoint_get_a_clear_error(tmp_path):
    checkpoint = torch.load(FIXTURES / "format_2/run/checkpoints/last.ckpt")
    hparams = checkpoint["hyper_parameters"]
    for change, error, cause in [
        ({"state_dict": None}, padless.ModelError, "damaged"),
        ({"card": None}, padless.ModelError, "damaged"),
        ({"hyper_parameters": hparams | {"reading": {"header": 1}}}, padless.ModelError, "header"),
        # These are arguments of the constructor, which the caller can replace.
        ({"hyper_parameters": hparams | {"head": {"_target_": [1]}}}, padless.ConfigError, "head"),
        ({"hyper_parameters": hparams | {"metrics": [1]}}, padless.ConfigError, "metrics"),
    ]:
        torch.save(checkpoint | change, tmp_path / "a.ckpt")
        with pytest.raises(error, match=cause):
            padless.TaggingModule.load_from_checkpoint(tmp_path / "a.ckpt")


def test_a_damaged_tokenizer_of_subword_vectors_raises_model_error(tmp_path):
    vectors = {"model": str(write_subword_model(tmp_path / "source"))}
    tiny_module(padless.TaggingData(sample("val"), vectors=vectors)).save(tmp_path / "model")
    file = tmp_path / "model/vectors-0.json"
    saved = json.loads(file.read_text())
    # A tokenizer may be sound with no unknown token, or with subwords that the table lacks.
    unusual = saved["model"] | {"unk_token": "absent", "vocab": {"the": 1, "[unused0]": 10**3}}
    file.write_text(json.dumps(saved | {"model": unusual}))
    assert len(padless.load(file.parent).tag([["the"]])[0].tags) == 1
    for damaged in [[], {}, saved | {"model": None}]:
        file.write_text(json.dumps(damaged))
        with pytest.raises(padless.ModelError, match=r"vectors-0\.json is damaged"):
            padless.load(file.parent)


def test_an_unusual_vocabulary_is_not_called_damaged(tmp_path):
    usual = padless.TaggingData(sample("val")).vocabulary
    vocabulary = replace(usual, characters="the door", words={"the": 1.0, "door": 2.5})
    padless.TaggingModule(vocabulary).save(tmp_path / "model")
    assert len(padless.load(tmp_path / "model").tag([["the", "door"]])[0].tags) == 2


def test_a_dropout_outside_0_to_1_raises_model_error(tmp_path):
    file = shutil.copytree(FIXTURES / "format_1/run/model", tmp_path / "model") / "model.json"
    saved = json.loads(file.read_text())
    file.write_text(json.dumps(saved | {"network": saved["network"] | {"dropout": -1}}))
    with pytest.raises(padless.ModelError, match="dropout must be a number from 0 to 1"):
        padless.load(file.parent)


def test_a_bug_in_a_part_of_the_network_keeps_its_traceback(monkeypatch):
    def broken(self, *args, **kwargs):
        raise RuntimeError("a bug")

    monkeypatch.setattr(BiLSTM, "__init__", broken)
    checkpoint = FIXTURES / "format_2/run/checkpoints/last.ckpt"
    for load in (padless.load, padless.TaggingModule.load_from_checkpoint):
        with pytest.raises(RuntimeError, match="a bug"):
            load(checkpoint)
