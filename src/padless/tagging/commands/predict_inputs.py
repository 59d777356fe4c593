"""What `predict` makes of its input: documents, raw text, or sentences that have their tokens."""

from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from padless.tagging.formats import FileSource, Sentence
from padless.tagging.formats.record_writers import Fields
from padless.tagging.formats.tagged import Tagged

if TYPE_CHECKING:
    from padless.tagging.tagger import Tagger

Records = Iterator[tuple[Fields, Tagged]]


def tag_documents(source: FileSource, tagger: "Tagger", splitting: dict[str, Any]) -> Records:
    waiting: deque[Fields] = deque()  # the tagger reads ahead

    def texts() -> Iterator[str]:
        for document in source.documents():
            waiting.append(document.fields)
            yield document.text

    return ((waiting.popleft(), tagged) for tagged in tagger.tag_documents(texts(), **splitting))


def tag_raw_text(source: FileSource, tagger: "Tagger", splitting: dict[str, Any]) -> Records:
    lines, line, end = source.lines(), 0, 0
    for tagged in tagger.stream_text(source.lines(), **splitting):
        while tagged.offsets and end <= tagged.offsets[0][0]:
            line, end = line + 1, end + len(next(lines))
        yield {"line": line}, tagged


def tag_sentences(source: FileSource, tagger: "Tagger") -> Records:
    from padless.tagging.corpus.column_matching import (
        feature_names,  # with PyTorch, which is slow to import
    )
    from padless.tagging.serving.input_warnings import (
        warn_about_unseen_features,
        warn_about_unusual_tokens,
    )

    waiting: deque[Fields] = deque()
    vocabulary = tagger.blueprint.vocabulary
    names = feature_names(vocabulary, source.options)

    def sentences() -> Iterator[Sentence]:
        for sentence in warn_about_unusual_tokens(source.sentences(), vocabulary):
            waiting.append({"line": sentence.line} if source.format == "lines" else {})
            if sentence.columns:
                sentence.columns = {names[name]: sentence.columns[name] for name in names}
            yield sentence

    answers = tagger.stream(sentences())
    if names:
        answers = warn_about_unseen_features(str(source.path), answers, vocabulary)
    return ((waiting.popleft(), tagged) for tagged in answers)
