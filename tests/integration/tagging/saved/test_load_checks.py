"""What `padless.load` does with damaged, untrusted or newer model files."""

import json
import shutil

import pytest
import torch
from helpers import checkpoint
from safetensors.torch import load_file, save_file

import padless


def test_loading_does_not_change_the_global_random_state(pos_run):
    before = torch.get_rng_state()
    padless.load(pos_run)
    assert torch.get_rng_state().equal(before)


def copy_with_model_json(run, folder, edit):
    shutil.copytree(run / "model", folder)
    description = json.loads((folder / "model.json").read_text())
    edit(description)
    (folder / "model.json").write_text(json.dumps(description))
    return folder


@pytest.mark.parametrize(
    "target",
    [
        "os.system",
        "outside.Head",
        "padless.model.heads.Tensor",
        "padless.model.build.import_module",
        "padless.model.heads.nn.Linear",
    ],
)
def test_a_target_outside_the_model_classes_of_the_package_is_rejected(
    target, pos_run, tmp_path, monkeypatch
):
    (tmp_path / "outside.py").write_text("raise SystemExit('this was imported')")
    monkeypatch.syspath_prepend(tmp_path)
    folder = copy_with_model_json(
        pos_run, tmp_path / "m", lambda d: d["network"]["head"].update(_target_=target)
    )
    with pytest.raises(padless.ModelError, match=r"model\.head"):
        padless.load(folder)


def test_trust_code_allows_a_target_from_another_module(pos_run, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(
        "from padless.model.heads import Softmax\nclass Head(Softmax): ..."
    )
    monkeypatch.syspath_prepend(tmp_path)
    folder = copy_with_model_json(
        pos_run, tmp_path / "m", lambda d: d["network"]["head"].update(_target_="mine.Head")
    )
    with pytest.raises(padless.ModelError, match="trust_code"):
        padless.load(folder)
    assert padless.load(folder, trust_code=True).tag([["the"]])[0].tags == ["DET"]


@pytest.mark.parametrize("damage", [None, b"", b"{}", b"[1]", "half"])
@pytest.mark.parametrize("name", ["model.json", "vocabulary.json", "weights.safetensors"])
def test_the_error_for_a_damaged_model_names_the_file(name, damage, pos_run, tmp_path):
    path = shutil.copytree(pos_run / "model", tmp_path / "m") / name
    content = path.read_bytes()
    path.unlink()
    if damage is not None:
        path.write_bytes(content[: len(content) // 2] if damage == "half" else damage)
    with pytest.raises(padless.ModelError, match=name):
        padless.load(tmp_path / "m")


@pytest.mark.parametrize("byte", [b"\xff", b"\x7f", b"\0"])
def test_overwritten_bytes_in_the_weights_are_detected(byte, pos_run, tmp_path):
    path = shutil.copytree(pos_run / "model", tmp_path / "m") / "weights.safetensors"
    path.write_bytes(path.read_bytes()[:-64] + byte * 64)
    with pytest.raises(padless.ModelError, match=r"weights\.safetensors is damaged"):
        padless.load(path.parent)


def test_overwritten_bytes_in_a_checkpoint_are_detected(pos_run, tmp_path):
    content = (pos_run / "checkpoints/last.ckpt").read_bytes()
    weights = checkpoint(pos_run)["state_dict"]["network.head.linear.weight"].numpy().tobytes()
    (tmp_path / "a.ckpt").write_bytes(content.replace(weights, bytes(len(weights))))
    with pytest.raises(padless.ModelError, match=r"a\.ckpt is damaged"):
        padless.load(tmp_path / "a.ckpt")


def test_a_nan_weight_in_a_checkpoint_is_detected(pos_run, tmp_path):
    content = checkpoint(pos_run)
    content["state_dict"]["network.head.linear.bias"][0] = torch.nan
    torch.save(content, tmp_path / "a.ckpt")
    for open_it in (padless.load, padless.TaggingModule.load_from_checkpoint):
        with pytest.raises(padless.ModelError, match=r"a\.ckpt is damaged: \S+ holds NaN"):
            open_it(tmp_path / "a.ckpt")


@pytest.mark.parametrize("fixture", ["pos_run", "ner_run"])
def test_weights_that_overflow_give_an_error_and_never_nan(fixture, request, tmp_path):
    folder = shutil.copytree(request.getfixturevalue(fixture) / "model", tmp_path / "m")
    weights = load_file(folder / "weights.safetensors")
    save_file({name: w * 0 + 3e38 for name, w in weights.items()}, tmp_path / "huge")
    (tmp_path / "huge").replace(folder / "weights.safetensors")
    with pytest.raises(padless.ModelError, match="NaN"):
        padless.load(folder).tag([["the", "door"]])


def test_a_newer_format_asks_for_an_upgrade(pos_run, tmp_path):
    with pytest.raises(padless.ModelError, match=r"format 3.*Upgrade"):
        padless.load(copy_with_model_json(pos_run, tmp_path / "m", lambda d: d.update(format=3)))
