"""Files to sentences and back, with no PyTorch. `docs/formats.md` lists the forms.

`source` leads: `decoding` turns the file into text, `guess` picks a reader, and the reader parses
it piece by piece. The readers are `conllu`, `token_table`, `sentence_table`, `records`, `inline`
and `paired`; those of texts are in `spans` and `text_table`. `columns` joins several readers.
"""

from padless.formats.files import read
from padless.formats.options import ReadOptions
from padless.formats.reader import Sentence
from padless.formats.source import Piece, Source

__all__ = ["Piece", "ReadOptions", "Sentence", "Source", "read"]
