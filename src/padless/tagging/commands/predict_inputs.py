"""Tagging the inputs of `padless predict`: documents, raw text, or tokenized sentences."""

from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from padless.tagging.formats import FileSource, Sentence
from padless.tagging.formats.record_writers import Fields
from padless.tagging.formats.tagged import Tagged

if TYPE_CHECKING:
    from padless.tagging.tagger import Tagger

# Each prediction is paired with the input's fields that are copied to the output, such as an id.
Records = Iterator[tuple[Fields, Tagged]]


def tag_documents(source: FileSource, tagger: "Tagger", splitting: dict[str, Any]) -> Records:
    """Tag each document of a file. `splitting` has the options for splitting it into tokens."""
    # The tagger reads ahead, so each document's fields are queued until its prediction arrives.
    pending_fields: deque[Fields] = deque()

    def texts() -> Iterator[str]:
        for document in source.documents():
            pending_fields.append(document.fields)
            yield document.text

    predictions = tagger.tag_documents(texts(), **splitting)
    return ((pending_fields.popleft(), tagged) for tagged in predictions)


def tag_raw_text(source: FileSource, tagger: "Tagger", splitting: dict[str, Any]) -> Records:
    """Split and tag raw text, and pair each sentence with the line number on which it starts."""
    lines = source.lines()  # A second pass over the file turns character offsets into line numbers.
    line_number = 0
    line_end = 0  # The character offset at which line `line_number` ends.
    for tagged in tagger.stream_text(source.lines(), **splitting):
        while tagged.offsets and line_end <= tagged.offsets[0][0]:
            line_number += 1
            line_end += len(next(lines))
        yield {"line": line_number}, tagged


def tag_sentences(source: FileSource, tagger: "Tagger") -> Records:
    """Tag tokenized sentences, and warn if they look unlike the model's training data."""
    # These modules import PyTorch, which --help shouldn't wait for.
    from padless.tagging.corpus.column_matching import feature_names
    from padless.tagging.serving.input_warnings import (
        warn_about_unseen_features,
        warn_about_unusual_tokens,
    )

    pending_fields: deque[Fields] = deque()
    vocabulary = tagger.blueprint.vocabulary
    # Maps each feature column's name in the file to the model's name for that column.
    model_names = feature_names(vocabulary, source.options)

    def sentences() -> Iterator[Sentence]:
        for sentence in warn_about_unusual_tokens(source.sentences(), vocabulary):
            pending_fields.append({"line": sentence.line} if source.format == "lines" else {})
            if sentence.columns:
                sentence.columns = {
                    model_names[name]: sentence.columns[name] for name in model_names
                }
            yield sentence

    predictions = tagger.stream(sentences())
    if model_names:
        predictions = warn_about_unseen_features(str(source.path), predictions, vocabulary)
    return ((pending_fields.popleft(), tagged) for tagged in predictions)
