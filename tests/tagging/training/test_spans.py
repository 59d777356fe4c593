"""Training and scoring on text with spans, and on tags that are spelled or kept in other ways."""

import json
import re
from pathlib import Path

import pytest
from helpers import metrics, refusal, run, stock_trainer
from taggers import (
    sample,
    sample_export,
    sentences_of,
    tiny_module,
    train,
    write_columns,
    write_records,
)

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


def test_every_score_compares_characters_in_the_raw_text():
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


def test_held_out_sentences_get_no_help_either():
    records = [{"text": f"The anti{n}EU vote.", "label": [[9, 11, "ORG"]]} for n in range(10)]
    data = padless.TaggingData(write_records(Path("a"), records), val_fraction=0.3)
    (batch,) = data.val_dataloader()
    assert batch.lost_entities == 3 and all(len(tokens) == 4 for tokens in batch.sentences())
    assert {len(sentence.tokens) for sentence in data.splits["train"].corpus} == {5}


@pytest.mark.parametrize("scheme", ["bioes", "iob1", "bare"])
def test_spans_take_the_scheme_of_their_model(scheme, caplog):
    test = sample_export("test")
    paths = write_records(Path("a"), sample_export("train")), write_records(Path("b"), test)
    data = padless.TaggingData(paths[0], False, paths[1], scheme=scheme)
    module = tiny_module(data, lr=0.03)
    trainer = stock_trainer(".", max_epochs=2, enable_checkpointing=False, limit_val_batches=0)
    trainer.fit(module, data)
    (tested,) = trainer.test(module, data, verbose=False)
    module.save("model")
    assert module.vocabulary.tags.scheme == scheme and "break the" not in caplog.text
    f1, _ = character_f1(padless.load("model"), test)
    assert 0 < f1 == pytest.approx(tested["test/f1"]) == padless.evaluate("model", "b")["f1"]


def test_a_model_of_plain_tags_is_not_scored_on_spans(pos_run):
    write_records(Path("a"), sample_export("val"))
    assert "plain" in refusal("evaluate", f"model={pos_run}", "input=a")


def test_a_model_remembers_how_its_text_was_split():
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


def test_a_tool_s_tokens_that_are_characters_make_a_model_of_characters(caplog):
    text = "我住在北京。"
    record = {"text": text, "tokens": [{"text": c} for c in text], "spans": [[3, 5, "LOC"]]}
    data = padless.TaggingData(write_records(Path("a"), [record] * 10))
    (batch,) = data.val_dataloader()
    assert batch.sentences() == [list(text)] and "never found" not in caplog.text
    tiny_module(data).save("model")
    assert padless.load("model").tag_text(text)[0].tokens == list(text)


def test_a_model_says_when_it_is_scored_on_another_column(caplog):
    row = "1\tOslo\t_\tPROPN\t_\t_\t0\troot\t_\t{}\n\n"
    Path("a").write_text(row.format("NE=B-LOC"))
    Path("b").write_text(row.format("_"))
    tiny_module(padless.TaggingData("a", False, tag_column="misc.NE")).save("model")
    padless.evaluate("model", "b")
    assert "tag_column=misc.NE doesn't fit it" in caplog.text


def test_a_model_that_named_only_its_tokens_is_scored_on_a_file_without_that_name():
    write_records(Path("a"), [{"said": ["Oslo", "won"], "tags": ["PROPN", "VERB"]}])
    Path("b").write_text("Oslo PROPN\nwon VERB\n")
    tiny_module(padless.TaggingData("a", False, token_column="said")).save("model")
    assert padless.evaluate("model", "b") == padless.evaluate("model", "a")


def test_a_function_as_tokenizer_is_asked_for_again():
    write_records(Path("a"), sample_export("val"))

    def letter_pairs(text):
        return re.findall(r"\S\S?", text)

    data = padless.TaggingData("a", tokenizer=letter_pairs)
    assert max(map(len, data.vocabulary.words)) == 2
    tiny_module(data).save("model")
    with pytest.raises(padless.ConfigError, match="Pass it as tokenizer="):
        padless.load("model").tag_text("Oslo")
    assert padless.load("model").tag_text("Oslo", tokenizer=letter_pairs)[0].tokens == ["Os", "lo"]
    assert padless.evaluate("model", "a", tokenizer=letter_pairs)["unseen_accuracy"] is not None


def test_a_changed_brat_text_is_not_taken_from_the_cache():
    Path("a.ann").write_text("T1\tLOC 0 4\tOslo\n")
    for word in ("won", "lost"):
        Path("a.txt").write_text(f"Oslo {word}")
        assert list(padless.TaggingData("a.ann", False).vocabulary.words) == ["oslo", word]


