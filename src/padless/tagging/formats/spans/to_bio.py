"""Converting a text with entity spans into tokenized sentences with BIO tags.

For training, the tokens are adjusted to the spans: a token is split at an entity's edge, and no
sentence ends inside an entity. At prediction time the spans are unknown, so for scoring each
sentence also keeps its raw tokenization, which is found without looking at the spans.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, pairwise

from padless.tagging.formats.raw_text import TextSplitter
from padless.tagging.formats.reader import MisalignedSpan, RawTokenization, Sentence
from padless.tagging.formats.spans.overlaps import Span
from padless.tagging.formats.tokenizers import CharSpan, trimmed


def tagged_sentences(
    text: str,
    spans: Sequence[Span],
    splitter: TextSplitter,
    tokens: Sequence[CharSpan] | None = None,
) -> Iterator[Sentence]:
    """Yield the sentences of `text`, with BIO tags and character offsets.

    `spans` must be sorted, without overlaps, and without whitespace at their edges. `tokens`, if
    given, replace the splitter's tokens, and must cover all of the text except its whitespace.
    """
    raw_sentences = [offsets for _, offsets in splitter.split(text.splitlines(keepends=True))]
    span_edges = [edge for span in spans for edge in (span.start, span.end)]
    offsets = split_at(text, tokens or chain.from_iterable(raw_sentences), span_edges)
    tags = bio_tags(offsets, spans)
    token_starts = [start for start, _ in offsets]
    span_starts = [span.start for span in spans]

    # A raw sentence is merged into the one before if it starts inside a token or an entity.
    valid_starts = {start for start, tag in zip(token_starts, tags, strict=True) if tag[0] != "I"}
    group_starts = [i for i, raw in enumerate(raw_sentences) if raw[0][0] in valid_starts]
    for first, after_last in pairwise([*group_starts, len(raw_sentences)]):
        group = raw_sentences[first:after_last]
        start_char, end_char = group[0][0][0], group[-1][-1][1]
        part = slice(bisect_left(token_starts, start_char), bisect_left(token_starts, end_char))
        sentence = Sentence(_token_texts(text, offsets[part]), tags[part], offsets=offsets[part])
        if group != [offsets[part]]:
            inner = spans[bisect_left(span_starts, start_char) : bisect_left(span_starts, end_char)]
            sentence.unaided = _raw_tokenization(text, inner, group)
        yield sentence


def split_at(text: str, tokens: Iterable[CharSpan], edges: Iterable[int]) -> list[CharSpan]:
    """Return the offsets of `tokens`, with each token split at any of the `edges` inside it."""
    cuts = sorted(set(edges))
    offsets = []
    for start, end in tokens:
        if inner := cuts[bisect_right(cuts, start) : bisect_left(cuts, end)]:
            parts = (trimmed(text, a, b) for a, b in pairwise([start, *inner, end]))
            offsets += [(a, b) for a, b in parts if a < b]
        else:
            offsets.append((start, end))
    return offsets


def bio_tags(tokens: Sequence[CharSpan], spans: Iterable[Span]) -> list[str]:
    """Return the BIO tag of each token. Every span must start and end at a token boundary."""
    starts = [start for start, _ in tokens]
    tags = ["O"] * len(tokens)
    for start, end, label in spans:
        first, after_last = bisect_left(starts, start), bisect_left(starts, end)
        tags[first:after_last] = [f"B-{label}"] + [f"I-{label}"] * (after_last - first - 1)
    return tags


def _raw_tokenization(
    text: str, spans: Sequence[Span], sentences: list[list[CharSpan]]
) -> RawTokenization:
    """Tag the raw `sentences` with the spans that fit their tokens, and list the other spans."""
    offsets = list(chain.from_iterable(sentences))
    bounds = [0, *accumulate(map(len, sentences))]
    starts, ends = zip(*offsets, strict=True)
    aligned, misaligned = [], []
    for span in spans:
        # The span overlaps the tokens `first:after_last`.
        first, after_last = bisect_right(ends, span.start), bisect_left(starts, span.end)
        in_one_sentence = bisect_right(bounds, first) == bisect_left(bounds, after_last)
        if in_one_sentence and (starts[first], ends[after_last - 1]) == (span.start, span.end):
            aligned.append(span)
        else:
            mention = text[span.start : span.end]
            misaligned.append(MisalignedSpan(first, after_last, span.type, mention))
    tags = bio_tags(offsets, aligned)
    return RawTokenization(_token_texts(text, offsets), tags, bounds, misaligned)


def _token_texts(text: str, offsets: Sequence[CharSpan]) -> list[str]:
    return [text[start:end] for start, end in offsets]
