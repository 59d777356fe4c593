"""Each family of models that docs/transformers.md names works, or is refused, as it says."""

import io
import json
import re

import numpy as np
import pytest
import torch
from helpers import ROOT
from taggers import assert_alike, sample, tiny_module
from tiny_transformers import write_transformer
from transformer_vectors import TEXT, corpus_of, transformers, word_vectors

import padless
from padless.tagging.pretrained.hf_embeddings import load_subword_vectors
from padless.tagging.pretrained.subwords import Subwords
from padless.tagging.pretrained.transformer import load_transformer

DOCS = (ROOT / "docs/transformers.md").read_text(encoding="utf-8")
SETTINGS = {  # What else a family needs to be tiny.
    "distilbert": {"hidden_dim": 8},
    "longformer": {"attention_window": 4},
    "squeezebert": {"embedding_size": 8},
    "deberta-v2": {"relative_attention": True, "position_biased_input": False},
}


def families(result):
    """Return the `model_type`s in the row of the docs' table that starts with `result`."""
    (row,) = re.findall(rf"^\| {result}.*", DOCS, re.MULTILINE)
    return re.findall(r"\(`(.+?)`\)", row)


def write_family(folder, family):
    return str(write_transformer(folder, family, **SETTINGS.get(family, {})))


@pytest.mark.parametrize("family", families("works"))
def test_a_family_gives_the_vectors_of_its_own_model_and_can_be_tuned_and_saved(family, tmp_path):
    folder = write_family(tmp_path / "source", family)
    data = padless.TaggingData(sample()[:9], val=False, transformer={"model": folder, "lr": 0.1})
    transformer = data.vocabulary.transformer

    # The first sentence is padded, because it shares a batch with one that needs several windows.
    words = ["the", "door"]
    found = word_vectors(transformer, [words, ["the"] * 30])[:2, -8:]
    ids = transformers.AutoTokenizer.from_pretrained(folder)(" the door").input_ids
    model = transformers.AutoModel.from_pretrained(folder)
    states = model(torch.tensor([ids]), output_hidden_states=True).hidden_states[-1][0, 1:-1]
    parts = torch.layer_norm(states, [8]).split(transformer.tokenize_words(words).lengths.tolist())
    expected = torch.stack([part.mean(0) for part in parts])
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)

    module = tiny_module(data)
    module.loss(module.collate(sample()[:2])).backward()
    assert module.network.inputs.transformer.model.get_input_embeddings().weight.grad.any()
    module.save(tmp_path / "model")
    tagger = padless.Tagger(module.blueprint, module.network)
    assert_alike(padless.load(tmp_path / "model").tag(TEXT[:2]), tagger.tag(TEXT[:2]))


@pytest.mark.parametrize("family", families("refused: it has a decoder"))
def test_a_family_with_a_decoder_is_refused(family, tmp_path):
    transformers.AutoConfig.for_model(family).save_pretrained(tmp_path)
    with pytest.raises(padless.ConfigError, match="decoder"):
        load_transformer(str(tmp_path), None)


@pytest.mark.parametrize("family", families("refused: its vectors change"))
def test_a_family_that_reads_its_padding_is_refused(family, tmp_path):
    with pytest.raises(padless.ConfigError, match="padding changes"):
        load_transformer(write_family(tmp_path, family), None)


@pytest.mark.parametrize("name", ["PhobertTokenizer", "BertweetTokenizer"])
def test_a_tokenizer_that_is_written_in_python_is_refused(name, tmp_path):
    vocab, merges = tmp_path / "vocab.txt", tmp_path / "bpe.codes"
    vocab.write_text("a 1\na@@ 1\nb 1\n")
    merges.write_text("a b 1\n")
    tokenizer = getattr(transformers, name)(str(vocab), str(merges))
    folder = write_transformer(tmp_path / "model", "roberta", tokenizer)
    with pytest.raises(padless.ConfigError, match=f"{name}.*fast tokenizer"):
        padless.TaggingData(sample("val"), transformer=folder).setup()


@pytest.fixture(scope="module")
def deberta_v3(tmp_path_factory):
    """A folder whose tokenizer, like that of the published DeBERTa-v3, is only an spm.model."""
    sentencepiece = pytest.importorskip("sentencepiece")
    folder = write_transformer(tmp_path_factory.mktemp("deberta"), "deberta-v2")
    (folder / "tokenizer.json").unlink()
    (folder / "tokenizer_config.json").write_text(json.dumps({"vocab_type": "spm"}))
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=map(" ".join, TEXT),
        model_writer=model,
        vocab_size=100,
        num_threads=1,
        minloglevel=2,
        **{"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3},
        **{"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"},
    )
    (folder / "spm.model").write_bytes(model.getvalue())
    return folder


def test_a_sentencepiece_file_gives_the_ids_of_sentencepiece(deberta_v3):
    import sentencepiece

    reference = sentencepiece.SentencePieceProcessor(str(deberta_v3 / "spm.model"))
    transformer = load_transformer(str(deberta_v3), None)
    (batch,) = Subwords(corpus_of([TEXT[0][:3]]), transformer).windows(np.arange(1))
    assert batch.ids.tolist() == [[1, *reference.encode(" ".join(TEXT[0][:3])), 2]]


@pytest.mark.parametrize("package", ["sentencepiece", "protobuf"])
def test_a_missing_package_for_a_sentencepiece_file_is_named(package, deberta_v3, monkeypatch):
    monkeypatch.setattr(transformers.utils, f"is_{package}_available", lambda: False)
    monkeypatch.setitem(
        transformers.utils.import_utils.BACKENDS_MAPPING, package, (lambda: False, "{0} is missing")
    )
    with pytest.raises(padless.ConfigError, match=r"sentencepiece and protobuf: pip install"):
        load_transformer(str(deberta_v3), None)


def test_vectors_need_a_sentencepiece_tokenizer_to_be_saved_as_json(deberta_v3, tmp_path):
    with pytest.raises(padless.ConfigError, match=r"with tokenizer\.json"):
        load_subword_vectors(str(deberta_v3))
    tokenizer = transformers.AutoTokenizer.from_pretrained(deberta_v3)
    tokenizer.save_pretrained(tmp_path)
    transformers.AutoModel.from_pretrained(deberta_v3).save_pretrained(tmp_path)
    rows = load_subword_vectors(str(tmp_path)).rows(["door"])
    assert rows == [tokenizer("door", add_special_tokens=False).input_ids]
