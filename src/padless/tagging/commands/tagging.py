"""What `predict` makes of its input: documents, raw text, or sentences that have their tokens."""

from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from padless.tagging.formats import Sentence, Source
from padless.tagging.formats.record_writers import Fields
from padless.tagging.formats.tagged import Tagged

if TYPE_CHECKING:
    from padless.tagging.tagger import Tagger

Records = Iterator[tuple[Fields, Tagged]]


def of_documents(source: Source, tagger: "Tagger", splitting: dict[str, Any]) -> Records:
    waiting: deque[Fields] = deque()  # the tagger reads ahead

    def texts() -> Iterator[str]:
        for document in source.documents():
            waiting.append(document.fields)
            yield document.text

    return ((waiting.popleft(), tagged) for tagged in tagger.tag_documents(texts(), **splitting))


def of_raw_text(source: Source, tagger: "Tagger", splitting: dict[str, Any]) -> Records:
    lines, line, end = source.lines(), 0, 0
    for tagged in tagger.stream_text(source.lines(), **splitting):
        while tagged.offsets and end <= tagged.offsets[0][0]:
            line, end = line + 1, end + len(next(lines))
        yield {"line": line}, tagged


def of_sentences(source: Source, tagger: "Tagger") -> Records:
    from padless.tagging.corpus.columns import (
        feature_names,  # with PyTorch, which is slow to import
    )
    from padless.tagging.serving.unlike import watched, with_features_watched

    waiting: deque[Fields] = deque()
    vocabulary = tagger.blueprint.vocabulary
    names = feature_names(vocabulary, source.options)

    def sentences() -> Iterator[Sentence]:
        for sentence in watched(source.sentences(), vocabulary):
            waiting.append({"line": sentence.line} if source.format == "lines" else {})
            if sentence.columns:
                sentence.columns = {names[name]: sentence.columns[name] for name in names}
            yield sentence

    answers = tagger.stream(sentences())
    if names:
        answers = with_features_watched(str(source.path), answers, vocabulary)
    return ((waiting.popleft(), tagged) for tagged in answers)
