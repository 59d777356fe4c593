"""Tests of training and scoring on raw text whose entities are given as character spans."""

from pathlib import Path

import pytest
from helpers import metrics, refusal, stock_trainer
from taggers import sample_export, tiny_module, train, write_records

import padless

QUICK = "optimizer.lr=0.02", "trainer.max_epochs=3", "data=files"


@pytest.fixture(autouse=True)
def _work_in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def with_misaligned_entities(records):
    """Shorten the first entity of every third text, and add an entity that spans two sentences."""
    for record in records[::3]:
        for span in record["label"][:1]:
            span[1] -= 1
    return [*records, {"text": "We saw Paris. Rome was next.", "label": [[7, 18, "LOC"]]}]


def character_f1(tagger, records):
    """Return the F1 over exact character spans, and the number of gold entities."""
    documents = tagger.tag_documents(record["text"] for record in records)
    found = {
        (n, e.start_char, e.end_char, e.type) for n, d in enumerate(documents) for e in d.entities
    }
    gold = {(n, *span) for n, record in enumerate(records) for span in record["label"]}
    return 2 * len(found & gold) / (len(found) + len(gold)), len(gold)


def test_every_f1_compares_character_offsets_in_the_raw_text():
    test = with_misaligned_entities(sample_export("test"))
    write_records(Path("train.jsonl"), with_misaligned_entities(sample_export("train")))
    write_records(Path("test.jsonl"), test)
    result = train("run", *QUICK, "data.train=train.jsonl", "data.test=test.jsonl")
    assert "never found in raw text" in result.err

    f1, support = character_f1(padless.load("run"), test)
    scores = padless.evaluate("run", "test.jsonl")
    assert 0.1 < f1 == pytest.approx(scores["f1"]) == metrics("run")["test/f1"]
    assert scores["accuracy"] == pytest.approx(metrics("run")["test/accuracy"])
    assert sum(row["support"] for row in scores["per_type"].values()) == support

    page = Path("run/report.html").read_text()
    assert page.count('<tr><td class="text sentence">') == sum(scores["mistakes"].values())
    assert "Paris. Rome <small>LOC</small>" in page and "<mark><u>" in page


@pytest.mark.parametrize("scheme", ["bioes", "iob1", "bare"])
def test_spans_are_converted_to_the_tag_scheme_of_the_model(scheme, caplog):
    test = sample_export("test")
    paths = write_records(Path("a"), sample_export("train")), write_records(Path("b"), test)
    data = padless.TaggingData(paths[0], False, paths[1], scheme=scheme)
    module = tiny_module(data, lr=0.03)
    trainer = stock_trainer(".", max_epochs=2, enable_checkpointing=False, limit_val_batches=0)
    trainer.fit(module, data)
    (tested,) = trainer.test(module, data, verbose=False)
    module.save("model")
    assert module.vocabulary.tags.scheme == scheme and "breaking the" not in caplog.text
    f1, _ = character_f1(padless.load("model"), test)
    assert 0 < f1 == pytest.approx(tested["test/f1"]) == padless.evaluate("model", "b")["f1"]


def test_scoring_a_model_of_plain_tags_on_spans_is_rejected(pos_run):
    write_records(Path("a"), sample_export("val"))
    assert "plain" in refusal("evaluate", f"model={pos_run}", "input=a")


def test_a_model_remembers_how_its_training_text_was_tokenized():
    write_records(Path("a"), sample_export("val"))
    splitting = "data.tokenizer=whitespace", "data.language=de", "data.line_breaks=space"
    train("run", "data=files", "data.train=a", *splitting)
    train("tuned", "data=files", "data.train=a", "init_from=run")
    for model in ("run", "run/checkpoints/last.ckpt", "tuned"):
        (sentence,) = padless.load(model).tag_text("Er, bzw. Sie\nGehen.")
        assert sentence.tokens == ["Er,", "bzw.", "Sie", "Gehen."]
    assert padless.load("run").tag_text("Er, sie", tokenizer="treebank")[0].tokens[1] == ","
    words = sum(len(record["text"].split()) for record in sample_export("val"))
    assert padless.evaluate("run", "a")["tokens"] == words
