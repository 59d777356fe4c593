"""Whether plain lines are raw text, or tokenised already."""

import re
from itertools import islice

from padless.formats.source import Source


def is_raw_text(source: Source) -> bool:
    """Tokenised text has spaces before its punctuation, at least as often as not."""
    if source.format != "lines":
        return False
    start = "".join(islice(source.lines(), 200))[:100_000]
    attached = re.findall(r"\w[.,;:!?](?=\s|$)|[^\W\d]n['’]t\b|\w['’]s\b|\w[，。]", start)
    return len(attached) > len(re.findall(r" ([.,;:!?]|n['’]t|['’]s)(?=\s|$)", start))
