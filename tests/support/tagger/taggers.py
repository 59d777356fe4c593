"""Tiny taggers, small datasets to train them on, and assertions about their results."""

import json
from pathlib import Path

import pytest
import torch
from helpers import assert_identical, checkpoint, metrics, run
from safetensors.torch import load_file

import padless
from padless.data.collate import Collate, TagColumn
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.download import SAMPLE
from padless.tagging.corpus.lexicon import Lexicon
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats import Sentence, read

# Overrides for a model that trains on the sample in about a second.
TINY = [
    "trainer.accelerator=cpu",
    "trainer.max_epochs=1",
    "model.encoder.hidden_size=16",
    "model.embedder.word_size=12",
    "model.embedder.char_size=6",
    "model.embedder.char_filters=10",
    "model.embedder.feature_size=8",
    "model.embedder.pretrained_size=4",
]
# The same sizes, as arguments of TaggingModule.
TINY_PARTS = {
    "encoder": {"hidden_size": 16},
    "embedder": {
        "word_size": 12,
        "char_size": 6,
        "char_filters": 10,
        "feature_size": 8,
        "pretrained_size": 4,
    },
}


def sample_data(column="upos", **options):
    """Return a `TaggingData` with the three splits of the built-in sample."""
    paths = [SAMPLE / f"{split}.tsv" for split in ("train", "val", "test")]
    return padless.TaggingData(*paths, tag_column=column, **options)


def tiny_module(data, **settings):
    """Return an untrained `TaggingModule` with the sizes of `TINY`."""
    return padless.TaggingModule.for_data(data, **{**TINY_PARTS, "seed": 0, **settings})


def train(folder, *overrides):
    """Run `padless train` on a tiny model in this process, and assert that it succeeds."""
    result = run("train", *TINY, *overrides, f"hydra.run.dir={folder}")
    assert result.code == 0, result.err
    return result


def scores(folder):
    """Return a run's validation and test metrics, without the timings of training."""
    return {key: value for key, value in metrics(folder).items() if not key.startswith("train/")}


def best_weights(folder):
    """Load the weights of the model that a run has saved."""
    return load_file(Path(folder) / "model" / "weights.safetensors")


def assert_same_run(resumed, unbroken):
    """Assert that two run folders hold identical weights, scores and step and token counts."""
    for part in ("state_dict", "global_step"):
        assert_identical(checkpoint(resumed)[part], checkpoint(unbroken)[part])
    assert_identical(best_weights(resumed), best_weights(unbroken))
    assert scores(resumed) == scores(unbroken)
    tokens = [checkpoint(folder)["progress"]["totals"]["tokens"] for folder in (resumed, unbroken)]
    assert tokens[0] == tokens[1]


def assert_alike(found, expected):
    """Assert that two lists of tagged sentences are equal, except for rounding in the scores."""
    for one, other in zip(found, expected, strict=True):
        assert (one.tokens, one.tags) == (other.tokens, other.tags)
        assert one.scores == pytest.approx(other.scores, abs=2e-5)
        for a, b in zip(one.entities, other.entities, strict=True):
            assert vars(a) == vars(b) | {"score": pytest.approx(b.score, abs=2e-5)}
        assert list(one.columns or ()) == list(other.columns or ())
        assert_alike(*((sentence.columns or {}).values() for sentence in (one, other)))


def sample(split="train", column="upos"):
    """Return the sentences of one split of the built-in sample."""
    return list(read(SAMPLE / f"{split}.tsv", tag_column=column))


def sample_pairs(split, column="upos"):
    """Return one split of the sample as `(tokens, tags)` pairs."""
    return [(sentence.tokens, sentence.tags) for sentence in sample(split, column)]


def sentences_with_hints(count, hints=("left", "right")):
    """Return sentences of identical words, whose tags follow from the column `hint` alone."""
    rows = torch.randint(2, (count, 4), generator=torch.Generator().manual_seed(count)).tolist()
    return [
        padless.Sentence(
            ["word"] * 4, ["LR"[n] for n in row], columns={"hint": [hints[n] for n in row]}
        )
        for row in rows
    ]


def sentences_of(*lines):
    """Make sentences from lines such as `Oslo/B-LOC wins/O`."""
    pairs = [[word.rsplit("/", 1) for word in line.split()] for line in lines]
    return [Sentence([a for a, _ in row], [b for _, b in row]) for row in pairs]


def write_columns(path, sentences):
    """Write sentences with one token and its tag on each line. Return the path."""
    rows = [
        "".join(f"{a}\t{b}\n" for a, b in zip(s.tokens, s.tags, strict=True)) for s in sentences
    ]
    path.write_text("\n".join(rows) + "\n", encoding="utf-8")
    return path


def collate_for(sentences, strategy, vocabulary=None):
    """Return a function from sentence ids to a `Batch`, and the vocabulary that it uses."""
    corpus = Corpus.from_sentences(sentences)
    vocabulary = vocabulary or Vocabulary().grown(corpus)
    gold = vocabulary.tags.adopt(corpus.tag_names, corpus.tags, corpus.offsets)
    lexicon = Lexicon(corpus.words, vocabulary)
    return Collate(corpus, lexicon, strategy, [TagColumn(gold.tags)]), vocabulary


def decode_batches(loader):
    """Decode the ids in a loader's batches, and return `(tokens, tags)` for each sentence."""
    found = []
    for batch in loader:
        names = iter(batch.tag_names[tag] for tag in batch.tags.tolist())
        found += [(tokens, [next(names) for _ in tokens]) for tokens in batch.sentences()]
    return found


def write_records(path, records):
    """Write dicts as JSON Lines. Return the path."""
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def spans_in(sentences):
    """Return the entities of sentences with offsets and BIO tags, as `[start, end, type]`."""
    spans = []
    for sentence in sentences:
        assert not sentence.tags[0].startswith("I-")
        for (start, end), tag in zip(sentence.offsets, sentence.tags, strict=True):
            if tag.startswith("B-"):
                spans.append([start, end, tag[2:]])
            elif tag != "O":
                assert tag == f"I-{spans[-1][2]}"
                spans[-1][1] = end
    return spans


def sample_export(split):
    """Return the sample's entities in doccano's export format, with two sentences per text."""
    records = []
    for number, sentence in enumerate(sample(split, "ner")):
        if number % 2 == 0:
            records.append({"id": number, "text": "", "label": []})
        record, sentence.offsets = records[-1], []
        for token in sentence.tokens:
            record["text"] += " " * token[0].isalnum()
            sentence.offsets.append((len(record["text"]), len(record["text"]) + len(token)))
            record["text"] += token
        record["label"] += spans_in([sentence])
    return records
