"""Which line ends are only those of wrapped text, and which end a sentence."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

LONGEST_BLOCK = 50_000  # characters held at a time, or twice that if no sentence ends
PAGE_WIDTHS = range(50, 121)
FULL = 0.8  # of the width: many programs wrap by the eye, not by the count
STOP = r"""[.!?…。！？]["'”’»)\]]*"""
ENDS_A_SENTENCE, INNER_STOP = re.compile(rf"{STOP}\s*$"), re.compile(rf"{STOP} +\w")


def paragraphs(lines: Iterable[str], line_breaks: str) -> Iterator[str]:
    """All the text, cut at each line end that ends a sentence. A blank line always does."""
    if line_breaks == "sentence":
        yield from lines
        return
    for block in _blocks(lines):
        ends = _hard_ends(block) if line_breaks == "auto" and len(block) > 1 else []
        for start, end in pairwise([0, *ends, len(block)]):
            yield "".join(block[start:end])


def _blocks(lines: Iterable[str]) -> Iterator[list[str]]:
    block, size = [], 0
    for line in lines:
        block.append(line)
        size += len(line)
        too_long = size > LONGEST_BLOCK * (1 if ENDS_A_SENTENCE.search(line[-20:]) else 2)
        if line.isspace() or too_long:
            yield block
            block, size = [], 0
    yield block


def _hard_ends(block: list[str]) -> list[int]:
    lines = [line.strip() for line in block if not line.isspace()]
    pairs, lengths = list(pairwise(lines)), sorted(map(len, lines))
    width = lengths[len(lengths) * 9 // 10]  # not the longest, which may be an address
    full = [len(a) + 1 + len(b.partition(" ")[0]) > FULL * width for a, b in pairs]
    lower = [b[:1].islower() for _, b in pairs]
    unended = [n for n, (a, _) in enumerate(pairs) if not ENDS_A_SENTENCE.search(a[-20:])]

    # Wrapped prose has full stops, yet its sentences run on, and then the next word didn't fit.
    inner_stops = sum(bool(INNER_STOP.search(line)) for line in lines)
    is_one_sentence = not lines[0][0].islower() and ENDS_A_SENTENCE.search(lines[-1][-20:])
    is_prose = (is_one_sentence or 8 * inner_stops >= len(lines)) and 3 * len(unended) >= len(pairs)
    short = sum(not full[n] for n in unended if n)  # the first line may be a title
    is_filled = any(full[n] for n in unended) and short <= len(unended) / 5
    # The items of a list may be of one length too, so other widths need another sign.
    go_on = not lines[0][0].islower() and 2 * sum(lower[n] for n in unended) >= len(unended)
    is_set = width in PAGE_WIDTHS or go_on or min(inner_stops, len(unended)) > 1

    wrapped = is_prose and is_filled and is_set
    runs_on = [
        (wrapped and (full[n] or lower[n])) or (lower[n] and a.endswith(","))
        for n, (a, _) in enumerate(pairs)
    ]
    return [n for n, soft in enumerate(runs_on, 1) if not soft]
