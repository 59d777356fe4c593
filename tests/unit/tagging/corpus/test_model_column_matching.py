"""Tests of matching a file's columns to a model's, when they have moved or have other names."""

import json

import pytest
from helpers import run
from taggers import sample, sample_data, sentences_with_hints, tiny_module

import padless

# For each test sentence, its tokens and four columns that a test can write in any order.
ROWS = [
    {"upos": s.columns["upos"], "ner": s.columns["ner"], "token": s.tokens}
    | {"case": ["upper" if token[0].isupper() else "lower" for token in s.tokens]}
    | {"animal": ["B-ANIMAL" if tag == "B-PER" else "O" for tag in s.columns["ner"]]}
    for s in sample("test", ["upos", "ner"])
]


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes the tokens and the named columns of ROWS to a TSV file."""

    def write(*columns, header=()):
        path = tmp_path / f"{'-'.join([*columns, *header])}.tsv"
        lines = ["\t".join(["token", *header])] if header else []
        for row in ROWS:
            values = [row[column] for column in ["token", *columns]]
            lines += ["\t".join(cells) for cells in zip(*values, strict=True)]
            lines.append("")
        path.write_text("\n".join(lines))
        return path

    return write


def save_model(path, **options):
    """Save an untrained model for this training file, and return the model's folder."""
    tiny_module(padless.TaggingData(path, False, **options)).save(path.with_suffix(""))
    return path.with_suffix("")


def extended_vocabulary(model, path, **options):
    """Return the model's vocabulary, extended with a new training file as in fine-tuning."""
    start = padless.load(model).blueprint.vocabulary
    return padless.TaggingData(path, False, vocabulary=start, grow=True, **options).vocabulary


def test_column_numbers_are_matched_in_the_order_given(write_file):
    model = save_model(write_file("upos", "ner"), tag_column=[2, 3])
    expected = padless.evaluate(model, write_file("upos", "ner"))
    assert padless.evaluate(model, write_file("ner", "upos"), tag_column=[3, 2]) == expected
    assert padless.evaluate(model, write_file("ner"))["columns"] == {"3": expected["columns"]["3"]}

    model = save_model(write_file("upos", "case", "ner"), tag_column=4, feature_columns=[2, 3])
    moved = padless.evaluate(model, write_file("case", "upos", "ner"), feature_columns=[3, 2])
    assert moved == padless.evaluate(model, write_file("upos", "case", "ner"))


def test_shifted_column_numbers_are_matched_in_order(tmp_path):
    def write_table(name, before):
        rows = (f"{word}\t{before}{word[0]}\t{word[1]}\n" for word in ["AX", "BY", "AY"] * 9)
        (tmp_path / name).write_text("".join(rows))
        return tmp_path / name

    data = padless.TaggingData(write_table("a", ""), False, tag_column=[2, 3], header=False)
    module = tiny_module(data)
    tagger = padless.Tagger(module.blueprint, module.network)
    shifted = padless.evaluate(tagger, write_table("b", "_\t"), tag_column=[3, 4], header=False)
    assert shifted == padless.evaluate(tagger, tmp_path / "a", header=False)
    data = padless.TaggingData(tmp_path / "a", False, tag_column=2, feature_columns=3, header=False)
    tiny_module(data).save(tmp_path / "model")
    (tmp_path / "c").write_text("AX\tX\nBY\tY\n")
    command = "predict", f"model={tmp_path}/model", f"input={tmp_path}/c", "format=jsonl"
    assert json.loads(run(*command, "feature_columns=2").out)["3"] == ["X", "Y"]


def test_a_numbered_columns_head_goes_to_the_new_column_with_its_tags(write_file):
    model = save_model(write_file("upos", "ner"), tag_column=[2, 3])
    upos, ner = padless.load(model).blueprint.vocabulary.tagsets
    assert extended_vocabulary(model, write_file("ner"), tag_column=2).tagsets == [ner]
    swapped = extended_vocabulary(model, write_file("ner", "upos"), tag_column=[2, 3])
    assert swapped.tagsets == [ner, upos]


def test_an_unnamed_head_goes_to_the_new_column_with_its_tags():
    start = padless.TaggingData(sample("val")).vocabulary
    grown = sample_data(["ner", "upos"], vocabulary=start, grow=True).vocabulary
    assert grown.columns["upos"].names[: len(start.tags)] == start.tags.names
    other = padless.TaggingData(sentences_with_hints(9), vocabulary=grown, grow=True).vocabulary
    assert len(grown.tags) == 7 and other.tags.names == ("L", "R")


def test_a_column_with_other_entity_types_gets_a_new_head(write_file):
    path = write_file("upos", "animal", header=["upos", "animal"])
    vocabulary = extended_vocabulary(
        save_model(write_file("upos", "ner"), tag_column=[2, 3]), path, tag_column=[2, 3]
    )
    assert list(vocabulary.tagsets[1].types) == ["ANIMAL"]


def test_feature_columns_take_their_new_numbers_and_are_not_matched_to_tags(write_file):
    model = save_model(write_file("upos", "ner"), tag_column=3, feature_columns=[2])
    old = padless.load(model).blueprint.vocabulary
    new = extended_vocabulary(
        model, write_file("ner", "case", "upos"), tag_column=[2, 3], feature_columns=[4]
    )
    assert new.columns["2"] == old.tags and new.feature_columns == {"4": old.feature_columns["2"]}


def test_swapped_feature_columns_get_a_notice_in_fine_tuning(write_file, caplog):
    path = write_file("upos", "case", "ner")
    model = save_model(path, tag_column=4, feature_columns=[2, 3])
    extended_vocabulary(model, path, tag_column=4, feature_columns=[2, 3])
    assert "new to the model" not in caplog.text
    extended_vocabulary(model, path, tag_column=4, feature_columns=[3, 2])
    assert "100% of the values of 3 are new to the model" in caplog.text


@pytest.mark.parametrize("suffix", ["tsv", "jsonl", "csv", "conllu"])
@pytest.mark.parametrize("columns", [[3, 2], ["ner", "upos"]], ids=["numbers", "names"])
def test_scoring_the_output_of_predict_equals_scoring_the_model(
    columns, suffix, write_file, tmp_path
):
    gold = write_file("upos", "ner", header=["upos", "ner"] if "ner" in columns else [])
    model, output = save_model(gold, tag_column=columns), tmp_path / f"tagged.{suffix}"
    run("predict", f"model={model}", f"input={gold}", f"output={output}")
    expected = padless.evaluate(model, gold)["columns"]

    def scores(wanted):
        files = f"gold={gold}", f"predicted={output}", f"output={tmp_path}/scores.json"
        assert run("evaluate", *files, f"tag_column={wanted}").code == 0
        return json.loads((tmp_path / "scores.json").read_text())

    together = scores(f"[{columns[0]},{columns[1]}]")["columns"]
    for name, own in expected.items():
        assert together[name]["confusions"] == scores(name)["confusions"] == own["confusions"]


def test_predict_never_overwrites_a_feature_column(tmp_path):
    tiny_module(sample_data("ner", feature_columns=["upos"])).save(tmp_path / "model")
    path = tmp_path / "in.conllu"
    path.write_text("1\tParis\tp\tPROPN\t_\t_\t0\troot\t_\t_\n\n")
    out = run("predict", f"model={tmp_path}/model", f"input={path}").out
    assert out.startswith("1\tParis\tp\tPROPN\t_\t_\t0\troot\t_\tner=")
