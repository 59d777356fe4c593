"""Loading, tagging and scoring without PyTorch, and noticing when that would be wrong."""

import copy
import json
import pickle
import shutil
import sys
from pathlib import Path

import pytest
import torch
from helpers import ROOT, finish, run, start
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from taggers import assert_alike, sample, sample_data, tiny_module
from tiny_embeddings import write_subword_model
from untrained_taggers import TEXT, is_compiled, with_torch_predictor

import padless
from padless.model.embedder import Embedder
from padless.model.heads import Softmax
from padless.nn.kernels import library
from padless.tagging.corpus.download import SAMPLE
from padless.tagging.saved.load import read_model
from padless.tagging.serving import built_in_network, check_network, select_predictor
from padless.tagging.serving.select_predictor import network_classes_are_imported

pytestmark = pytest.mark.skipif(not library.instruction_set, reason="the kernels aren't built")

USE_EVERYTHING = """
import json, pickle, sys, padless
from padless.cli import main

sample, *models = sys.argv[1:]
for model in models:
    tagger = pickle.loads(pickle.dumps(padless.load(model)))
    list(tagger.tag_documents(["We left."])), list(tagger.stream_text(["We left."]))
    print(json.dumps(tagger.tag_text("Maria lives in Paris.")[0].scores))
    column = str(tagger.blueprint.reading["tag_column"]).replace("'", "").replace(" ", "")
    arguments = [f"model={model}", f"input={sample}", f"tag_column={column}", "output=out.json"]
    sys.stdout, shown = sys.stderr, sys.stdout
    assert main(["predict", *arguments]) == main(["evaluate", *arguments]) == 0
    sys.stdout = shown
assert not {"torch", "lightning", "hydra", "nltk", "pydantic"} & {*sys.modules}

tagger.network.head.linear.bias.detach()[1] += 1e3
assert tagger.tag([["a"]])[0].tags == [tagger.blueprint.vocabulary.tags.names[1]]
"""


@pytest.fixture(scope="module")
def pretrained_model(tmp_path_factory):
    """An untrained model with both kinds of static vectors, and a gazetteer."""
    folder = tmp_path_factory.mktemp("pretrained")
    (folder / "vectors.txt").write_text("paris 1 0\nlives 0 1\n")
    (folder / "names.txt").write_text("Maria\nParis\n")
    vectors = {"file": f"{folder}/vectors.txt", "model": str(write_subword_model(folder / "hub"))}
    data = sample_data(vectors=vectors, gazetteers=[folder / "names.txt"])
    tiny_module(data).save(folder / "model")
    return folder / "model"


def has_network(tagger):
    return "network" in vars(tagger)


@pytest.mark.slow
def test_tagging_and_scoring_import_no_pytorch(ner_run, joint_run, pretrained_model, tmp_path):
    models = ner_run, joint_run, pretrained_model
    program = ["-c", USE_EVERYTHING]
    result = finish(start(SAMPLE / "val.tsv", *models, cwd=tmp_path, program=program))
    assert result.code == 0, result.err
    for model, line in zip(models, result.out.splitlines(), strict=True):
        (expected,) = with_torch_predictor(padless.load(model)).tag_text("Maria lives in Paris.")
        assert json.loads(line) == pytest.approx(expected.scores, abs=1e-5)


def test_the_network_is_built_on_first_use_even_if_the_files_are_gone(pretrained_model, tmp_path):
    tagger = padless.load(shutil.copytree(pretrained_model, tmp_path / "model"))
    shutil.rmtree(tmp_path / "model")
    before = tagger.tag(TEXT)
    for twin in (tagger, pickle.loads(pickle.dumps(tagger)), copy.deepcopy(tagger)):
        assert twin.tag(TEXT) == before and is_compiled(twin) and not has_network(twin)
    assert tagger.network is tagger.network and not tagger.network.training
    assert tagger.tag(TEXT) == before
    assert_alike(before, with_torch_predictor(tagger).tag(TEXT))
    with torch.no_grad():
        tagger.network.head.linear.bias[2] += 1e3
    assert {tag for sentence in tagger.tag(TEXT) for tag in sentence.tags} == {
        tagger.blueprint.vocabulary.tags.names[2]
    }


