"""Tagging whole documents: split into sentences, tag in shared batches, and join the results."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

from padless.tagging.formats.raw_text import TextSplitter
from padless.tagging.formats.tagged import Tagged


def tag_by_document(
    texts: Iterator[str],
    splitter: TextSplitter,
    tag: Callable[[Iterator[Tagged]], Iterator[Tagged]],
) -> Iterator[Tagged]:
    """Yield one `Tagged` for each text. `tag` tags a stream of sentences, and keeps their order."""
    pending_texts: deque[str] = deque()  # texts that were split, but not yet yielded

    def sentences() -> Iterator[Tagged]:
        for text in texts:
            pending_texts.append(text)
            for tokens, offsets in splitter.split(text.splitlines(True)):
                yield Tagged(tokens, offsets=offsets)
            yield Tagged([])  # An empty sentence marks the end of a document.

    parts: list[Tagged] = []  # the current document's tagged sentences
    for sentence in tag(sentences()):
        if sentence.tokens:
            parts.append(sentence)
        else:
            text = pending_texts.popleft()
            document = _join_sentences(text, parts)
            if sentence.columns:  # The model predicts several tag columns.
                document.columns = {
                    name: _join_sentences(text, [(part.columns or {})[name] for part in parts])
                    for name in sentence.columns
                }
            yield document
            parts = []


def _join_sentences(text: str, sentences: list[Tagged]) -> Tagged:
    """Concatenate the sentences of `text`, with token indices counted from the document's start."""
    document = Tagged([])
    offsets: list[tuple[int, int]] = []
    sentence_ranges = []
    for sentence in sentences:
        first = len(document.tokens)
        document.tokens += sentence.tokens
        document.tags += sentence.tags
        document.scores += sentence.scores
        document.entities += [
            replace(
                entity,
                start=first + entity.start,
                end=first + entity.end,
                text=text[entity.start_char : entity.end_char],
            )
            for entity in sentence.entities
        ]
        offsets += sentence.offsets or []
        sentence_ranges.append((first, len(document.tokens)))
    return replace(document, offsets=offsets, sentences=sentence_ranges)
