"""Any system's output, lined up token by token with the gold file."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise, zip_longest
from reprlib import repr as brief

from padless.errors import DataError
from padless.system.notices import log
from padless.tagging.formats import FileSource, Sentence
from padless.tagging.formats.decoding import TextFile
from padless.tagging.formats.raw_text import TextSplitter
from padless.tagging.formats.reader import split_words
from padless.tagging.formats.spans.to_bio import bio_tags, split_at

Pair = tuple[list[Sentence], list[Sentence]]  # gold and predicted


def align_by_position(
    wanted: list[Sentence], found: list[Sentence], gold: str, predicted: str
) -> Pair:
    """`gold` and `predicted` name the files."""
    wanted_tokens = list(chain.from_iterable(sentence.tokens for sentence in wanted))
    found_tokens = list(chain.from_iterable(sentence.tokens for sentence in found))
    if len(wanted) != len(found) and len(wanted_tokens) == len(found_tokens):
        log.warning("the files break sentences in different places; the gold file's breaks count")
    else:
        for a, b in zip(wanted, found, strict=False):
            if len(a.tokens) != len(b.tokens):
                theirs = f"the one at line {a.line} of {gold} has {len(a.tokens)}"
                cause = f"this sentence has {len(b.tokens)} tokens, but {theirs}"
                raise DataError(predicted, b.line, cause)
        if len(wanted) != len(found):
            cause = f"it has {len(found_tokens)} tokens, but {gold} has {len(wanted_tokens)}"
            raise DataError(predicted, None, cause)
    if different := [(a, b) for a, b in zip(wanted_tokens, found_tokens, strict=True) if a != b]:
        message = "%d tokens are spelled differently in the two files, such as %r and %r"
        log.warning(message, len(different), *different[0])
    return wanted, found


def read_tags_only_file(file: TextFile, gold: list[Sentence]) -> list[Sentence] | None:
    """The sentences of a file that has tags and no tokens, if it is one. It borrows gold's tokens.

    As with `tags_file`, a line holds a sentence's tags, or one tag.
    """
    known = {tag for sentence in gold for tag in sentence.tags or ()}
    rows = [split_words(line) for line in file.bare_lines()]
    count, tokens = sum(map(len, rows)), [token for s in gold for token in s.tokens]
    share = sum(tag in known for row in rows for tag in row) / max(count, 1)
    if share <= (0.5 if count == len(tokens) else 0.9):
        return None
    by_token, borrowed = max(map(len, rows)) == 1, iter(tokens)
    groups: list[tuple[int, list[str]]] = []
    for line, (above, tags) in enumerate(pairwise([[], *rows]), 1):
        if by_token and above:
            groups[-1][1].extend(tags)
        elif tags:
            groups.append((line, [*tags]))
    return [Sentence([next(borrowed, "") for _ in tags], tags, line) for line, tags in groups]


def align_by_characters(gold: Sequence[FileSource], predicted: Sequence[FileSource]) -> Pair:
    """Texts with spans. Both sides' edges split the tokens, so equal spans are equal in tokens."""
    splitter = TextSplitter.of(vars(gold[0].options))
    pair: Pair = [], []
    for (wanted, source), (found, other) in _side_by_side(gold, predicted):
        if wanted.text != found.text:
            theirs = f"the one at line {wanted.line} of {source.path} is {brief(wanted.text)}"
            raise DataError(
                other.path, found.line, f"this text is {brief(found.text)}, but {theirs}"
            )
        text, spans = wanted.text, [*wanted.spans, *found.spans]
        raw = [places for _, places in splitter.split(text.splitlines(True))]
        places = split_at(text, chain(*raw), chain(*(span[:2] for span in spans)))
        sides = bio_tags(places, wanted.spans), bio_tags(places, found.spans)
        firsts = {sentence[0][0] for sentence in raw}
        bounds = [
            n
            for n, (start, _) in enumerate(places)
            if start in firsts and not any(tags[n][0] == "I" for tags in sides)
        ]
        for a, b in pairwise([*bounds, len(places)]):
            for sentences, tags in zip(pair, sides, strict=True):
                sentences.append(
                    Sentence([text[slice(*place)] for place in places[a:b]], tags[a:b])
                )
    return pair


def _side_by_side(gold: Sequence[FileSource], predicted: Sequence[FileSource]) -> Iterator[tuple]:
    sides = [
        ((d, source) for source in side for d in source.documents()) for side in (gold, predicted)
    ]
    for number, both in enumerate(zip_longest(*sides)):
        if None in both:
            short, long = (gold, predicted) if both[0] is None else (predicted, gold)
            raise DataError(short[-1].path, None, f"it has {number} texts, and {long[0].path} more")
        yield both