def test_a_network_that_is_assigned_replaces_the_saved_one(pos_run):
    tagger, other = padless.load(pos_run), tiny_module(sample_data()).eval()
    tagger.network = other.network
    assert tagger.tag(TEXT) == padless.Tagger(tagger.blueprint, other.network).tag(TEXT)


def edit(monkeypatch, kind=Embedder, method="forward", change=torch.tanh):
    """Change a built-in class, and the checksum of the code, as editing its file would."""
    original = getattr(kind, method)
    monkeypatch.setattr(kind, method, lambda *arguments: change(original(*arguments)))
    monkeypatch.setattr(built_in_network, "NETWORK_FILES", built_in_network.NETWORK_FILES[1:])
    built_in_network.code_checksum.cache_clear()
    monkeypatch.setattr(check_network, "IMPORTED_CODE", built_in_network.code_checksum())


@pytest.fixture(autouse=True)
def _checksum_of_the_real_files():
    yield
    built_in_network.code_checksum.cache_clear()


@pytest.mark.parametrize("change", [(), (Softmax, "decode", torch.zeros_like)])
@pytest.mark.parametrize("when", ["before saving", "after saving", "after saving with no outputs"])
def test_an_edit_to_the_network_is_noticed(when, change, tmp_path, monkeypatch, caplog):
    module = tiny_module(sample_data())
    unedited = padless.Tagger(module.blueprint, module.network).tag(TEXT)
    module.save(tmp_path)
    edit(monkeypatch, *change)
    if when == "before saving":
        module.save(tmp_path)
    elif when.endswith("no outputs"):  # as in a model from an earlier release
        save_file(module.network.state_dict(), tmp_path / "weights.safetensors")
    tagger = padless.load(tmp_path)
    assert not is_compiled(tagger)
    assert unedited != tagger.tag(TEXT) == with_torch_predictor(tagger).tag(TEXT)
    assert ("than when it was saved" in caplog.text) == (when == "after saving")


def test_after_a_harmless_edit_only_older_models_build_their_network(tmp_path, monkeypatch):
    module = tiny_module(sample_data())
    module.save(tmp_path / "older")
    edit(monkeypatch, change=lambda vectors: vectors)
    module.save(tmp_path / "newer")
    older, newer = padless.load(tmp_path / "older"), padless.load(tmp_path / "newer")
    assert is_compiled(older) and has_network(older)
    assert is_compiled(newer) and not has_network(newer)


def test_an_edit_during_a_run_is_not_taken_for_the_code_that_ran(tmp_path, monkeypatch):
    module, imported_code = tiny_module(sample_data()), built_in_network.code_checksum()
    with monkeypatch.context() as editor:  # The files change, but not the imported classes.
        editor.setattr(built_in_network, "NETWORK_FILES", built_in_network.NETWORK_FILES[1:])
        built_in_network.code_checksum.cache_clear()
        module.save(tmp_path)
    assert read_model(tmp_path).outputs.code_checksum == imported_code


def test_the_checksum_covers_what_only_the_pytorch_predictor_runs(joint_run):
    def files_run_by(tagger):
        files = set()
        sys.setprofile(lambda frame, *_: files.add(Path(frame.f_code.co_filename)))
        try:
            tagger.tag(TEXT)
        finally:
            sys.setprofile(None)
        return {file for file in files if file.is_relative_to(package)}

    package = built_in_network.PACKAGE
    covered = {path for name in built_in_network.NETWORK_FILES for path in package.glob(name)}
    shared = files_run_by(padless.load(joint_run))
    uncovered = files_run_by(with_torch_predictor(padless.load(joint_run))) - shared - covered
    # The kernels compute what `nn/` defines, and these three compute nothing of this network.
    harmless = {"corpus.py", "token_inputs.py", "change_detector.py"}
    assert {file.name for file in uncovered if file.parent.name != "kernels"} == harmless


