"""Guessing whether a file of plain lines is raw text, or is tokenized already."""

from itertools import islice

import regex

from padless.tagging.formats.source import FileSource
from padless.tagging.formats.treebank import EMOJI

# Punctuation, an emoji or a clitic that touches a word, as in raw text: "don't go."
ATTACHED_PUNCTUATION = regex.compile(
    rf"\w[.,;:!?](?=\s|$)|[^\W\d]n['’]t\b|\w['’]s\b|\w[，。！？”»—{EMOJI}]|[“«—{EMOJI}]\p{{L}}"
)
# Punctuation, an emoji or a clitic between spaces, as in tokenized text: "do n't go ."
DETACHED_PUNCTUATION = regex.compile(rf" ([.,;:!?”»—{EMOJI}]|n['’]t|['’]s)(?=\s|$)")


def is_raw_text(
    source: FileSource, tokenizer: object = None, has_splitting_options: bool = False
) -> bool:
    """Return True if the file is plain text whose punctuation is attached more often than not.

    Plain text is also taken as raw if the user has set options for splitting it, or if the
    model's `tokenizer` is "characters" and the text isn't split into single characters.
    """
    columns = [source.describe().get(name) for name in ("tag column", "other columns")]
    has_one_word_per_line = source.format == "columns" and columns == ["none", "none"]
    if source.format != "lines" and not has_one_word_per_line:
        return False
    sample = "".join(islice(source.lines(), 200))[:100_000]
    if has_splitting_options or (tokenizer == "characters" and regex.search(r"\S\S", sample)):
        return True
    if source.format != "lines":
        return False
    return len(ATTACHED_PUNCTUATION.findall(sample)) > len(DETACHED_PUNCTUATION.findall(sample))
