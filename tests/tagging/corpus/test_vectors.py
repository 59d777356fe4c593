import gzip
import json
import shutil
from pathlib import Path

import pytest
import torch
from helpers import refusal
from safetensors.torch import save_file
from taggers import TINY, train

import padless
from padless.tagging.pretrained.hf_embeddings import load_subword_vectors
from padless.tagging.pretrained.vector_files import load_word_vectors
from padless.tagging.pretrained.vectors import SubwordVectors

CASES = [
    path
    for path in sorted((Path(__file__).parent / "vectors").glob("v*"))
    if path.suffix != ".json"
]
SAVED_AS = {
    "plain": lambda content: content,
    "gzip": gzip.compress,
    "windows": lambda content: b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n"),
    "old mac": lambda content: content.replace(b"\n", b"\r"),
    "utf-16": lambda content: content.decode().encode("utf-16"),
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("case", CASES, ids=lambda path: path.stem)
def test_cases(case, saved_as, tmp_path):
    expected = json.loads(case.with_suffix(".expected.json").read_text())
    path = tmp_path / "vectors"
    path.write_bytes(SAVED_AS[saved_as](case.read_bytes()))
    if "error_line" in expected:
        with pytest.raises(padless.DataError) as caught:
            load_word_vectors(path)
        assert caught.value.line == expected["error_line"]
    else:
        vectors = load_word_vectors(path)
        assert vectors.index == list(expected["vectors"])
        assert vectors.table.equal(torch.tensor(list(expected["vectors"].values())).float())


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        (b"3 2\na 1 2\nb 3 4\n", 3, "promises 3 words"),
        (b"a 1 2\nb 3 4\nc 0.5 6 7\n", 3, "2 numbers, found 3"),
        (b"a 1 2\nb 3 4\nc 5 x\n", 3, "2 numbers"),
        (b"a 1 2\nb nan 4\n", 2, "not a finite"),
        (b"1 2\na \x00\x00\x80?\x00\x00\x80?\n", 2, "binary"),
        (b"just some words\n", 1, "a word and then its numbers"),
        (b"", None, "no vectors"),
        (gzip.compress(b"a 1 2\n" * 999, mtime=0)[:-12], None, "cut short"),
    ],
)
def test_broken_files(content, line, cause, tmp_path):
    (tmp_path / "vectors").write_bytes(content)
    with pytest.raises(padless.DataError, match=cause) as caught:
        load_word_vectors(tmp_path / "vectors")
    assert caught.value.line == line


@pytest.mark.parametrize("header", [b"", b"3 2\n"])
@pytest.mark.parametrize("word", [b"", b" ", b"\t", b"\x0c"])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_row_with_an_empty_word_spoils_nothing(header, word, place, tmp_path):
    rows = [b"a 1 2\n", b"  b 3 4\n"]
    rows.insert(place, word + b" 0.5 6\n")
    (tmp_path / "v").write_bytes(header + b"".join(rows))
    vectors = load_word_vectors(tmp_path / "v")
    found = dict(zip(vectors.index, vectors.table.tolist(), strict=True))
    assert found == {"a": [1, 2], "b": [3, 4], "": [0.5, 6]}


@pytest.mark.parametrize(
    ("content", "words", "notice"),
    [
        ("café 1 2\nnaïve 3 4\n".encode("cp1252"), ["café", "naïve"], "cp1252"),
        ("café 1 2\n".encode() + b"\xe6\x9d 3 4\n", ["café", "\ufffd"], "1 words aren't utf-8"),
        pytest.param(
            b"caf\xc3 1 2\n" + b"a 1 2\n" * 50_000 + "über 3 4".encode(),
            ["caf\ufffd", *"a" * 50_000, "über"],
            "1 words aren't utf-8",
            id="far apart",
        ),
        (b"the 1 2\na\0b 3 4\n", ["the", "a\ufffdb"], "1 words aren't utf-8"),
    ],
)
def test_other_bytes_get_a_notice_also_from_the_cache(content, words, notice, tmp_path, caplog):
    (tmp_path / "v").write_bytes(content)
    assert [load_word_vectors(tmp_path / "v").index for _ in range(2)] == [words, words]
    assert caplog.text.count(notice) == 2


def test_a_word_is_found_as_written_or_else_in_lower_case(tmp_path):
    (tmp_path / "v").write_text("4 2\nUS 1 2\nus 2 1\ncafé 0 1\nlate 1 1\n", encoding="utf-8")
    vectors = load_word_vectors(tmp_path / "v", max_words=3)
    rows = vectors.rows(["US", "Us", "late", "cafe\u0301"])
    assert (rows.values.tolist(), rows.lengths.tolist()) == ([0, 1, 2], [1, 1, 0, 1])
    assert vectors.embed(rows).any(1).tolist() == [True, True, False, True]