def test_a_lower_matmul_precision_does_not_change_the_saved_outputs(tmp_path):
    module = tiny_module(sample_data(), encoder={"_target_": "padless.model.encoder.BiLSTM"})
    module.save(tmp_path / "usual")
    torch.set_float32_matmul_precision("medium")
    try:
        module.save(tmp_path / "lower")
    finally:
        torch.set_float32_matmul_precision("highest")
    assert read_model(tmp_path / "lower").outputs == read_model(tmp_path / "usual").outputs


def test_a_class_that_the_program_has_patched_is_noticed(pos_run, monkeypatch):
    monkeypatch.setattr(
        select_predictor, "network_classes_are_imported", network_classes_are_imported
    )
    monkeypatch.setattr(Softmax, "decode", lambda _, logits, __: logits.argmin(1))
    assert padless.load(pos_run).tag([["the"]])[0].tags != ["DET"]


@pytest.mark.slow
def test_an_edit_to_a_source_file_is_noticed(pos_run, tmp_path):
    heads = shutil.copytree(ROOT / "src", tmp_path / "src") / "padless/model/heads.py"
    heads.write_text(heads.read_text() + "Softmax.decode = lambda _, logits, __: logits.argmin(1)")
    program = ["-c", f"import padless; print(padless.load({str(pos_run)!r}))"]
    result = finish(start(cwd=tmp_path, program=program, env={"PYTHONPATH": "src"}))
    assert "PyTorch predictor" in result.out and "than when it was saved" in result.err


def test_a_model_from_an_edited_fork_is_not_served_as_the_built_in_network(tmp_path, monkeypatch):
    with monkeypatch.context() as fork:
        edit(fork)
        tiny_module(sample_data()).save(tmp_path)
    built_in_network.code_checksum.cache_clear()
    monkeypatch.setattr(built_in_network, "UNEDITED_CODE", built_in_network.code_checksum())
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(padless.ModelError, match=r"needs PyTorch, as .* sample sentences"):
        padless.load(tmp_path)


def test_what_needs_pytorch_says_so_where_that_is_missing(pos_run, tmp_path, monkeypatch):
    tiny_module(
        sample_data(), encoder={"_target_": "padless.model.encoder.BiGRU", "hidden_size": 2}
    ).save(tmp_path / "gru")
    tiny_module(sample_data()).bfloat16().save(tmp_path / "bf16")
    assert is_compiled(padless.load(tmp_path / "bf16"))
    monkeypatch.setitem(sys.modules, "torch", None)
    for load, reason in [
        (lambda: padless.load(tmp_path / "gru"), "BiGRU has no compiled version"),
        (lambda: padless.load(tmp_path / "bf16"), "BF16"),
        (lambda: padless.load(pos_run / "checkpoints/last.ckpt"), "checkpoint"),
        (lambda: padless.load(pos_run, device="cuda"), "device=cuda"),
        (lambda: padless.load(pos_run).network, "tagger.network"),
    ]:
        with pytest.raises(padless.ModelError, match=f"needs PyTorch, as .*{reason}.*full install"):
            load()
    assert padless.evaluate(pos_run, sample("test"))["accuracy"] > 0.6


@pytest.mark.parametrize(
    "change", [{"sentences": [[]]}, {"sentences": [["a", 1]]}, {"results": [["x"]]}, {"other": 1}]
)
def test_damaged_reference_outputs_are_reported(change, pos_run, tmp_path):
    path = shutil.copytree(pos_run / "model", tmp_path / "model") / "weights.safetensors"
    with safe_open(path, "pt") as file:
        outputs = json.loads(file.metadata()["reference_outputs"])
    save_file(
        load_file(pos_run / "model" / path.name),
        path,
        {"reference_outputs": json.dumps(outputs | change)},
    )
    result = run("evaluate", f"model={path.parent}", f"input={SAMPLE}/val.tsv")
    assert result.code == 1 and "weights.safetensors is damaged" in result.err
