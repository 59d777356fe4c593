"""Reading gazetteer files, which list one name on each line."""

import gzip
import json
from pathlib import Path

import pytest

import padless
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
def test_names_are_tokenized_like_raw_text_in_any_encoding(saved_as, tmp_path):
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
def test_the_name_column_of_a_table_is_used_with_a_notice(content, is_table, tmp_path, caplog):
    (tmp_path / "names").write_text(content)
    assert list(read_names(tmp_path / "names")) == ["Oslo, Norway", "Lima, Peru"]
    assert ("several cells in 2 lines" in caplog.text) == is_table


def test_a_stray_cell_late_in_the_file_loses_no_name(tmp_path, caplog):
    (tmp_path / "names").write_text("Oslo\n\tParis\n" * 600 + "12\tLima\n")
    assert list(read_names(tmp_path / "names")) == ["Oslo", "Paris"] * 600 + ["Lima"]
    assert "in 1 line, and took one name per line: 'Lima' from" in caplog.text


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("Oslo\nМосква\n".encode("cp1251"), 2, "save it as UTF-8"),
        (b'["Oslo", "Lima"]', 1, "one name a line"),
        (b'[\n  "Oslo"\n]', 1, "one name a line"),
    ],
)
def test_an_unreadable_name_list_is_rejected_with_its_line(content, line, cause, tmp_path):
    (tmp_path / "names").write_bytes(content)
    with pytest.raises(padless.DataError, match=cause) as caught:
        list(read_names(tmp_path / "names"))
    assert caught.value.line == line
