"""What column names and tags usually look like."""

import re
from collections.abc import Sequence

# In each list, an earlier name wins over a later one.
TOKEN_NAMES = "token word form wordform tokentext term text sentence".split()
TAG_NAMES = (
    "nertag ner nerlabel netag ne namedentity entitytag entity entitie biotag bio iobtag iob "
    "tag label wordlabel goldtag goldlabel gold target class "
    "upos upostag postag pos partofspeech xpos xpostag chunktag chunk"
).split()
SENTENCE_NAMES = (
    "sentenceid sentid sentenceidx sentidx sentenceindex sentenceno sentno sentencenr sentencenum "
    "sentnum sentencenumber sentence sent sid"
).split()
DOCUMENT_NAMES = "docid documentid doc document articleid textid fileid file filename".split()

ENTITY_TAG = re.compile(r"O|[BIESLUM]([-_].+)?", re.IGNORECASE)
PART_OF_SPEECH = re.compile(
    "ADJ|ADP|ADV|AUX|[CS]?CONJ|DET|INTJ|NOUN|NUM|PART|PRON|PROPN|PRT|PUNCT|SYM|VERB|X|"
    r"CC|CD|DT|EX|FW|IN|JJ[RS]?|MD|NNP?S?|PDT|POS|PRP\$?|RB[RS]?|RP|TO|UH|VB[DGNPZ]?|WDT|WP\$?|WRB"
)
DOCUMENT_MARKER = re.compile(r"[-=<_]+ ?doc[-_ ]?start ?[-=>_]*|docstart-*", re.IGNORECASE)
PLACEHOLDERS = {"", "_", "-"}


def find_name(names: Sequence[str], wanted: Sequence[str]) -> int | None:
    """Where the best of `wanted` is in `names`, ignoring case, punctuation and a plural s."""
    plain = [re.sub(r"[\W_]", "", name).lower() for name in names]
    for name in wanted:
        for spelling in (name, name + "s"):
            if spelling in plain:
                return plain.index(spelling)
    return None


def is_known_tag(cell: str) -> bool:
    """Whether `cell` is a tag of a common scheme. The likes of "I" and "e-mail" are words."""
    return bool(re.fullmatch("O|[BIESLUM][-_].+", cell) or PART_OF_SPEECH.fullmatch(cell))


def shape(cell: str) -> str:
    """A file's tags have few shapes, which sets a header or a comment apart from them."""
    if ENTITY_TAG.fullmatch(cell):
        return "entity"
    if re.fullmatch("-?[0-9]+", cell):
        return "number"
    return "capitals" if cell == cell.upper() else "word"


def are_known_tags(cells: Sequence[str]) -> bool:
    """Whether most cells are known tags. Punctuation, often its own tag, doesn't count."""
    named = [cell for cell in cells if re.search(r"\w", cell)]
    return sum(map(is_known_tag, named)) > len(named) / 2


def could_be_tags(cells: Sequence[str], tagged: bool) -> bool:
    """Whether these are tags rather than prose. Less is needed where tags are expected."""
    if are_known_tags(cells):
        return True
    named = [cell for cell in cells if re.search(r"\w", cell)]
    if not named or sum(" " in cell for cell in named) > len(named) / 4:
        return False
    distinct = len(set(named))
    capitals = all(cell.isupper() for cell in named)
    if tagged:
        shaped = all(shape(cell) != "word" for cell in named)
        return shaped or distinct < len(named) or are_known_tags([cell.upper() for cell in named])
    return 1 < distinct <= len(named) * (0.8 if capitals else 0.25)
