"""The kinds of path that `read` accepts: folders, patterns, lists, standard input and pipes."""

import gc
import gzip
import io
import os
import tempfile

import pytest

from padless import DataError, Sentence, read

FIRST, SECOND = Sentence(["to", "Oslo"], ["O", "B-LOC"]), Sentence(["Yes"], ["O"])


@pytest.mark.parametrize("path", ["[a]", "[a]/**/*.tsv", ["[a]/1.tsv", "[a]/b"]])
def test_a_folder_a_glob_pattern_or_a_list_gives_the_sentences_of_all_files(path, write_files):
    write_files(
        {"[a]/b/2.tsv": "Yes\tO\n", "[a]/1.tsv": "to\tO\nOslo\tB-LOC\n", "[a]/.git/x.tsv": "?"}
    )
    assert list(read(path)) == [FIRST, SECOND]
    with pytest.raises(DataError, match="no such file"):
        read("[a]/*.csv")


TEXT = "Málaga\tB-LOC\n’s\tO\n\n€\tO\n"
SENTENCES = [Sentence(["Málaga", "’s"], ["B-LOC", "O"]), Sentence(["€"], ["O"])]


def test_reading_standard_input_leaves_no_temporary_file(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(TEXT.encode()))))
    assert list(read("-")) == SENTENCES
    gc.collect()
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/fd")
def test_a_pipe_is_read_once():
    outlet, inlet = os.pipe()
    os.write(inlet, TEXT.encode())
    os.close(inlet)
    assert list(read(f"/dev/fd/{outlet}")) == SENTENCES
    os.close(outlet)
