import hashlib
import multiprocessing
import os
import threading
from dataclasses import asdict
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from omegaconf import OmegaConf
from safetensors.torch import save_file
from taggers import sample, sentences_of, write_columns

from padless import DataError, TaggingData
from padless.data.collate import gather_words
from padless.shell.config import CONF
from padless.tagging.corpus import cache, parallel
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.data_warnings import corpus_warnings, split_overlap_warnings
from padless.tagging.corpus.download import fetch
from padless.tagging.corpus.encoding import encode, extend_vocabulary
from padless.tagging.corpus.parallel import read_corpus
from padless.tagging.corpus.splits import load_split
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats import FileSource, ReadOptions, Sentence
from padless.tagging.formats.files import InputFile
from padless.tagging.run.arguments import split_paths
from padless.tagging.run.config import read_options


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PADLESS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def data_config(name="files", **keys):
    configs = [OmegaConf.load(CONF / f"data/{part}.yaml") for part in ("files", name)]
    return OmegaConf.to_container(OmegaConf.merge(*configs)) | keys


def load_splits(config):
    data = TaggingData(
        **split_paths(config), **read_options(config), split_seed=config["split_seed"]
    )
    data.setup()
    return {name: split.corpus for name, split in data.splits.items()}


def test_the_sample_is_as_promised():
    sentences = [s for split in ("train", "val", "test") for s in sample(split)]
    lengths = [len(sentence.tokens) for sentence in sentences]
    assert len({tuple(sentence.tokens) for sentence in sentences}) == len(sentences) >= 400
    assert (min(lengths), max(lengths)) == (1, 60)
    assert len({tag for sentence in sample() for tag in sentence.tags}) == 17


@pytest.mark.slow
def test_many_cores_give_the_serial_result(tmp_path):
    path = write_columns(tmp_path / "train.tsv", sample())
    shared = read_corpus(FileSource(path), workers=2, piece_size=900)
    assert list(shared) == sample()
    assert shared.fingerprint == Corpus.from_sentences(sample()).fingerprint


@pytest.mark.slow
def test_many_cores_encode_words_as_one_does(tmp_path, monkeypatch):
    corpus, results = Corpus.from_sentences(sample()), []
    monkeypatch.setattr(parallel, "MANY_WORDS", 10)
    for cores in (1, 3):
        monkeypatch.setattr(parallel, "available_cores", lambda cores=cores: cores)
        monkeypatch.setenv("PADLESS_CACHE", str(tmp_path / str(cores)))
        assert len(parallel.map_over_cores(len, corpus.words)) == cores
        vocabulary = extend_vocabulary(Vocabulary(), corpus)
        lexicon = encode({"train": corpus}, vocabulary)["train"].lexicon
        results.append([vocabulary, asdict(gather_words(lexicon, torch.arange(len(corpus.words))))])
    (serial, serial_words), (shared, shared_words) = results
    assert shared.to_json() == serial.to_json()
    torch.testing.assert_close(shared_words, serial_words, rtol=0, atol=0)


@pytest.mark.slow
def test_many_cores_give_the_first_error(tmp_path):
    lines = write_columns(tmp_path / "train.tsv", sample() * 2).read_text().split("\n")
    first, second = (next(n for n in range(at, 9000) if lines[n]) for at in (5000, 5400))
    lines[first] = lines[second] = "untagged"
    (tmp_path / "train.tsv").write_text("\n".join(lines))
    with pytest.raises(DataError) as caught:
        read_corpus(FileSource(tmp_path / "train.tsv"), workers=2, piece_size=900)
    assert caught.value.line == first + 1


def load_corpus(path, options):
    return load_split([InputFile(path)], options)


def test_the_cache_goes_by_content_and_options(tmp_path, cache_folder):
    path = tmp_path / "a.tsv"
    path.write_text("a\tN\tO\nb\tV\tB-X\n")
    assert load_corpus(path, ReadOptions(tag_column=2)).tag_names == ["N", "V"]
    assert load_corpus(path, ReadOptions(tag_column=3)).tag_names == ["O", "B-X"]
    assert load_corpus(path.rename(tmp_path / "b.tsv"), ReadOptions(tag_column=2)).words == [
        "a",
        "b",
    ]
    assert len(list(cache_folder.glob("*.safetensors"))) == 2
    path.write_text("c\tN\tO\nd\tV\tB-X\n")
    assert load_corpus(path, ReadOptions(tag_column=2)).words == ["c", "d"]


def build_and_count(counter):
    with counter.open("a") as file:
        file.write("built ")
    return {"numbers": torch.arange(1000), "names": ["é"]}


def total(counter):
    entry = cache.cached("key", partial(build_and_count, counter))
    return entry["numbers"].sum().item(), entry["names"]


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
    assert total(tmp_path / "count") == total(tmp_path / "count") == (499500, ["é"])
    (path,) = cache_folder.glob("*.safetensors")
    path.write_bytes(damage(path.read_bytes()))
    assert total(tmp_path / "count") == total(tmp_path / "count") == (499500, ["é"])
    assert (tmp_path / "count").read_text() == "built built "
    assert "damaged cache" in caplog.text


