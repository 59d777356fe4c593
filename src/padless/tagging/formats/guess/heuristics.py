"""What column names, tags and ids usually look like."""

import re
from collections.abc import Sequence
from itertools import pairwise

# Each is a list separated by spaces, in which an earlier name wins over a later one.
TOKEN_NAMES = "token word form wordform tokentext term text sentence"
TEXT_NAMES = (
    "text fulltext reviewtext content body review tweet message comment abstract utterance "
    "description sentence document data"
)
TAG_NAMES = (
    "nertag ner nerlabel netag ne namedentity entitytag entity entities biotag bio iobtag iob "
    "tag label wordlabel goldtag goldlabel gold target class "
    "upos upostag postag pos partofspeech xpos xpostag chunktag chunk"
)
SENTENCE_NAMES = (
    "sentenceid sentid sentenceidx sentidx sentenceindex sentenceno sentno sentencenr sentencenum "
    "sentnum sentencenumber sentence sent sid"
)
DOCUMENT_NAMES = "docid documentid doc document articleid textid fileid file filename"
ID_NAMES = f"{SENTENCE_NAMES} {DOCUMENT_NAMES} id index"

OUTSIDE_TAGS = ("O", "0", "o", "-")
KNOWN_TAG = re.compile(
    "O|[BIESLUM][-_].+|[A-Z]{2,}[-_][BIES]|"
    "ADJ|ADP|ADV|AUX|[CS]?CONJ|DET|INTJ|NOUN|NUM|PART|PRON|PROPN|PRT|PUNCT|SYM|VERB|X|"
    r"CC|CD|DT|EX|FW|IN|JJ[RS]?|LS|MD|NNP?S?|PDT|POS|PRP\$?|RB[RS]?|RP|TO|UH|VB[DGNPZ]?|"
    r"WDT|WP\$?|WRB|-[LR]RB-|HYPH|NFP"
)
CHUNK = re.compile("[BI]-(N[PCX]|V[PC]|ADJP|ADVP)")
BARE_MARKERS = ("DOCSTART", "DocStart", "Docstart", "docstart")
DOCUMENT_MARKER = re.compile(
    "|".join([r"(?i:[-=<_]+ ?doc[-_ ]?start[-=>_]*( .*)?|docstart-+)", *BARE_MARKERS])
)
NEW_DOCUMENT = re.compile(r"\s*# *(newdoc|begin document)\b")  # a comment that opens one
COMMENT = re.compile(r"#+ +\S|#\S*=|##+$|#(begin|end) ")
NOT_A_WORD = re.compile(r"[0-9]+[-.][0-9]+")  # a range such as 2-3, or an empty node such as 5.1


def find_name(names: Sequence[str], wanted: str) -> int | None:
    """Where the best of `wanted` is in `names`, ignoring case, punctuation and a plural s."""
    plain = [re.sub(r"[\W_]", "", name).lower() for name in names]
    for name in wanted.split():
        for spelling in (name + "s", name):
            if spelling in plain:
                return plain.index(spelling)
    return None


def is_named(name: str, wanted: str) -> bool:
    return find_name([name], wanted) is not None


def is_known_tag(cell: str) -> bool:
    """Whether `cell` is an entity tag, a universal part of speech or a Penn Treebank tag."""
    return bool(KNOWN_TAG.fullmatch(cell))


def shape(cell: str) -> str:
    """A file's tags have few shapes, which sets a header or a comment apart from them."""
    if re.fullmatch("O|[BIESLUM]([-_].+)?|..+[-_][BIES]", cell, re.IGNORECASE):
        return "entity"
    if re.fullmatch("-?[0-9]+", cell):
        return "number"
    return "capitals" if cell == cell.upper() else "word"


def are_known_tags(cells: Sequence[str]) -> bool:
    cells = _without_punctuation(cells)
    if any(shape(cell) == "entity" and len(cell) > 2 for cell in set(cells)):
        cells = [cell for cell in cells if cell not in ("0", "o")]  # for O
    return sum(map(is_known_tag, cells)) > len(cells) / 2


def are_entity_tags(cells: Sequence[str]) -> bool:
    """Chunks look like entities, and so does the odd part of speech."""
    shaped = sum(shape(cell) == "entity" or cell in (*OUTSIDE_TAGS, "_") for cell in cells)
    return shaped > len(cells) / 2 and not any(map(CHUNK.fullmatch, set(cells)))


def inside_entities(cells: Sequence[str]) -> set[int]:
    return {row for row, cell in enumerate(cells) if cell not in (*OUTSIDE_TAGS, "_", "")}


def could_be_tags(cells: Sequence[str], expected: bool) -> bool:
    """Whether these are tags rather than prose. Less proof is needed where tags are `expected`."""
    if are_known_tags(cells):
        return True
    cells = _without_punctuation(cells)
    if not cells or sum(" " in cell for cell in cells) > len(cells) / 4:
        return False
    distinct = len(set(cells))
    if expected:
        shaped = "word" not in map(shape, cells)
        return shaped or distinct < len(cells) or are_known_tags([cell.upper() for cell in cells])
    return 1 < distinct <= len(cells) * (0.8 if all(map(str.isupper, cells)) else 0.25)


def first_tag_looks_like_header(tags: Sequence[str]) -> bool:
    """Whether the first tag is so unlike all the others that it may be the column's name."""
    if len(tags) < 3 or is_known_tag(tags[0]) or not _without_punctuation(tags[:1]):
        return False
    first, others = tags[0], set(_without_punctuation(tags[1:]))
    shapes = set(map(shape, others))
    if shape(first) not in shapes and (shape(first) in ("word", "number") or shapes == {"number"}):
        return True
    return shape(first) != "entity" and len(others) > 1 and all(map(is_known_tag, others))


def is_row_number_column(cells: Sequence[str]) -> bool:
    """Whether a column numbers the rows, perhaps starting again with each sentence."""
    cells = [cell for cell in cells if not NOT_A_WORD.fullmatch(cell)]
    if not all(re.fullmatch("[0-9]{1,12}", cell) for cell in cells):
        return False
    pairs = list(pairwise(map(int, cells)))
    steps = sum(after == before + 1 for before, after in pairs)
    repeats = sum(after == before for before, after in pairs)
    restarts = sum(after <= min(before, 1) for before, after in pairs)
    return steps > repeats and steps + restarts >= 0.9 * len(pairs)


def are_ids(cells: Sequence[str]) -> bool:
    """Whether a column holds numbers, or labels that each stand for a run of rows."""
    filled = [cell for cell in cells if cell]
    if not filled or are_known_tags(filled):
        return False
    if all(re.fullmatch("[0-9][-.0-9]*", cell) for cell in filled):
        return True
    repeats = sum(after in ("", before) for before, after in pairwise(cells))
    numbered = all(cell[-1].isdigit() for cell in filled)
    return repeats > len(cells) / 4 if numbered else repeats > max(len(cells) / 2, 3)


def _without_punctuation(cells: Sequence[str]) -> list[str]:
    """Punctuation is often its own tag, so it says nothing about a column."""
    return [cell for cell in cells if any(map(str.isalnum, cell))]
