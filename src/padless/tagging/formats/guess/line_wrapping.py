"""Telling the line breaks that end a sentence from those that only wrap a long line of raw text."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

# A block of lines ends at the first sentence end after this many characters, or at twice as many.
LONGEST_BLOCK = 50_000
PAGE_WIDTHS = range(50, 121)  # the usual widths of wrapped text, in characters
# A line is "full" if the next word would take it past this fraction of the width. It is below 1,
# because many programs wrap by the width on the screen, and not by the number of characters.
FULL_FRACTION = 0.8
FINAL_PUNCTUATION = r"""[.!?…。！？]["'”’»)\]]*"""  # with any closing quotes and brackets
SENTENCE_END_AT_END = re.compile(rf"{FINAL_PUNCTUATION}\s*$")
SENTENCE_END_INSIDE = re.compile(rf"{FINAL_PUNCTUATION} +\w")


def paragraphs(lines: Iterable[str], line_breaks: str) -> Iterator[str]:
    """Yield all the text, cut at each line break that ends a sentence. A blank line always does.

    With `line_breaks="sentence"`, every line break ends a sentence. With "space", a line break is
    just a space. With "auto", it is a space only where the text seems to be wrapped.
    """
    if line_breaks == "sentence":
        yield from lines
        return
    for block in _blocks(lines):
        ends = _hard_breaks(block) if line_breaks == "auto" and len(block) > 1 else []
        for start, end in pairwise([0, *ends, len(block)]):
            yield "".join(block[start:end])


def _blocks(lines: Iterable[str]) -> Iterator[list[str]]:
    """Group lines into blocks that end at a blank line, or when they get too long to hold."""
    block, size = [], 0
    for line in lines:
        block.append(line)
        size += len(line)
        too_long = size > LONGEST_BLOCK * (1 if SENTENCE_END_AT_END.search(line[-20:]) else 2)
        if line.isspace() or too_long:
            yield block
            block, size = [], 0
    yield block


def _hard_breaks(block: list[str]) -> list[int]:
    """Return the indices of the lines that follow a real line break, not one due to wrapping."""
    lines = [line.strip() for line in block if not line.isspace()]
    pairs = list(pairwise(lines))  # Item `i` here and below is about the break after line `i`.
    lengths = sorted(map(len, lines))
    width = lengths[len(lengths) * 9 // 10]  # the 90th percentile, as the longest may be a URL
    is_full = [len(a) + 1 + len(b.partition(" ")[0]) > FULL_FRACTION * width for a, b in pairs]
    next_is_lower = [b[:1].islower() for _, b in pairs]
    mid_sentence = [i for i, (a, _) in enumerate(pairs) if not SENTENCE_END_AT_END.search(a[-20:])]

    # The block is wrapped text if it passes three tests.
    # 1. It has sentence punctuation, and yet many lines end in mid-sentence.
    starts_sentence = not lines[0][0].islower()
    num_inner_ends = sum(bool(SENTENCE_END_INSIDE.search(line)) for line in lines)
    is_complete = starts_sentence and SENTENCE_END_AT_END.search(lines[-1][-20:])
    has_sentences = is_complete or 8 * num_inner_ends >= len(lines)
    is_prose = has_sentences and 3 * len(mid_sentence) >= len(pairs)
    # 2. The lines that end in mid-sentence are nearly all full. Line 0 may be a short title.
    num_short = sum(not is_full[i] for i in mid_sentence if i > 0)
    is_filled = any(is_full[i] for i in mid_sentence) and num_short <= len(mid_sentence) / 5
    # 3. It isn't a list, whose items may have similar lengths too. An unusual width needs more
    # evidence: lines that continue in lower case, or sentences that end inside lines.
    continues_in_lower_case = starts_sentence and (
        2 * sum(next_is_lower[i] for i in mid_sentence) >= len(mid_sentence)
    )
    is_not_a_list = (
        width in PAGE_WIDTHS
        or continues_in_lower_case
        or min(num_inner_ends, len(mid_sentence)) > 1
    )
    is_wrapped = is_prose and is_filled and is_not_a_list

    # Even in text that isn't wrapped, a sentence continues from a comma to a lower-case word.
    is_soft_break = [
        (is_wrapped and (is_full[i] or next_is_lower[i])) or (next_is_lower[i] and a.endswith(","))
        for i, (a, _) in enumerate(pairs)
    ]
    return [i for i, is_soft in enumerate(is_soft_break, 1) if not is_soft]
