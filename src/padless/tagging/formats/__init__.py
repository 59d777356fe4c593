"""Files to sentences and back, with no PyTorch. `docs/formats.md` lists the forms.

`source` leads: `decoding` turns the file into text, `guess` picks a reader, and the reader parses
it piece by piece. The readers are `conllu`, `token_table`, `sentence_table`, `records`, `inline`
and `paired`; those of texts are in `spans` and `text_table`. `columns` joins several readers.
"""

from padless.tagging.formats.files import read
from padless.tagging.formats.options import ReadOptions
from padless.tagging.formats.reader import Sentence
from padless.tagging.formats.source import FileChunk, FileSource

__all__ = ["FileChunk", "FileSource", "ReadOptions", "Sentence", "read"]