def test_cleaning_deletes_old_entries_and_nothing_else(tmp_path, cache_folder):
    total(tmp_path / "count")
    (entry,) = cache_folder.glob("*.safetensors")
    (cache_folder / f".{entry.name}.0123abcd.partial").write_text("a killed job's")
    md5 = hashlib.md5().hexdigest()
    theirs = [f"results-{md5}.csv", f"{md5}.lock", f"{md5}.csv", f".{md5}.csv.0123abcd.partial"]
    for name in [*theirs, f"{'0' * 32}.safetensors"]:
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


@pytest.mark.slow
def test_jobs_may_ask_at_once(tmp_path):
    with multiprocessing.get_context("fork").Pool(3) as pool:
        assert pool.map(total, [tmp_path / "count"] * 3) == [(499500, ["é"])] * 3
    assert (tmp_path / "count").read_text() == "built "


def test_work_goes_on_where_no_cache_can_be_written(tmp_path, cache_folder, caplog):
    cache_folder.write_text("a file, not a folder")
    assert total(tmp_path / "count") == (499500, ["é"])
    assert "without a cache" in caplog.text


def test_a_seeded_validation_set_is_held_out(tmp_path):
    config = data_config(train=write_columns(tmp_path / "all.tsv", sample()))
    splits = load_splits(config)
    assert [len(corpus) for corpus in splits.values()] == [324, 36]
    together = [*splits["train"], *splits["val"]]
    assert sorted((s.tokens, s.tags) for s in together) == sorted(
        (s.tokens, s.tags) for s in sample()
    )
    assert set(splits["train"].words) == {token for s in splits["train"] for token in s.tokens}
    assert list(load_splits(config)["val"]) == list(splits["val"])
    assert list(load_splits(config | {"split_seed": 1})["val"]) != list(splits["val"])


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A corpus config whose one file a loopback server has, and that server."""
    monkeypatch.setenv("PADLESS_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    (tmp_path / "toy.tsv").write_bytes(b"a\tN\n")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        file = {"name": "toy.tsv", "sha256": hashlib.sha256(b"a\tN\n").hexdigest()}
        url = f"http://127.0.0.1:{server.server_port}/"
        yield {"name": "toy", "url": url, "files": {"train": file}}, server
        server.shutdown()


def test_a_corpus_is_downloaded_once_and_then_used_as_it_is(served, tmp_path):
    corpus, _ = served
    path = fetch(corpus)["train"]
    assert (path, path.read_bytes()) == (tmp_path / "data/toy/toy.tsv", b"a\tN\n")
    path.write_text("edited")
    assert fetch(corpus)["train"].read_text() == "edited"


def test_a_wrong_checksum_leaves_no_file(served, tmp_path):
    (tmp_path / "toy.tsv").write_text("tampered")
    with pytest.raises(DataError, match="SHA256"):
        fetch(served[0])
    assert not list((tmp_path / "data/toy").iterdir())


def test_offline_it_says_which_files_to_put_where(served, tmp_path):
    corpus, server = served
    server.shutdown()
    server.server_close()
    with pytest.raises(DataError, match="can't be reached") as caught:
        fetch(corpus)
    assert str(tmp_path / "data/toy") in str(caught.value)
    assert f"{corpus['url']}toy.tsv" in str(caught.value)


NAMED = [p.stem for p in sorted(CONF.glob("data/*.yaml")) if p.stem not in ("files", "sample")]


@pytest.mark.parametrize("name", NAMED)
@pytest.mark.slow
def test_named_corpora_match_their_checksums_and_raise_no_doubt(name, real_data):
    config = data_config(name)
    if not (real_data / config["corpus"]["name"]).is_dir():
        pytest.skip(f"PADLESS_DATA doesn't hold {name}")
    for split, path in fetch(config["corpus"]).items():
        assert cache.file_digest(path) == config["corpus"]["files"][split]["sha256"]
    assert [
        doubt for corpus in load_splits(config).values() for doubt in corpus_warnings(corpus)
    ] == []


WORDS = [f"w{n}" for n in range(200)]


@pytest.mark.parametrize(
    ("sentences", "doubt"),
    [
        ([Sentence(WORDS, ["N", "V"] * 100)], "whole file is one sentence"),
        ([Sentence([word], [word[-1] + "x"]) for word in WORDS], "one token long"),
        ([Sentence(WORDS[:50], WORDS[50:100])] * 2, "50 distinct tags"),
        ([Sentence(["N", "V"] * 20, WORDS[:40])] * 2, "swapped"),
        (sentences_of("a/O b/O"), "every token has the tag 'O'"),
        (sentences_of("a/0 b/1"), "tag_names"),
    ],
)
def test_doubts(sentences, doubt):
    (found,) = corpus_warnings(Corpus.from_sentences(sentences))
    assert doubt in found


def test_sentences_shared_between_splits_are_counted():
    rows = {"train": ["a/N b/N", "c/N"], "val": ["b/N a/N"], "test": ["d/N", "a/V b/V", "c/N"]}
    splits = {name: Corpus.from_sentences(sentences_of(*lines)) for name, lines in rows.items()}
    assert list(split_overlap_warnings(splits)) == ["2 of the 3 test sentences are in train too"]
