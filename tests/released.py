"""What a release promises, measured through its commands and public names alone.

`tests/compatibility/format_1.*` and `format_2.*` hold these measurements of commits 257ee20 and
770c91b, and never change. To pin a later release, store a stopped run of it as `FIXTURE/run`, and
run this file on its code: `PYTHONPATH=RELEASE/src python tests/released.py STEM FIXTURE`.
"""

import csv
import inspect
import json
import os
import re
import shutil
import sys
import tempfile
from contextlib import redirect_stdout
from importlib import import_module
from io import StringIO
from operator import attrgetter
from pathlib import Path

import torch
import yaml
from safetensors.torch import load_file, save_file

import padless
from padless.cli import main

FORMAT_1 = Path(__file__).resolve().parent / "fixtures/format_1"
FORMAT_2 = FORMAT_1.with_name("format_2")
CONF = Path(padless.__file__).parents[2] / "conf"
STRATEGIES = ("pad", "mask", "pack")
CURVE = [
    "trainer.accelerator=cpu",
    "trainer.max_steps=20",
    "trainer.log_every_n_steps=1",
    "batching=random",
    "optimizer.lr=0.02",
    "model.encoder.hidden_size=16",
    "model.embedder.word_size=12",
]


def command(*arguments):
    with redirect_stdout(StringIO()) as output:
        assert main(list(arguments)) == 0
    return output.getvalue()


def curve(strategy, folder, *overrides):
    """Twenty seeded steps, and the names under which a run records itself."""
    command("train", *CURVE, f"strategy={strategy}", *overrides, f"hydra.run.dir={folder}")
    with Path(folder, "logs/version_0/metrics.csv").open() as file:
        rows = list(csv.DictReader(file))
    return {
        "loss": [float(row["train/loss"]) for row in rows if row["train/loss"]],
        "lr": [float(row["train/lr"]) for row in rows if row["train/lr"]],
        "columns": sorted(rows[0]),
        "metrics": sorted(json.loads(Path(folder, "metrics.json").read_text())),
    }


def resumed_weights():
    """Finish the copy of a stored run that is in the working folder."""
    command("train", "resume=run")
    last = torch.load("run/checkpoints/last.ckpt", weights_only=True)["state_dict"]
    best = load_file("run/model/weights.safetensors")
    return {**last, **{f"best.{name}": weight for name, weight in best.items()}}


def options():
    files = sorted(path.relative_to(CONF) for path in CONF.glob("*/**/*.yaml"))
    return [f"{path.parent}={path.stem}" for path in files]


def config_keys(option):
    def keys(node, prefix):
        for key, value in node.items():
            yield from keys(value, f"{prefix}{key}.") if type(value) is dict else [prefix + key]

    return set(keys(yaml.safe_load(command("train", option, "--cfg", "job")), ""))


def located(name):
    module, _, attribute = name.rpartition(".")
    return getattr(import_module(module), attribute)


def parameters(function):
    """Each one's name, kind and default. Exceptions that take any arguments have no signature."""
    if isinstance(function, type) and function.__init__ is Exception.__init__:
        return []
    return [
        f"{p.name} {p.kind.name}" + ("" if p.default is p.empty else f" = {p.default!r}")
        for p in inspect.signature(function).parameters.values()
    ]


def assert_takes_the_same_calls(now, then):
    """Parameters may be added, if they have defaults and move no positional one.

    A required parameter may gain a default too, since every earlier call passes a value for it.
    """
    required = {parameter for parameter in then if " = " not in parameter}
    now = [
        bare if (bare := parameter.split(" = ")[0]) in required else parameter for parameter in now
    ]
    positional = [parameter for parameter in then if "POSITIONAL" in parameter]
    assert now[: len(positional)] == positional
    assert set(then) <= set(now)
    assert all(" = " in added or "VAR_" in added for added in set(now) - set(then))


def public_names():
    layers = {f"nn.{name}": getattr(padless.nn, name) for name in padless.nn.__all__}
    return {name: getattr(padless, name) for name in padless.__all__} | layers


def public_signatures():
    """The signature of each public name, and of each public method that padless gives it."""
    found = {}
    for name, thing in public_names().items():
        found[name] = parameters(thing)
        for method, function in inspect.getmembers(thing, callable):
            is_ours = str(getattr(function, "__module__", "")).startswith("padless.")
            if is_ours and not method.startswith("_") and not isinstance(function, type):
                found[f"{name}.{method}"] = parameters(function)
    return found


def signature_of(name):
    """That of a pinned name, also if a base class of Lightning's provides the method by now."""
    return parameters(attrgetter(name)(padless))


def instances():
    """An object of each public class, as a user gets it."""
    path = FORMAT_2 / "data.tsv"
    data = padless.TaggingData(path, False, tag_column="ner")
    module = padless.TaggingModule.for_data(data)
    batch = next(iter(data.train_dataloader()))
    tagger = padless.Tagger(module.blueprint, module.network)
    objects = [
        *(data, data.vocabulary, module, batch, batch.plan.packing, tagger),
        *(tagger.tag([["Ada"]])[0], padless.Entity("PER", 0, 1, "Ada", 1.0)),
        *(next(padless.read(path, tag_column="ner")), padless.Run(path.parent, {})),
        *(padless.BucketSampler([1]), padless.DataError(path, 1, "a cause"), module.network.head),
    ]
    found = {type(each).__name__: each for each in objects}
    return found | {
        "Plan": batch.plan,
        "Recurrent": module.network.encoder,
        "nn.CRF": padless.nn.CRF(2),
        "nn.CharCNN": padless.nn.CharCNN(2),
        "nn.LSTM": padless.nn.LSTM(2, 2),
        "Batch.words": batch.words,
        "Vocabulary.tags": data.vocabulary.tags,
    }


def documented_members():
    """The attributes and methods of those objects that the docs or the examples name."""
    root = CONF.parent
    pages = [root / "README.md", *root.glob("docs/*.md"), *root.glob("examples/*.py")]
    text = "".join(page.read_text() for page in pages)
    named = set(re.findall(r"[`.](\w+)", text))
    inherited = {*dir(torch.nn.Module()), *dir(Exception)}
    members = {name: {*dir(each)} & named - inherited for name, each in instances().items()}
    return {name: " ".join(sorted(found)) for name, found in members.items()}


def record(stem, fixture):
    text = "".join(path.read_text() for path in sorted(CONF.glob("*/**/*.yaml")))
    targets = sorted(set(re.findall(r"_target_: (padless\S+)", text)))
    common = config_keys("strategy=pack")
    keys = {option: config_keys(option) for option in options()}
    common = set.intersection(common, *keys.values())
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(shutil.copytree(fixture, f"{scratch}/copy"))
        save_file(resumed_weights(), f"{stem}.safetensors")
        released = {
            "targets": {name: parameters(located(name)) for name in targets},
            "signatures": public_signatures(),
            "members": documented_members(),
            "common_keys": " ".join(sorted(common)),
            "option_keys": {option: " ".join(sorted(keys[option] - common)) for option in keys},
            "curves": {strategy: curve(strategy, strategy) for strategy in STRATEGIES},
        }
    Path(f"{stem}.json").write_text(json.dumps(released, indent=1) + "\n")


if __name__ == "__main__":
    torch.set_num_threads(1)
    record(*(Path(argument).absolute() for argument in sys.argv[1:]))
