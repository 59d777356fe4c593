"""Tests of the model card, the README.md that is saved with a trained model."""

import re

from helpers import metrics, stock_trainer
from taggers import sample_data, tiny_module, train
from three_columns import write_three_columns

import padless


def read_card(folder):
    return (folder / "README.md").read_text()


def run_card_example(folder, monkeypatch, capsys):
    """Run the card's Python example, and return what it prints."""
    (code,) = re.findall(r"```python\n(.*?)```", read_card(folder), re.S)
    assert len(code.splitlines()) <= 5
    monkeypatch.chdir(folder)
    exec(code, {})
    return capsys.readouterr().out


def test_a_runs_card_lists_its_tags_data_and_scores_and_has_a_working_example(
    ner_run, monkeypatch, capsys
):
    text, found = read_card(ner_run / "model"), metrics(ner_run)
    assert "`ner`, 7 tags for entities, in the scheme bio: `O`, `B-LOC`," in text
    assert "train: 360 sentences, 3,869 tokens, from train.tsv" in text and "model-labelled" in text
    assert f"| f1 | {found['val/f1']:.2%} | {found['test/f1']:.2%} |" in text
    assert "Nothing is pretrained" in text
    (sentence,) = padless.load(ner_run).tag_text("Ada Lovelace lived in London.")
    entities = "".join(
        f"{e.text} {e.type} {e.start_char} {e.end_char}\n" for e in sentence.entities
    )
    assert run_card_example(ner_run / "model", monkeypatch, capsys) == entities != ""


def test_the_example_suits_the_model(pos_run, joint_run, character_run, monkeypatch, capsys):
    tags = padless.load(pos_run).tag([["Time", "flies"]])[0].tags
    assert run_card_example(pos_run / "model", monkeypatch, capsys) == f"{tags}\n"
    assert "tag_text('在海边" in read_card(character_run / "model")
    assert "sentence.columns['ner'].entities" in read_card(joint_run / "model")
    run_card_example(joint_run / "model", monkeypatch, capsys)


def test_the_card_names_every_pretrained_source_and_each_columns_scores(
    tiny_bert, tmp_path, monkeypatch, capsys
):
    (tmp_path / "glove.txt").write_text("the 1 0\nwe 0 1\n")
    (tmp_path / "names.txt").write_text("Maria\n")
    settings = [
        *write_three_columns(tmp_path),
        "data.tag_column=[upos,ner]",
        "data.feature_columns=odd",
    ]
    sources = f"vectors.file={tmp_path}/glove.txt", f"vocabulary.gazetteers={tmp_path}/names.txt"
    train(tmp_path / "first", *settings, *sources, f"transformer.model={tiny_bert}")
    train(
        tmp_path / "run",
        *settings,
        f"init_from={tmp_path}/first/model",
        "data.folds=2",
        "data.fold=1",
    )
    text, found = read_card(tmp_path / "run/model"), metrics(tmp_path / "run")
    for part in (
        "model `first`",
        "`tiny bert`, frozen",
        "`glove.txt`",
        "`names.txt`",
        "fold 1 of 2",
    ):
        assert part in text
    assert f"| upos accuracy | {found['val/accuracy']:.2%} | {found['test/accuracy']:.2%} |" in text
    assert "| ner f1 |" in text and str(tmp_path) not in text
    assert "'ner': Tagged(" in run_card_example(tmp_path / "run/model", monkeypatch, capsys)


def test_the_card_gives_only_the_scores_of_the_saved_weights(tmp_path):
    data = sample_data()
    module = tiny_module(data)
    trainer = stock_trainer(tmp_path, max_steps=3, val_check_interval=2)
    trainer.fit(module, data)
    module.save(tmp_path / "model")
    # Validation ran at step 2, so its scores don't describe the weights of step 3.
    assert "val/accuracy" in module.scores["val"]
    assert "None for these weights" in read_card(tmp_path / "model")
    (scores,) = trainer.test(module, data, verbose=False)
    trainer.save_checkpoint(tmp_path / "tested.ckpt")
    padless.TaggingModule.load_from_checkpoint(tmp_path / "tested.ckpt").save(tmp_path / "model")
    assert f"| accuracy | {scores['test/accuracy']:.2%} |" in read_card(tmp_path / "model")
    assert "360 sentences" in read_card(tmp_path / "model")
