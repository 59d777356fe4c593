"""Reading, encoding and caching a corpus in several processes."""

import json
import multiprocessing
from dataclasses import asdict

import pytest
import torch
from corpus_loading import data_config, load_splits, read_through_cache
from taggers import sample, write_columns, write_records

from padless import DataError, Vocabulary, read
from padless.data.collate import gather_words
from padless.shell.config import CONF
from padless.tagging.corpus import cache, parallel
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.data_warnings import corpus_warnings
from padless.tagging.corpus.download import fetch
from padless.tagging.corpus.encoding import encode, extend_vocabulary
from padless.tagging.corpus.parallel import read_corpus
from padless.tagging.formats import FileSource


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PADLESS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.slow
def test_parallel_reading_matches_serial_reading(tmp_path):
    path = write_columns(tmp_path / "train.tsv", sample())
    in_parallel = read_corpus(FileSource(path), workers=2, piece_size=900)
    assert list(in_parallel) == sample()
    assert in_parallel.fingerprint == Corpus.from_sentences(sample()).fingerprint


@pytest.mark.slow
def test_parallel_word_encoding_matches_serial_encoding(tmp_path, monkeypatch):
    corpus, results = Corpus.from_sentences(sample()), []
    monkeypatch.setattr(parallel, "MANY_WORDS", 10)
    for cores in (1, 3):
        monkeypatch.setattr(parallel, "available_cores", lambda cores=cores: cores)
        monkeypatch.setenv("PADLESS_CACHE", str(tmp_path / str(cores)))
        assert len(parallel.map_over_cores(len, corpus.words)) == cores
        vocabulary = extend_vocabulary(Vocabulary(), corpus)
        lexicon = encode({"train": corpus}, vocabulary)["train"].lexicon
        results.append([vocabulary, asdict(gather_words(lexicon, torch.arange(len(corpus.words))))])
    (serial, serial_words), (in_parallel, parallel_words) = results
    assert in_parallel.to_json() == serial.to_json()
    torch.testing.assert_close(parallel_words, serial_words, rtol=0, atol=0)


@pytest.mark.slow
def test_parallel_reading_reports_the_first_error_in_the_file(tmp_path):
    lines = write_columns(tmp_path / "train.tsv", sample() * 2).read_text().split("\n")
    first, second = (next(n for n in range(at, 9000) if lines[n]) for at in (5000, 5400))
    lines[first] = lines[second] = "untagged"
    (tmp_path / "train.tsv").write_text("\n".join(lines))
    with pytest.raises(DataError) as caught:
        read_corpus(FileSource(tmp_path / "train.tsv"), workers=2, piece_size=900)
    assert caught.value.line == first + 1


@pytest.mark.slow
def test_concurrent_jobs_build_a_cache_entry_only_once(tmp_path):
    with multiprocessing.get_context("fork").Pool(3) as pool:
        assert pool.map(read_through_cache, [tmp_path / "count"] * 3) == [(499500, ["é"])] * 3
    assert (tmp_path / "count").read_text() == "built "


NAMED_CORPORA = [
    p.stem for p in sorted(CONF.glob("data/*.yaml")) if p.stem not in ("files", "sample")
]


@pytest.mark.parametrize("name", NAMED_CORPORA)
@pytest.mark.slow
def test_named_corpora_match_their_checksums_and_load_without_warnings(name, real_data):
    config = data_config(name)
    if not (real_data / config["corpus"]["name"]).is_dir():
        pytest.skip(f"PADLESS_DATA doesn't hold {name}")
    for split, path in fetch(config["corpus"]).items():
        assert cache.file_digest(path) == config["corpus"]["files"][split]["sha256"]
    corpora = load_splits(config).values()
    assert [warning for corpus in corpora for warning in corpus_warnings(corpus)] == []


@pytest.mark.slow
@pytest.mark.parametrize("file_format", ["jsonl", "json", "pubtator"])
def test_parallel_reading_of_entity_spans_gives_the_same_sentences_and_counts(
    file_format, tmp_path
):
    records = [{"text": f"No {n}xEU. Yes.", "label": [[0, 2, "A"], [0, 1, "B"]]} for n in range(60)]
    for record in records[::3]:
        record["label"].append([len(record["text"]) - 8, len(record["text"]) - 6, "C"])
    path = write_records(tmp_path / "a", records)
    if file_format == "json":
        path.write_text(json.dumps(records, indent=1))
    if file_format == "pubtator":
        rows = [
            f"7|t|{r['text']}\n"
            + "".join(f"7\t{a}\t{b}\t{r['text'][a:b]}\t{t}\n" for a, b, t in r["label"])
            for r in records
        ]
        path.write_text("\n".join(rows))
    source, expected = FileSource(path), Corpus.from_sentences(read(path))
    shared = read_corpus(source, workers=2, piece_size=2000)
    assert (list(shared), shared.raw_tokenizations) == (list(expected), expected.raw_tokenizations)
    assert (
        +source.counts == {"overlapping": 60, "misaligned": 20}
        and len(shared.raw_tokenizations) == 20
    )
