"""Files in, sentences out. `docs/formats.md` lists the forms.

`source` leads: `text` decodes the file, `detect` picks a reader, and the reader parses it piece by
piece. The readers are `conllu`, `token_table`, `sentence_table`, `records` and `inline`.
"""

from padless.data.readers.options import ReadOptions
from padless.data.readers.reader import Sentence
from padless.data.readers.source import Piece, Source, read

__all__ = ["Piece", "ReadOptions", "Sentence", "Source", "read"]
