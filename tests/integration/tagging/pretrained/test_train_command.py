"""The `train` command with pretrained vectors or a transformer."""

import shutil
import sys

import pytest
from helpers import refusal
from taggers import TINY, train
from tiny_embeddings import write_subword_model

import padless


@pytest.fixture
def subword_model(tmp_path):
    return write_subword_model(tmp_path / "tiny-bert")


def test_a_vectors_folder_without_a_tokenizer_is_rejected(tmp_path):
    message = refusal("train", *TINY, f"vectors.model={tmp_path}", f"hydra.run.dir={tmp_path}/run")
    assert "vectors.model" in message and "tokenizer.json" in message


@pytest.mark.parametrize("key", ["file", "model"])
def test_a_saved_model_embeds_unseen_words_without_the_original_vectors(
    key, subword_model, tmp_path
):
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


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["transformer.model=EMPTY"], "must be a folder, or a name"),
        (["transformer=bert"], "Did you mean transformer.model=bert?"),
        (["transformer.model=BERT", "transformer.lr=1e-5", "callbacks=swa"], "[0.001,1e-05]"),
        (["transformer.lr=1e-5"], "transformer.lr needs transformer.model"),
        (["transformer.model=BERT", "transformer.lr=0"], "transformer.lr must be"),
        (["transformer.model=BERT", "transformer.layer_groups=4"], "the model's 3 layers"),
        (["model.inputs.transformer_size=8"], "no effect without transformer.model"),
        (["transformer.model=BERT", "model.inputs.column_size=8"], "data.feature_columns"),
    ],
)
def test_bad_transformer_settings_are_rejected(overrides, cause, tiny_bert, tmp_path):
    given = [o.replace("EMPTY", str(tmp_path)).replace("BERT", str(tiny_bert)) for o in overrides]
    assert cause in refusal("train", *TINY, *given, f"hydra.run.dir={tmp_path}/run")


def test_without_transformers_installed_the_error_names_the_extra(tiny_bert, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    message = refusal("train", *TINY, f"transformer.model={tiny_bert}", f"hydra.run.dir={tmp_path}")
    assert 'pip install ".[transformers]"' in message