@pytest.fixture
def subword_model(tmp_path):
    """A Hugging Face folder whose tokenizer would pad and truncate if it were let."""
    pytest.importorskip("tokenizers")
    pieces = ["[UNK]", "the", "zq", "##x", "##y"]
    model = {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    padding = {"direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "[UNK]"}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "truncation": {
            "direction": "Right",
            "max_length": 2,
            "strategy": "LongestFirst",
            "stride": 0,
        },
        "padding": {**padding, "strategy": {"Fixed": 8}},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {
            **model,
            "max_input_chars_per_word": 99,
            "vocab": {p: n for n, p in enumerate(pieces)},
        },
    }
    folder = tmp_path / "tiny-bert"
    folder.mkdir()
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    torch.manual_seed(0)
    names = ["bert.embeddings.position_embeddings.weight", "bert.embeddings.word_embeddings.weight"]
    save_file({name: torch.randn(5, 6).half() for name in names}, folder / "model.safetensors")
    return folder


def test_a_word_is_cut_into_pieces_whole_and_unpadded(subword_model):
    rows = load_subword_vectors(str(subword_model)).rows(["zqxyx", "the"])
    assert (rows.values.tolist(), rows.lengths.tolist()) == ([2, 3, 4, 3, 1], [4, 1])


def test_a_llama_style_tokenizer_marks_a_words_start_once(subword_model):
    pieces = ["▁", "a", "t", "▁a", "▁at"]
    mark = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
    steps = [{"type": "Prepend", "prepend": "▁"}, mark]
    model = {
        "type": "BPE",
        "vocab": {p: n for n, p in enumerate(pieces)},
        "merges": ["▁ a", "▁a t"],
    }
    normalizer = {"type": "Sequence", "normalizers": steps}
    tokenizer = {"version": "1.0", "added_tokens": [], "normalizer": normalizer, "model": model}
    (subword_model / "tokenizer.json").write_text(json.dumps(tokenizer))
    vectors = load_subword_vectors(str(subword_model))
    rows = vectors.rows(["at", "aa"])
    assert (rows.values.tolist(), rows.lengths.tolist()) == ([4, 3, 1], [1, 2])
    # A model that was trained with the further piece still gets it.
    assert SubwordVectors(vectors.table, tokenizer).rows(["at"]).values.tolist() == [0, 4]


@pytest.mark.parametrize(
    "name",
    [
        "model.embeddings.tok_embeddings",
        "model.embed_tokens",
        "transformer.word_embedding",
        "backbone.embeddings",
        "wte",
    ],
)
def test_each_family_has_its_name_for_the_table(name, subword_model):
    others = {f"{n}.weight": torch.zeros(5, 6) for n in ("wpe", "position_embeddings", "lm_head")}
    save_file({f"{name}.weight": torch.ones(5, 6), **others}, subword_model / "model.safetensors")
    assert load_subword_vectors(str(subword_model)).table.equal(torch.ones(5, 6))


def test_sharded_weights(subword_model):
    whole = load_subword_vectors(str(subword_model)).table
    (subword_model / "model.safetensors").rename(subword_model / "part-2.safetensors")
    index = {
        "weight_map": {
            "x.weight": "absent",
            "bert.embeddings.word_embeddings.weight": "part-2.safetensors",
        }
    }
    (subword_model / "model.safetensors.index.json").write_text(json.dumps(index))
    assert load_subword_vectors(str(subword_model)).table.equal(whole)


def test_a_folder_that_is_no_model(tmp_path):
    message = refusal("train", *TINY, f"vectors.model={tmp_path}", f"hydra.run.dir={tmp_path}/run")
    assert "vectors.model" in message and "tokenizer.json" in message


@pytest.mark.parametrize("key", ["file", "model"])
def test_new_words_get_their_vectors_from_the_saved_model_alone(key, subword_model, tmp_path):
    (subword_model / "glove.txt").write_text("the 1 0 0\nzqx 0 1 0\nzqy 0 0 1\n")
    source = subword_model / "glove.txt" if key == "file" else subword_model
    nothing_else = [
        f"model.embedder.{size}=0" for size in ("word_size", "char_filters", "feature_size")
    ]
    result = train(tmp_path / "run", f"vectors.{key}={source}", *nothing_else)
    assert "% of train" in result.out
    shutil.rmtree(subword_model)

    tagger = padless.load(tmp_path / "run")
    x, y, x_again = (sentence.scores for sentence in tagger.tag([["zqx"], ["zqy"], ["zqx"]]))
    assert x == x_again != y
