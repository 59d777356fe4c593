"""Guessing a file's character encoding: UTF-8, UTF-16, UTF-32 or cp1252.

The library charset_normalizer judges an encoding by how natural the decoded text looks, and
columns of tags never look natural. With its defaults, it takes some valid UTF-8 for UTF-16 or
cp1252, and rejects Hindi in UTF-16 and Finnish in cp1252. So it is used only for files that aren't
UTF-8, and with a strict threshold only if the bytes look like a non-Latin script.
"""

import codecs
import re

WIDE_BYTE_ORDER_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
BYTE_ORDER_MARKS = (codecs.BOM_UTF8, *WIDE_BYTE_ORDER_MARKS)
# Four non-ASCII bytes in a row suggest a word in a non-Latin script, and so not cp1252.
NON_LATIN_WORD = re.compile(rb"([\xa1-\xff])(?!\1)[\xa1-\xff]{3}")
# Thresholds for charset_normalizer: how unnatural the decoded text may look.
STRICT_THRESHOLD = 0.02
LENIENT_THRESHOLD = 99


def guess_encoding(sample: bytes) -> str:
    """Return the encoding of a file, given its first bytes.

    If no encoding fits, return "utf-8", so that reading fails at the first invalid byte.
    """
    # "Wide" means UTF-16 or UTF-32, which write every ASCII character with zero bytes.
    is_wide = sample.startswith(WIDE_BYTE_ORDER_MARKS) or sample.count(0) > len(sample) / 16 + 1
    if not is_wide and _looks_like_utf8(sample):
        return "utf-8"
    from charset_normalizer import from_bytes  # Imported here because it is seldom needed.

    is_non_latin = not is_wide and NON_LATIN_WORD.search(sample)
    match = from_bytes(
        sample,
        cp_isolation=["utf_16", "utf_32", "utf_16_le", "utf_16_be"] if is_wide else ["cp1252"],
        threshold=STRICT_THRESHOLD if is_non_latin else LENIENT_THRESHOLD,
    ).best()
    return codecs.lookup(match.encoding).name if match else "utf-8"


def _looks_like_utf8(sample: bytes) -> bool:
    """Return True for valid UTF-8, and for what is probably damaged UTF-8.

    Other encodings seldom form valid multi-byte characters by chance, so each such character
    outweighs 20 invalid bytes.
    """
    decoded = sample.decode(errors="ignore")
    num_non_ascii = len(decoded) - len(decoded.encode("ascii", "ignore"))
    num_invalid_bytes = len(sample) - len(decoded.encode())
    return num_invalid_bytes <= 20 * num_non_ascii
