"""From a text with spans to sentences with BIO tags.

For training, the spans help: an entity's edge splits a token, and no sentence ends inside one.
A tagger gets no such help, so for scoring each sentence also says how it is split without.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, pairwise

from padless.tagging.formats.raw_text import TextSplitter
from padless.tagging.formats.reader import MisalignedSpan, RawTokenization, Sentence
from padless.tagging.formats.spans.overlaps import Span
from padless.tagging.formats.tokenizers import Place, trimmed


def tagged_sentences(
    text: str, spans: Sequence[Span], splitter: TextSplitter, tokens: Sequence[Place] | None = None
) -> Iterator[Sentence]:
    """`spans` are flat and trimmed. `tokens`, if given, cover all but the spaces."""
    raw = [places for _, places in splitter.split(text.splitlines(True))]
    places = split_at(text, tokens or chain(*raw), chain(*(span[:2] for span in spans)))
    tags, starts = bio_tags(places, spans), [start for start, _ in places]
    span_starts = [span.start for span in spans]

    # A sentence can start only with a token, and not with one that continues an entity.
    may_start = {start for start, tag in zip(starts, tags, strict=True) if tag[0] != "I"}
    firsts = [n for n, sentence in enumerate(raw) if sentence[0][0] in may_start]
    for first, after in pairwise([*firsts, len(raw)]):
        edges = raw[first][0][0], raw[after - 1][-1][1]
        part = slice(*(bisect_left(starts, edge) for edge in edges))
        sentence = Sentence(_words(text, places[part]), tags[part], offsets=places[part])
        if raw[first:after] != [places[part]]:
            inside = spans[slice(*(bisect_left(span_starts, edge) for edge in edges))]
            sentence.unaided = _unaided(text, inside, raw[first:after])
        yield sentence


def split_at(text: str, places: Iterable[Place], edges: Iterable[int]) -> list[Place]:
    cuts, found = sorted(set(edges)), []
    for start, end in places:
        if inner := cuts[bisect_right(cuts, start) : bisect_left(cuts, end)]:
            pieces = (trimmed(text, a, b) for a, b in pairwise([start, *inner, end]))
            found += [(a, b) for a, b in pieces if a < b]
        else:
            found.append((start, end))
    return found


def bio_tags(places: Sequence[Place], spans: Iterable[Span]) -> list[str]:
    """Each span must start and end with a token."""
    starts, tags = [start for start, _ in places], ["O"] * len(places)
    for start, end, kind in spans:
        first, after = bisect_left(starts, start), bisect_left(starts, end)
        tags[first:after] = [f"B-{kind}"] + [f"I-{kind}"] * (after - first - 1)
    return tags


def _unaided(text: str, spans: Sequence[Span], sentences: list[list[Place]]) -> RawTokenization:
    places, bounds = list(chain(*sentences)), [0, *accumulate(map(len, sentences))]
    starts, ends = zip(*places, strict=True)
    within_reach, lost = [], []
    for span in spans:
        first, after = bisect_right(ends, span.start), bisect_left(starts, span.end)
        in_one_sentence = bisect_right(bounds, first) == bisect_left(bounds, after)
        if in_one_sentence and (starts[first], ends[after - 1]) == span[:2]:
            within_reach.append(span)
        else:
            lost.append(MisalignedSpan(first, after, span.type, text[span.start : span.end]))
    return RawTokenization(_words(text, places), bio_tags(places, within_reach), bounds, lost)


def _words(text: str, places: Sequence[Place]) -> list[str]:
    return [text[start:end] for start, end in places]
