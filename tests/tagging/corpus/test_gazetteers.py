import gzip
import json
from pathlib import Path

import pytest
from taggers import sentences_of

import padless
from padless.tagging.corpus.gazetteers import label_gazetteer_files, read_gazetteers
from padless.tagging.formats.name_lists import read_names, tokens_of_name

AS_SAVED = Path(__file__).parent / "gazetteers/as_saved.txt"


@pytest.mark.parametrize(
    "saved_as",
    [
        str.encode,
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", " \r\n\r\n").encode("utf-8-sig"),
        lambda text: text.replace(" ", "\xa0").encode("cp1252"),
        lambda text: text.rstrip().encode("utf-16"),
    ],
)
def test_names_are_split_as_text_is(saved_as, tmp_path):
    (tmp_path / "names").write_bytes(saved_as(AS_SAVED.read_text()))
    expected = json.loads(AS_SAVED.with_suffix(".expected.json").read_text())["names"]
    assert list(map(tokens_of_name, read_names(tmp_path / "names"))) == expected


@pytest.mark.parametrize(
    ("content", "is_table"),
    [
        ("Oslo, Norway\nLima, Peru\n", False),
        ('"Oslo, Norway"\n"Lima, Peru"\n', False),
        ('"Oslo, Norway",\n"Lima, Peru",\n', False),
        ('"Oslo, Norway",7\n"Lima, Peru",9\n', True),
        ('"Oslo, Norway", 7\n"Lima, Peru", 9\n', True),
        ("'Oslo, Norway'\n\ufeff“Lima, Peru”\n", False),
        ('"Oslo, Norway", "NO"\n"Lima, Peru", "PE"\n', True),
        ("Oslo, Norway|NO\nLima, Peru|PE\n", True),
        ("Oslo, Norway   0.7  1\nLima, Peru     9.1  2\n", True),
        ("Oslo, Norway;0,7\nLima, Peru;9,1\n", True),
        ("1\tOslo, Norway\tNO\n2\tLima, Peru\tPE\n", True),
    ],
)
def test_a_table_gives_its_column_of_names_and_says_so(content, is_table, tmp_path, caplog):
    (tmp_path / "names").write_text(content)
    assert list(read_names(tmp_path / "names")) == ["Oslo, Norway", "Lima, Peru"]
    assert ("2 lines have several cells" in caplog.text) == is_table


def test_a_stray_cell_loses_no_name_however_late(tmp_path, caplog):
    (tmp_path / "names").write_text("Oslo\n\tParis\n" * 600 + "12\tLima\n")
    assert list(read_names(tmp_path / "names")) == ["Oslo", "Paris"] * 600 + ["Lima"]
    assert "1 lines have several cells, and give one name each: 'Lima' from" in caplog.text


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("Oslo\nМосква\n".encode("cp1251"), 2, "save it as UTF-8"),
        (b'["Oslo", "Lima"]', 1, "one name a line"),
        (b'[\n  "Oslo"\n]', 1, "one name a line"),
    ],
)
def test_what_cannot_be_read(content, line, cause, tmp_path):
    (tmp_path / "names").write_bytes(content)
    with pytest.raises(padless.DataError, match=cause) as caught:
        list(read_names(tmp_path / "names"))
    assert caught.value.line == line


def test_a_name_is_found_however_a_corpus_splits_it(tmp_path):
    (tmp_path / "x").write_text("Winston-Salem\nMcDonald's\nSalem\n")
    found = read_gazetteers(label_gazetteer_files([tmp_path / "x"]))
    assert {
        word: [name.removeprefix("gazetteer:x:") for name in found[word]] for word in found
    } == {
        "winston-salem": ["whole"],
        "winston": ["first"],
        "-": ["middle"],
        "salem": ["last", "whole"],
        "mcdonald's": ["whole"],
        "mcdonald": ["first"],
        "'s": ["last"],
    }


def test_files_of_one_name_are_features_of_their_own(tmp_path, caplog):
    lists = {"person/names.txt": "Ada", "place/names.txt": "Oslo", "x/other.txt": "Oslo"}
    lists["old/place/names.txt"] = "Ur"
    for name, content in lists.items():
        (tmp_path / "a" / name).parent.mkdir(parents=True)
        (tmp_path / "a" / name).write_text(content)
    paths = [tmp_path / "a" / name for name in [*lists, "x/other.txt"]]
    data = padless.TaggingData(sentences_of("Ada/N left/V Oslo/N"), False, gazetteers=paths)
    assert data.vocabulary.gazetteers == {
        "ada": ["gazetteer:person/names.txt:whole"],
        "oslo": ["gazetteer:a/place/names.txt:whole", "gazetteer:other.txt:whole"],
        "ur": ["gazetteer:old/place/names.txt:whole"],
    }
    (idle,) = [message for message in caplog.messages if "no effect" in message]
    assert "old/place" in idle

    (tmp_path / "a/person/names.txt").write_text("Kim")
    settings = {"vocabulary": data.vocabulary, "grow": True, "gazetteers": paths[0]}
    grown = padless.TaggingData(sentences_of("Kim/N left/V"), False, **settings).vocabulary
    assert grown.gazetteers["kim"] == grown.gazetteers["ada"]
    assert "adds to the model's list person/names.txt" in caplog.text
