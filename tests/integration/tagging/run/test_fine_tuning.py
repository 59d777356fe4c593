"""Tests of `init_from`, which starts a new run from the weights of a saved model."""

import pytest
from helpers import refusal, run
from omegaconf import OmegaConf
from taggers import best_weights, sentences_of, train, write_columns

import padless


def test_fine_tuning_keeps_the_weights_and_adds_words_and_tags(ner_run, tmp_path):
    data = write_columns(tmp_path / "a", sentences_of(*["Zorblax/B-DRUG heals/O"] * 4))
    arguments = "data=files", f"data.train={data}", f"init_from={ner_run}", "optimizer.lr=0"
    result = run("train", *arguments, "trainer.max_epochs=1", f"hydra.run.dir={tmp_path}/run")
    assert result.code == 0

    old, new = (padless.load(folder).blueprint.vocabulary for folder in (ner_run, tmp_path / "run"))
    assert new.tags.names == (*old.tags.names, "B-DRUG")
    assert list(new.words) == [*old.words, "zorblax", "heals"]
    grown = best_weights(tmp_path / "run")
    for name, tensor in best_weights(ner_run).items():
        old_part = tuple(slice(size) for size in tensor.shape)
        assert grown[name][old_part].equal(tensor)
    assert run("train", f"resume={tmp_path}/run", "trainer.max_epochs=2").code == 0

    wider = "model.encoder.hidden_size=32", f"hydra.run.dir={tmp_path}/wider"
    assert "doesn't fit" in refusal("train", *arguments, *wider)


def test_fine_tuning_for_another_task_starts_a_new_head(pos_run, tmp_path):
    result = train(tmp_path, f"init_from={pos_run}", "data.tag_column=ner", "model/head=crf")
    assert "head starts anew" in result.err
    assert len(padless.load(tmp_path).blueprint.vocabulary.tags) == 7


def test_removing_an_encoder_layer_gives_a_notice_and_resets_the_head(tmp_path):
    train(tmp_path / "old", "model.encoder.num_layers=2", "trainer.max_steps=1")
    fewer = f"init_from={tmp_path}/old", "model.encoder.num_layers=1", "optimizer.lr=0"
    notices = train(tmp_path / "new", *fewer, "trainer.max_steps=1").err
    assert "leave out 8 of the model's tensors" in notices and "head starts anew" in notices
    old, new = (best_weights(tmp_path / name) for name in ("old", "new"))
    changed = {name for name in new if not new[name].equal(old[name])}
    assert changed == {"head.linear.weight", "head.linear.bias"}


@pytest.fixture
def fine_tune_command(tmp_path, monkeypatch):
    """Train a run in `old/`, and return a function that builds a command to fine-tune that run.

    The function's argument is the content of the experiment file that the command uses.
    """
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.vec").write_text("the 1 0\ndoor 0 1\n")
    (tmp_path / "b.vec").write_text("the 1 1\ndoor 0 1\n")
    (tmp_path / "c.vec").write_text("a 1 0\ngate 0 1\n")
    (tmp_path / "my conf/experiment").mkdir(parents=True)
    (tmp_path / "my conf/experiment/base.yaml").write_text(
        "# @package _global_\nmodel: {embedder: {word_dropout: 3}}"
    )
    train("old", "vectors.file=a.vec", "model.dropout=0.1", "trainer.max_steps=1")

    def command(content):
        (tmp_path / "my conf/experiment/x.yaml").write_text(f"# @package _global_\n{content}")
        settings = "experiment=x", "init_from=old", "trainer.max_steps=1", "hydra.run.dir=new"
        return "train", "--config-dir", "my conf", "trainer.accelerator=cpu", *settings

    return command


@pytest.mark.parametrize(
    ("content", "changes"),
    [
        ("seed: 1", {}),
        ("vectors: {file: a.vec}", {}),
        # These are the keys that remain if the command line removes an experiment's vector file.
        ("vectors: {max_words: 5}", {}),
        # 0.33 is the default dropout, but the old model was trained with 0.1.
        ("model: {dropout: 0.33}", {"dropout": 0.33}),
        ("defaults: [base]", {"embedder": {"word_dropout": 3}}),
        (
            "defaults: [{override /model/head: crf}]",
            {"head": {"_target_": "padless.model.heads.CRF"}},
        ),
    ],
)
def test_an_experiments_settings_apply_and_the_rest_come_from_the_saved_model(
    content, changes, fine_tune_command
):
    result = run(*fine_tune_command(content), "model.encoder.dropout=0.2")
    assert result.code == 0, result.err
    from_command_line = {"encoder": {"dropout": 0.2}}
    expected = OmegaConf.merge(padless.load("old").blueprint.config, changes, from_command_line)
    assert padless.load("new").blueprint.config == expected
    assert OmegaConf.load("new/config.yaml").model == {
        "_target_": "padless.TaggingModule",
        **expected,
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("model: {encoder: {hidden_size: 200}}", "model.encoder.hidden_size=200 doesn't fit"),
        ("defaults: [{override /model/encoder: gru}]", "BiGRU"),
        ("vectors: {file: b.vec}", "vectors can't be changed"),
        ("vectors: {file: c.vec}", "vectors can't be changed"),
        ("vectors: {file: [a.vec, b.vec]}", "vectors can't be changed"),
    ],
)
def test_an_experiments_settings_that_do_not_fit_the_saved_model_are_rejected(
    content, cause, fine_tune_command
):
    assert cause in refusal(*fine_tune_command(content))


def test_a_runs_saved_config_can_be_the_whole_config_for_fine_tuning(fine_tune_command):
    settings = (
        "--config-dir",
        "old",
        "--config-name",
        "config",
        "init_from=old",
        "model.dropout=0.2",
    )
    assert run("train", *settings, "hydra.run.dir=new").code == 0
    assert padless.load("new").network.dropout == 0.2


def test_an_experiments_settings_also_apply_in_a_sweep_and_from_python(fine_tune_command, tmp_path):
    *command, _ = fine_tune_command("model: {dropout: 0.25}")
    assert run(*command, "-m", "seed=0,1", "hydra.sweep.dir=sweep").code == 0
    searched = f"hydra.searchpath=['file://{tmp_path}/my conf']"
    padless.train(overrides=[*command[3:], searched], folder="called")
    for folder in ("sweep/0", "sweep/1", "called"):
        assert padless.load(folder).network.dropout == 0.25