@pytest.mark.parametrize(
    ("pattern", "outside"), [("{1}-{0}", "O"), ("{1}_{0}", "-"), ("{0}-{1}", "0"), ("lower", "o")]
)
def test_any_spelling_is_the_same_task_and_is_answered_in(pattern, outside):
    def respelled(tag):
        if tag == "O":
            return outside
        return tag.lower() if pattern == "lower" else pattern.format(*tag.split("-"))

    sentences = [
        padless.Sentence(s.tokens, [*map(respelled, s.tags)]) for s in sample("train", "ner")
    ]
    write_columns(Path("a"), sentences)
    result = train("run", *QUICK, "data.train=a", "data.test=a")
    tagged = padless.load("run").tag(sentences)
    assert "scheme bio" in result.out and "break the" not in result.err
    assert {tag for s in tagged for tag in s.tags} <= {tag for s in sentences for tag in s.tags}
    assert {e.type.upper() for s in tagged for e in s.entities} <= {"PER", "LOC", "ORG"}

    usual = {respelled(tag): tag for s in sample("train", "ner") for tag in s.tags}
    write_columns(Path("gold"), sample("train", "ner"))
    write_columns(
        Path("found"), [padless.Sentence(s.tokens, [usual[t] for t in s.tags]) for s in tagged]
    )
    run("evaluate", "gold=gold", "predicted=found", "output=s.json")
    f1 = json.loads(Path("s.json").read_text())["f1"]
    assert 0.3 < f1 == pytest.approx(metrics("run")["test/f1"])


def test_two_files_and_a_pattern_on_the_command_line():
    Path("parts").mkdir()
    for n, sentences in enumerate([sample("val"), sample("test")]):
        Path(f"parts/{n}.in").write_text("".join(" ".join(s.tokens) + "\n" for s in sentences))
        Path(f"parts/{n}.out").write_text("".join(" ".join(s.tags) + "\n" for s in sentences))
    files = "data.train=parts/*.in", "data.train_tags=parts/*.out"
    result = train("run", "data=files", *files, "data.val=parts/0.in", "data.val_tags=parts/0.out")
    total = len(sample("val")) + len(sample("test"))
    assert f"{total} train" in result.out
    for command in (["inspect"], ["evaluate", "model=run"]):
        shown = run(*command, "input=[parts/0.in,parts/1.in]", "tags_file=parts/*.out").out
        assert re.search(rf"sentences +{total}\n", shown)
    assert "test_tags needs" in refusal("train", "data=files", *files, "data.test_tags=parts/0.out")


GOLD_SENTENCES = sentences_of(
    "Ada/B-PER King/I-PER left/O Oslo/B-LOC for/O New/B-LOC York/I-LOC City/I-LOC",
    "Rain/O hit/O Ulm/B-LOC and/O Lima/B-LOC",
)
PREDICTED_TAGS = ["B-PER O O B-ORG O B-LOC O B-ORG", "B-PER O O O B-LOC"]


@pytest.mark.parametrize("by_token", [False, True])
def test_tags_alone_are_scored_and_each_mistake_counts_once(by_token):
    write_columns(Path("gold"), GOLD_SENTENCES)
    content = "\n".join(PREDICTED_TAGS)
    Path("found").write_text(
        content.replace("\n", "\n\n").replace(" ", "\n") if by_token else content
    )
    result = run("evaluate", "gold=gold", "predicted=found", "output=s.json")
    mistakes = json.loads(Path("s.json").read_text())["mistakes"]
    assert mistakes == {"missed": 1, "spurious": 1, "wrong_type": 1, "wrong_edges": 2}
    assert re.search(r"wrong edges +2", result.out) and result.err == ""
    Path("found").write_text(content.replace(" B-ORG\n", "\n").replace("ORG", "PER"))
    assert "found, line 1" in refusal("evaluate", "gold=gold", "predicted=found")


def test_two_exports_are_compared_in_characters():
    text = "The proEU vote. Rome won."
    write_records(Path("gold"), [{"text": text, "label": [[7, 9, "ORG"], [10, 20, "X"]]}] * 2)
    found = [
        {"text": text, "label": label}
        for label in ([[7, 9, "ORG"], [10, 20, "X"]], [[6, 9, "ORG"]])
    ]
    write_records(Path("found"), found)
    run("evaluate", "gold=gold", "predicted=found", "output=s.json")
    scores = json.loads(Path("s.json").read_text())
    assert (scores["precision"], scores["recall"]) == (2 / 3, 2 / 4)
    assert scores["mistakes"] == {"missed": 1, "spurious": 0, "wrong_type": 0, "wrong_edges": 1}
    for records, cause in [(found[:1], "it has 1 texts"), ([found[0], {"text": "No"}], "line 2")]:
        write_records(Path("found"), records)
        assert cause in refusal("evaluate", "gold=gold", "predicted=found")


def test_gold_spans_that_a_system_copied_are_not_taken_for_its_own():
    gold = {"note": "Oslo won", "by": "Kim", "label": [[0, 4, "LOC"]]}
    write_records(Path("gold"), [gold])
    write_records(Path("found"), [gold | {"entities": []}])
    command = "evaluate", "gold=gold", "predicted=found", "token_column=note"
    assert "predicted_tag_column=" in refusal(*command)
    assert re.search(r"f1 +0.00%", run(*command, "predicted_tag_column=entities").out)


def test_files_that_spell_their_tags_differently_have_the_same_entities():
    Path("gold").write_text("Ada B-PER\nKing I-PER\nleft O\n")
    Path("found").write_text("Ada PER_B\nKing PER_I\nleft 0\n")
    result = run("evaluate", "gold=gold", "predicted=found")
    assert re.search(r"f1 +100.00%", result.out) and "spelling" in result.err
