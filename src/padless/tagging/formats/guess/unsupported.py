"""Rejecting unsupported file formats that could otherwise be misread as a supported one."""

import re
from reprlib import repr as brief

from padless.tagging.formats.guess.heuristics import KNOWN_TAG
from padless.tagging.formats.reader import ReadRequest

# A line for CRFsuite: a tag, followed by tab-separated features of the form name=value.
CRFSUITE_LINE = r"(?![0-9]+\t)[^\s#]+(\t[^\s=|]+=[^\t\n]*){2}(\t.*)?\n"
# Each key matches the start of a file. Its value names the format, and says how to convert it.
UNSUPPORTED_FORMATS = {
    r"\s*#FORMAT=WebAnno": (
        "WebAnno TSV. In INCEpTION or WebAnno, export CoNLL 2002 for entities, or CoNLL-U"
    ),
    rf"\s*(?=\S)(?=({KNOWN_TAG.pattern})\t|.*\[0\]=){CRFSUITE_LINE}{CRFSUITE_LINE}": (
        "CRFsuite's features, which hold no column of tokens. Use the file that they were made "
        "from, with a token and its tag on each line"
    ),
    r"(?s)\s*(\*x\*[^\n]*\n\s*)*\(([-A-Z0-9=]*\s*\()+[A-Z][-A-Z0-9$=]* [^\s()]+\)": (
        "Penn Treebank trees. Write each sentence as word/TAG on one line: NLTK's "
        "Tree.fromstring(tree).pos() gives the pairs"
    ),
    r"(?m)(?:.*\n){0,30}?\[ (\S+/[^\s/]+ +)+\] *$": (
        "Penn Treebank text with chunks in brackets. Write each sentence as word/TAG on one line: "
        "NLTK's ChunkedCorpusReader gives the pairs, with tagged_sents()"
    ),
    r'(?s)[\s\[]*\{[^\[]{0,200}"paragraphs"\s*:\s*\[\s*\{.*?"sentences"\s*:': (
        "spaCy 2's JSON. `python -m spacy convert FILE FOLDER` makes a .spacy file of it"
    ),
}
# Matches the start of Rasa's training data, as YAML, Markdown or JSON.
RASA = re.compile(
    r"(?m)^nlu: *\n(?:[ \t]*(?:#.*)?\n)* *- +(?:intent|synonym|regex|lookup):"
    r"|^## *intent:.+\n\s*[-*+] "
    r'|\A\s*\{\s*"rasa_nlu_data"'
)
# Matches an entity that is marked inside its text.
INLINE_MARKUP = re.compile(
    r"\[(\w[-\w]{0,40})\][^\[\]]{1,200}\[/\1\]"  # [PER]Ada[/PER]
    r"|<(\w[-\w]{0,40})(?: [^<>]{0,100})?>[^<>]{1,200}</\2>"  # <PER>Ada</PER>, or MUC's ENAMEX
    r"|<START:[-\w]{1,40}> [^<>]{1,200} <END>"  # as in OpenNLP
    r"|\[[^\[\]]{1,200}\]\([-\w]{1,40}\)"  # [Ada](PER)
    r'|\[[^\[\]]{1,200}\]\{"entity"'  # [Ada]{"entity": "PER"}
    r"|<[^<>]{1,200}:[A-Z]{2,40}>"  # <Ada:PER>, as in Korean corpora
    r"|\[[^\[\]]{1,200} [A-Z][-A-Z_]{1,40}\]"  # [Ada PER], as `predict` writes for a terminal
    r"|\[(?:[A-Z][-A-Z_]{1,40}|[a-z_]{1,40} :) [^\[\]]{1,200}\]"  # [PER Ada] or [person : Ada]
)
SPANS_ADVICE = (
    'Write each text as a line of JSON with offsets: {"text": "Oslo", "label": [[0, 4, "LOC"]]}'
)
# Matches a table that has no token column, and has a JSON list of spans in a cell.
SPANS_IN_CELLS = re.compile(
    r'(?!.*(?i:token|word))[^\n{\[]*\n[^{]*[,\t]"?\[\{"{1,2}(start|end)"{1,2}: ?[0-9]'
)


def refuse_unsupported_format(request: ReadRequest, head: str) -> None:
    """Raise `DataError` if `head`, the start of the file, is in a known unsupported format."""
    for pattern, description in UNSUPPORTED_FORMATS.items():
        if re.match(pattern, head[:20_000]):
            raise request.error(1, f"padless doesn't read {description}")
    if request.tagged and SPANS_IN_CELLS.match(head[:20_000]):
        cause = "padless doesn't read spans in a table's cells, as in Label Studio's CSV"
        raise request.error(1, f"{cause}. Export JSON or JSON-MIN")
    if request.tagged and RASA.search(head[:20_000]):
        raise request.error(1, f"padless doesn't read Rasa's training data. {SPANS_ADVICE}")


def refuse_inline_markup(request: ReadRequest, lines: list[str]) -> None:
    """Raise `DataError` if tags are needed, and at least 5% of the lines have inline markup.

    A tagged file's tokens may hold such markup too, so call this only if no tags were recognized.
    """
    matches = map(INLINE_MARKUP.search, lines if request.tagged else ())
    marked = [(number, match[0]) for number, match in enumerate(matches, 1) if match]
    if marked and len(marked) >= 0.05 * sum(bool(line.strip()) for line in lines):
        number, example = marked[0]
        cause = f"padless doesn't read inline markup, such as {brief(example)}"
        raise request.error(number, f"{cause}. {SPANS_ADVICE}")
