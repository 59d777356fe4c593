"""What `predict` makes of its input: documents, raw text, or sentences that have their tokens."""

from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from padless.formats import Source
from padless.formats.record_writers import Fields
from padless.formats.tagged import Tagged

if TYPE_CHECKING:
    from padless.tagger import Tagger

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
    from padless.inference.unlike import watched  # with PyTorch, which is slow to import

    waiting: deque[Fields] = deque()

    def tokens() -> Iterator[list[str]]:
        for sentence in watched(source.sentences(), tagger.blueprint.vocabulary):
            waiting.append({"line": sentence.line} if source.format == "lines" else {})
            yield sentence.tokens

    return ((waiting.popleft(), tagged) for tagged in tagger.stream(tokens()))
