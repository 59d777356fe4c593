"""Properties of every reader: files round-trip, chunks add up to the file, and no input crashes."""

import csv
import gzip
import io
import json
import pickle
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from padless import DataError, Sentence, read
from padless.tagging.formats import FileSource, ReadOptions

seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)


def rows(sentence):
    return zip(sentence.tokens, sentence.tags, strict=True)


def as_conllu(corpus):
    line = "{}\t{}\t_\t{}\t_\t_\t0\tdep\t_\t_\n"
    blocks = ("".join(line.format(i, *row) for i, row in enumerate(rows(s), 1)) for s in corpus)
    return "\n".join(blocks)


def as_columns(corpus, separator="\t"):
    return "\n".join("".join(separator.join(row) + "\n" for row in rows(s)) for s in corpus)


def as_csv(table):
    file = io.StringIO()
    csv.writer(file).writerows(table)
    return file.getvalue()


def as_records(corpus):
    return [{"tokens": s.tokens, "tags": s.tags} for s in corpus]


WRITERS = {
    "conllu": as_conllu,
    "tabs": as_columns,
    "spaces": lambda corpus: as_columns(corpus, " "),
    "csv": lambda corpus: as_csv(
        [("sentence", "word", "tag")] + [(n, *r) for n, s in enumerate(corpus) for r in rows(s)]
    ),
    "lists": lambda corpus: as_csv([("tokens", "tags")] + [(s.tokens, s.tags) for s in corpus]),
    "jsonl": lambda corpus: "\n".join(map(json.dumps, as_records(corpus))),
    "json": lambda corpus: json.dumps(as_records(corpus), ensure_ascii=False),
    "indented": lambda corpus: json.dumps(as_records(corpus), indent=1),
    "slash": lambda corpus: "\n".join(" ".join(map("/".join, rows(s))) for s in corpus),
}
every_writer = pytest.mark.parametrize("writer", WRITERS.values(), ids=WRITERS)

characters = st.characters(codec="utf-8", exclude_characters=" \t\r\n\0")
awkward = st.sampled_from([*"#_\"',;|/\\[{1=O", "word", "tag", "1-2", "##", "a/b", "\x85", "['a']"])
tokens = st.one_of(awkward, st.text(characters, min_size=1, max_size=5))
tags = st.sampled_from(["O", "B-LOC", "I-LOC", "NOUN", "VERB"])
sentences = st.lists(st.tuples(tokens, tags), min_size=1, max_size=5).map(
    lambda pairs: Sentence(*map(list, zip(*pairs, strict=True)))
)
# A file of nothing but awkward tokens is ambiguous, so each starts with a plain sentence.
PLAIN = Sentence(["We", "saw", "San", "Remo"], ["O", "O", "B-LOC", "I-LOC"])
corpora = st.lists(sentences, max_size=4).map(lambda rest: [PLAIN, *rest])


def read_in_chunks(path, size, tagged=True, **options):
    """Return the sentences with their lines, then the first error. Chunks are pickled first."""
    found = []
    try:
        for chunk in FileSource(path, ReadOptions(**options), tagged).chunks(size):
            for sentence in pickle.loads(pickle.dumps(chunk)).sentences():
                assert sentence.tokens
                assert len(sentence.tags) == len(sentence.tokens) if tagged else not sentence.tags
                found.append((sentence, sentence.line))
    except DataError as error:
        found.append(str(error))
    return found


@every_writer
@settings(seeded, max_examples=50)
@given(corpus=corpora)
def test_writing_then_reading_changes_nothing(write, writer, corpus):
    assert list(read(write(writer(corpus)))) == corpus


FRAGMENTS = [b"", *(bytes([byte]) for byte in b"\n\r\t \"',;#/[]{}1\xe9\0"), b"\n\n", b"word"]
EXAMPLES = [path.read_bytes() for path in sorted((Path(__file__).parent / "inputs").iterdir())]
EXAMPLES += [writer([PLAIN] * 3).encode() for writer in WRITERS.values()] * 3


@st.composite
def damaged(draw):
    content = draw(st.sampled_from(EXAMPLES))
    for _ in range(draw(st.integers(0, 3))):
        at = draw(st.integers(0, len(content)))
        deleted = draw(st.sampled_from([0, 1, 5, 1000]))
        content = content[:at] + draw(st.sampled_from(FRAGMENTS)) + content[at + deleted :]
    return content


noise = st.binary() | st.lists(st.sampled_from(FRAGMENTS), max_size=30).map(b"".join)
formats = st.sampled_from(["conllu", "columns", "csv", "tsv", "json", "jsonl", "slash", "lines"])


@settings(seeded, max_examples=600)
@given(damaged() | noise, st.booleans(), st.none() | formats, st.integers(1, 40))
def test_any_bytes_give_the_same_sentences_or_data_error_with_any_chunk_size(
    write, content, tagged, file_format, size
):
    path = write(content)
    whole = read_in_chunks(path, 10**6, tagged, input_format=file_format)
    assert read_in_chunks(path, size, tagged, input_format=file_format) == whole


@every_writer
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_large_file_is_split_into_small_chunks_that_report_progress(write, writer, pack):
    corpus = [Sentence([f"w{n}", '"', "x" * 40], ["O", "O", "B-LOC"]) for n in range(2000)]
    chunks = list(FileSource(write(pack(writer(corpus).encode()))).chunks(10_000))
    assert [sentence for chunk in chunks for sentence in chunk.sentences()] == corpus
    assert max(len(chunk.text) for chunk in chunks) < 21_000
    progress = [chunk.progress for chunk in chunks]
    assert progress == sorted(progress)
    assert 0 < progress[0] < progress[-1] == 1


@every_writer
def test_a_sentence_of_ten_thousand_tokens_stays_whole(write, writer):
    corpus = [Sentence([f"unusually-long-{n}" for n in range(10_000)], ["O"] * 10_000), PLAIN]
    assert list(read(write(writer(corpus)))) == corpus
