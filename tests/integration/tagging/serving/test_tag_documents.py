"""Tests of `Tagger.tag_documents`, which tags raw texts of several sentences each."""

import re
from itertools import count, islice

import pytest
from taggers import sample_export

import padless


def test_a_tagged_document_equals_its_tagged_sentences_joined(ner_run, monkeypatch):
    monkeypatch.setattr("padless.tagging.tagger.WINDOW", 40)
    tagger, texts = padless.load(ner_run), ["", *(r["text"] for r in sample_export("test")), " "]
    documents = list(tagger.tag_documents(texts))
    assert sum(len(document.entities) for document in documents) > 10
    for text, document in zip(texts, documents, strict=True):
        sentences = tagger.tag_text(text)
        assert [document.tags[a:b] for a, b in document.sentences] == [s.tags for s in sentences]
        assert document.scores == [score for s in sentences for score in s.scores]
        assert document.tokens == [text[a:b] for a, b in document.offsets]
        assert [e.text for e in document.entities] == [
            e.text for s in sentences for e in s.entities
        ]
        for e in document.entities:
            assert document.offsets[e.start][0] == e.start_char
            assert document.offsets[e.end - 1][1] == e.end_char


@pytest.mark.parametrize("text", ["", "Paris is near."])
def test_documents_are_read_lazily_and_share_batches(text, ner_run, monkeypatch):
    monkeypatch.setattr("padless.tagging.tagger.WINDOW", 60)
    taken = count()
    endless = (text for _ in taken)
    assert len(list(islice(padless.load(ner_run).tag_documents(endless), 3))) == 3
    assert 10 <= next(taken) <= 61


def test_tag_documents_accepts_missing_texts_and_rejects_wrong_arguments(ner_run):
    tagger = padless.load(ner_run)
    assert [d.tokens for d in tagger.tag_documents([None, float("nan")])] == [[], []]
    (document,) = tagger.tag_documents(["a-b c"], tokenizer=lambda text: text.split("-"))
    assert document.tokens == ["a", "-", "b c"]
    for texts, options, message in [
        ("One text", {}, "several texts"),
        (["a", ["b"]], {}, "texts[1]"),
        (["a"], {"lang": "de"}, "lang is not an option"),
    ]:
        with pytest.raises(TypeError, match=re.escape(message)):
            list(tagger.tag_documents(texts, **options))
