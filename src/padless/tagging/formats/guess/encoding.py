"""Which encoding a file is in.

charset_normalizer judges by how natural the text looks, and columns of tags never do. Left to
itself it takes some valid UTF-8 for UTF-16 or cp1252, and refuses Hindi in UTF-16 and Finnish in
cp1252. So it is asked only about what isn't UTF-8, and is strict only with other scripts' bytes.
"""

import codecs
import re

WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
MARKS = (codecs.BOM_UTF8, *WIDE_MARKS)
OTHER_SCRIPT = re.compile(rb"([\xa1-\xff])(?!\1)[\xa1-\xff]{3}")  # a word with no ASCII in it
STRICT, LENIENT = 0.02, 99


def guess_encoding(sample: bytes) -> str:
    """Without a better answer it is UTF-8, which is then refused at its first bad byte."""
    wide = sample.startswith(WIDE_MARKS) or sample.count(0) > len(sample) / 16 + 1
    if not wide and _mostly_utf8(sample):
        return "utf-8"
    from charset_normalizer import from_bytes  # seldom needed

    match = from_bytes(
        sample,
        cp_isolation=["utf_16", "utf_32", "utf_16_le", "utf_16_be"] if wide else ["cp1252"],
        threshold=STRICT if not wide and OTHER_SCRIPT.search(sample) else LENIENT,
    ).best()
    return codecs.lookup(match.encoding).name if match else "utf-8"


def _mostly_utf8(sample: bytes) -> bool:
    valid = sample.decode(errors="ignore")
    beyond_ascii = len(valid) - len(valid.encode("ascii", "ignore"))
    return len(sample) - len(valid.encode()) <= 20 * beyond_ascii
