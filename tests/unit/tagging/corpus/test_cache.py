"""The disk cache of parsed corpora."""

import hashlib
import os

import pytest
import torch
from corpus_loading import read_through_cache
from safetensors.torch import save_file

from padless.tagging.corpus import cache
from padless.tagging.corpus.splits import load_split
from padless.tagging.formats import ReadOptions
from padless.tagging.formats.files import InputFile


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PADLESS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def load_corpus(path, options):
    return load_split([InputFile(path)], options)


def test_the_cache_key_is_the_file_content_and_the_read_options(tmp_path, cache_folder):
    path = tmp_path / "a.tsv"
    path.write_text("a\tN\tO\nb\tV\tB-X\n")
    assert load_corpus(path, ReadOptions(tag_column=2)).tag_names == ["N", "V"]
    assert load_corpus(path, ReadOptions(tag_column=3)).tag_names == ["O", "B-X"]
    renamed = path.rename(tmp_path / "b.tsv")
    assert load_corpus(renamed, ReadOptions(tag_column=2)).words == ["a", "b"]
    assert len(list(cache_folder.glob("*.safetensors"))) == 2
    path.write_text("c\tN\tO\nd\tV\tB-X\n")
    assert load_corpus(path, ReadOptions(tag_column=2)).words == ["c", "d"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b[:-99],
        lambda b: b"",
        lambda b: b[:900] + b"\xff" + b[901:],
        lambda b: b"x" * len(b),
    ],
)
def test_a_damaged_cache_is_rebuilt(tmp_path, cache_folder, damage, caplog):
    assert (
        read_through_cache(tmp_path / "count")
        == read_through_cache(tmp_path / "count")
        == (499500, ["é"])
    )
    (path,) = cache_folder.glob("*.safetensors")
    path.write_bytes(damage(path.read_bytes()))
    assert (
        read_through_cache(tmp_path / "count")
        == read_through_cache(tmp_path / "count")
        == (499500, ["é"])
    )
    assert (tmp_path / "count").read_text() == "built built "
    assert "damaged cache" in caplog.text


def test_cleaning_deletes_old_entries_and_nothing_else(tmp_path, cache_folder):
    read_through_cache(tmp_path / "count")
    (entry,) = cache_folder.glob("*.safetensors")
    (cache_folder / f".{entry.name}.0123abcd.partial").write_text("a killed job's")
    md5 = hashlib.md5().hexdigest()
    user_files = [f"results-{md5}.csv", f"{md5}.lock", f"{md5}.csv", f".{md5}.csv.0123abcd.partial"]
    for name in [*user_files, f"{'0' * 32}.safetensors"]:
        (cache_folder / name).write_text("the user's")
    save_file({"weight": torch.ones(1)}, cache_folder / f"{md5}.safetensors")
    (cache_folder / f"backup-{entry.name}").write_bytes(entry.read_bytes())
    old = set(cache_folder.iterdir())
    for path in old:
        os.utime(path, (0, 0))

    cache.cached("another key", lambda: {"a": 1})
    cache.cached("a third key", lambda: {"a": 2})
    now = set(cache_folder.iterdir())
    assert old - now == {path for path in old if path.name.lstrip(".").startswith(entry.stem)}
    assert not entry.exists() and sum(path.suffix == ".safetensors" for path in now - old) == 2


def test_an_unwritable_cache_gives_a_warning_and_the_result_is_still_built(
    tmp_path, cache_folder, caplog
):
    cache_folder.write_text("a file, not a folder")
    assert read_through_cache(tmp_path / "count") == (499500, ["é"])
    assert "without a cache" in caplog.text
