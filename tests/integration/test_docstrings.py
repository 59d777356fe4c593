"""Each public class and function explains its arguments, and has an example that runs."""

import doctest
import inspect
import re

import pytest
from hydra.utils import get_object

import padless

EXPORTED = {name: getattr(padless, name) for name in padless.__all__}
EXPORTED |= {f"nn.{name}": getattr(padless.nn, name) for name in padless.nn.__all__}
# The `_target_`s that padless ships in conf/. Those that a fork adds need no example.
TARGETS = ["data.sampler.RandomSampler"]
TARGETS += ["model.embedder.Embedder", "model.inputs.TokenInputs", "model.heads.CRF"]  # tagger
TARGETS += ["model.encoder.BiLSTM", "model.encoder.BiGRU"]  # tagger
TARGETS += ["model.cnn_encoder.DilatedCNN", "model.attention_encoder.SelfAttention"]  # tagger
TARGETS += [f"training.schedules.{name}" for name in ("constant", "linear", "cosine")]  # tagger
PUBLIC = EXPORTED | {name: get_object(f"padless.{name}") for name in TARGETS}


def public_methods(cls):
    """Return the methods that padless gives the class, except overrides of another library's."""
    foreign_bases = [base for base in cls.__mro__ if not base.__module__.startswith("padless")]
    return {
        name: method
        for name, method in inspect.getmembers(cls, inspect.isroutine)
        if not name.startswith("_")
        and str(getattr(method, "__module__", "")).startswith("padless")
        and (name == "forward" or not any(hasattr(base, name) for base in foreign_bases))
    }


METHODS = {
    f"{name}.{method_name}": method
    for name, cls in PUBLIC.items()
    if inspect.isclass(cls)
    for method_name, method in public_methods(cls).items()
}
EVERYTHING = PUBLIC | METHODS
WITH_EXAMPLES = [name for name in EVERYTHING if ">>>" in (inspect.getdoc(EVERYTHING[name]) or "")]
if "TaggingModule" not in EXPORTED:  # These two examples train the tagger, which a fork may delete.
    WITH_EXAMPLES = [name for name in WITH_EXAMPLES if name not in ("train", "Run")]


def argument_names(function):
    if inspect.isclass(function) and function.__init__ is Exception.__init__:
        return []
    return [name for name in inspect.signature(function).parameters if name != "self"]


@pytest.mark.parametrize("name", EVERYTHING)
def test_the_docstring_explains_each_argument(name):
    docstring = inspect.getdoc(EVERYTHING[name])
    assert docstring
    explained = re.findall(r"^ +\**(\w+):", docstring.partition("Args:")[2], re.M)
    assert set(argument_names(EVERYTHING[name])) <= set(explained)


@pytest.mark.parametrize("name", PUBLIC)
def test_each_class_and_function_has_its_own_example(name):
    assert ">>>" in PUBLIC[name].__doc__


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_example_prints_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(EVERYTHING[name]), {}, name, "", 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    failed, attempted = runner.run(example)
    assert attempted and not failed
