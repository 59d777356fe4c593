"""Whether plain lines are raw text, or tokenised already."""

from itertools import islice

import regex

from padless.tagging.formats.source import FileSource
from padless.tagging.formats.tokenizers import EMOJI

ATTACHED = regex.compile(
    rf"\w[.,;:!?](?=\s|$)|[^\W\d]n['’]t\b|\w['’]s\b|\w[，。！？”»—{EMOJI}]|[“«—{EMOJI}]\p{{L}}"
)
APART = regex.compile(rf" ([.,;:!?”»—{EMOJI}]|n['’]t|['’]s)(?=\s|$)")


def is_raw_text(source: FileSource, tokenizer: object = None, is_asked: bool = False) -> bool:
    """Tokenised text has spaces before its punctuation, at least as often as not.

    `tokenizer` is the model's, and `is_asked` means that the user has said how to split.
    """
    columns = [source.describe().get(name) for name in ("tag column", "other columns")]
    has_a_word_a_line = source.format == "columns" and columns == ["none", "none"]
    if source.format != "lines" and not has_a_word_a_line:
        return False
    start = "".join(islice(source.lines(), 200))[:100_000]
    if is_asked or (tokenizer == "characters" and regex.search(r"\S\S", start)):
        return True
    return source.format == "lines" and len(ATTACHED.findall(start)) > len(APART.findall(start))
