"""Reading the subword embedding table and the tokenizer of a Hugging Face model."""

import json

import pytest
import torch
from safetensors.torch import save_file
from tiny_embeddings import write_subword_model

from padless.tagging.pretrained.hf_embeddings import load_subword_vectors
from padless.tagging.pretrained.vectors import SubwordVectors


@pytest.fixture
def subword_model(tmp_path):
    return write_subword_model(tmp_path / "tiny-bert")


def test_a_word_is_split_into_subwords_without_truncation_or_padding(subword_model):
    rows = load_subword_vectors(str(subword_model)).rows(["zqxyx", "the"])
    assert rows == [[2, 3, 4, 3], [1]]


def test_a_llama_style_tokenizer_marks_a_words_start_once(subword_model):
    subwords = ["▁", "a", "t", "▁a", "▁at"]
    mark = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
    steps = [{"type": "Prepend", "prepend": "▁"}, mark]
    model = {
        "type": "BPE",
        "vocab": {p: n for n, p in enumerate(subwords)},
        "merges": ["▁ a", "▁a t"],
    }
    normalizer = {"type": "Sequence", "normalizers": steps}
    tokenizer = {"version": "1.0", "added_tokens": [], "normalizer": normalizer, "model": model}
    (subword_model / "tokenizer.json").write_text(json.dumps(tokenizer))
    vectors = load_subword_vectors(str(subword_model))
    rows = vectors.rows(["at", "aa"])
    assert rows == [[4], [3, 1]]
    # A saved model whose tokenizer adds the prefix twice keeps the extra subword.
    assert SubwordVectors(vectors.table, tokenizer).rows(["at"]) == [[0, 4]]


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
def test_the_embedding_table_is_found_under_the_name_of_each_model_family(name, subword_model):
    others = {f"{n}.weight": torch.zeros(5, 6) for n in ("wpe", "position_embeddings", "lm_head")}
    save_file({f"{name}.weight": torch.ones(5, 6), **others}, subword_model / "model.safetensors")
    assert load_subword_vectors(str(subword_model)).table.equal(torch.ones(5, 6))


def test_the_embedding_table_is_found_in_sharded_weights(subword_model):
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
