"""Documents are cut into sentences, tagged among those of others, and put together again."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

from padless.tagging.formats.raw_text import TextSplitter
from padless.tagging.formats.tagged import Tagged


def by_document(
    texts: Iterator[str],
    splitter: TextSplitter,
    tag: Callable[[Iterator[Tagged]], Iterator[Tagged]],
) -> Iterator[Tagged]:
    """`tag` keeps the order of its sentences, so an empty one can mark a document's end."""
    waiting: deque[str] = deque()

    def sentences() -> Iterator[Tagged]:
        for text in texts:
            waiting.append(text)
            for tokens, places in splitter.split(text.splitlines(True)):
                yield Tagged(tokens, offsets=places)
            yield Tagged([])

    parts: list[Tagged] = []
    for sentence in tag(sentences()):
        if sentence.tokens:
            parts.append(sentence)
        else:
            text = waiting.popleft()
            whole = _joined(text, parts)
            if sentence.columns:
                whole.columns = {
                    name: _joined(text, [(part.columns or {})[name] for part in parts])
                    for name in sentence.columns
                }
            yield whole
            parts = []


def _joined(text: str, sentences: list[Tagged]) -> Tagged:
    whole, offsets, ranges = Tagged([]), list[tuple[int, int]](), []
    for sentence in sentences:
        at = len(whole.tokens)
        whole.tokens += sentence.tokens
        whole.tags += sentence.tags
        whole.scores += sentence.scores
        whole.entities += [
            replace(e, start=at + e.start, end=at + e.end, text=text[e.start_char : e.end_char])
            for e in sentence.entities
        ]
        offsets += sentence.offsets or []
        ranges.append((at, len(whole.tokens)))
    return replace(whole, offsets=offsets, sentences=ranges)
