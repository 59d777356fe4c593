import json
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from helpers import ROOT, refusal, run
from taggers import sample, sentences_of, train, write_columns

import padless
from padless.cli import COMMANDS
from padless.tagging.corpus.download import SAMPLE

GOLD = ["Ada/B-PER King/I-PER left/O Oslo/B-LOC", "Rain/O fell/O"]


@pytest.fixture
def evaluate_command(tmp_path, monkeypatch):
    """Return a function that writes GOLD and some predictions, and returns the command to run."""
    monkeypatch.chdir(tmp_path)

    def arguments(*predicted):
        write_columns(tmp_path / "gold", sentences_of(*GOLD))
        write_columns(tmp_path / "predicted", sentences_of(*predicted))
        return "evaluate", "gold=gold", "predicted=predicted", "output=scores.json"

    return arguments


def test_any_systems_output_is_scored(evaluate_command, tmp_path):
    result = run(*evaluate_command("ADA/B-PER King/O left/O Oslo/I-LOC", "Rain/B-NEW fell/O"))
    scores = json.loads((tmp_path / "scores.json").read_text())
    found = [scores[key] for key in ("accuracy", "precision", "recall", "f1")]
    assert found == [3 / 6, 1 / 3, 1 / 2, 0.4]
    assert scores["per_type"]["LOC"]["f1"] == 1 and scores["per_type"]["NEW"]["support"] == 0
    assert {"gold": "I-PER", "predicted": "O", "count": 1} in scores["confusions"]
    assert "1 tokens are spelled differently" in result.err and "1 tags break" in result.err


def test_illegal_tags_count_as_written_for_accuracy_and_as_read_for_entities(tmp_path):
    (path,) = (ROOT / "tests").rglob("accuracy_of_illegal_output.txt")
    case = json.loads(path.with_suffix(".expected.json").read_text())
    command = [word.replace("FILE", str(path)) for word in case["command"].split()]
    assert run(*command, f"output={tmp_path}/scores.json").code == 0
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert {key: scores[key] for key in case["scores"]} == case["scores"]
    assert scores["confusions"] == [{"gold": "B-SHIP", "predicted": "I-SHIP", "count": 1}]


def test_other_sentence_breaks_are_only_a_notice(evaluate_command):
    result = run(*evaluate_command(" ".join(GOLD)))
    assert "100.00%" in result.out and "different places" in result.err


@pytest.mark.parametrize(
    ("predicted", "cause"),
    [([GOLD[0], "Rain/O"], "predicted, line 6"), (GOLD[:1], "it has 4 tokens, but gold has 6")],
)
def test_another_token_count_is_an_error(predicted, cause, evaluate_command):
    assert cause in refusal(*evaluate_command(*predicted))


def test_gold_and_predicted_may_share_a_file(tmp_path):
    path = tmp_path / "both"
    path.write_text("Oslo B-LOC B-LOC\nand O O\nLima B-LOC O\n")
    result = run(
        "evaluate", f"gold={path}", f"predicted={path}", "tag_column=2", "predicted_tag_column=3"
    )
    assert "66.67%" in result.out


def test_accuracy_on_unseen_words(pos_run, tmp_path):
    run("evaluate", f"model={pos_run}", f"input={SAMPLE}/test.tsv", f"output={tmp_path}/s.json")
    tagger, gold = padless.load(pos_run), sample("test")
    is_correct = [
        predicted == tag
        for sentence, tagged in zip(gold, tagger.tag(s.tokens for s in gold), strict=True)
        for token, tag, predicted in zip(sentence.tokens, sentence.tags, tagged.tags, strict=True)
        if not tagger.blueprint.vocabulary.word_numbers([token])[0]
    ]
    scores = json.loads((tmp_path / "s.json").read_text())
    assert scores["unseen_tokens"] == len(is_correct)
    assert scores["unseen_accuracy"] == sum(is_correct) / len(is_correct)


def test_inspect_shows_what_was_understood(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a b,[é].csv").write_text(
        "Sentence #;Word;Tag\n1;Graz;B-geo\n;grew;O\n;fast;O\n2;Yes;O\n"
    )
    result = run("inspect", "input=a b,[é].csv")
    shown = " ".join(result.out.split())
    for expected in ("format csv", "scheme BIO", "Graz/B-geo grew/O", "O 3 75.0%", "of all 33.3%"):
        assert expected in shown
    assert result.err == "" and len(list(tmp_path.iterdir())) == 1


def test_inspect_and_training_give_the_same_warning(tmp_path):
    path = write_columns(tmp_path / "a", sentences_of("a/N b/V " * 60))
    files = "data=files", f"data.train={path}", f"data.val={path}"
    for result in (run("inspect", f"input={path}"), train(tmp_path / "run", *files)):
        assert "the whole file is one sentence of 120 tokens" in result.err


class ParsedPage(HTMLParser):
    """The tag names, attribute names and text of an HTML file."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(dict(attributes))

    def handle_data(self, data):
        self.text += data


def test_a_runs_page_is_self_contained_and_keeps_text_as_text(tmp_path):
    data = write_columns(tmp_path / "a", sentences_of(*["<b>/N <script>/V"] * 3))
    val = write_columns(tmp_path / "b", sentences_of("<b>/V &amp;/<i> <script>/N"))
    train(
        tmp_path / "run",
        "data=files",
        f"data.train={data}",
        f"data.val={val}",
        "trainer.max_epochs=2",
    )
    page = ParsedPage(tmp_path / "run/report.html")
    assert not page.tags & {"b", "i", "script"} and not page.attributes & {"src", "href"}
    assert "<b> &amp; <script>" in page.text and "<i>" in page.text
    assert {"polyline", "mark"} <= page.tags


@pytest.mark.parametrize("command", ["", *COMMANDS])
@pytest.mark.slow
def test_help_has_examples_and_does_not_wait_for_pytorch(command):
    program = "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules));"
    program += f"from padless.cli import main; main({[*command.split(), '--help']})"
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT / "src", capture_output=True, text=True
    )
    assert result.returncode == 0 and result.stdout.endswith("False\n")
    assert ("Example" if command else "predict") in result.stdout


def test_an_unknown_command():
    assert "Choose from: train" in refusal("tarin")
