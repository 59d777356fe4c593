"""Readers and writers for tagged text, without PyTorch. `docs/formats.md` lists the file formats.

Start at `source.py`: `decoding.py` turns a file into text, `guess/` picks a reader for the text,
and the reader parses it chunk by chunk. The readers of tokenized sentences are in `conllu.py`,
`token_table.py`, `sentence_table.py`, `json_sentences.py`, `inline.py` and `parallel_files.py`.
The readers of untokenized documents are in `spans/` and `text_table.py`. `multi_column.py`
combines several readers, to read several columns of one file.
"""

from padless.tagging.formats.files import read
from padless.tagging.formats.options import ReadOptions
from padless.tagging.formats.reader import Sentence
from padless.tagging.formats.source import FileChunk, FileSource

__all__ = ["FileChunk", "FileSource", "ReadOptions", "Sentence", "read"]
