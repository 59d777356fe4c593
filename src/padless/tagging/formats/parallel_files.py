"""The reader for words in one file and their tags in another, matched line by line."""

from collections.abc import Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path

from padless.errors import DataError
from padless.system.plural import counted
from padless.tagging.formats.decoding import TextFile
from padless.tagging.formats.reader import Reader, ReadRequest, Sentence, split_words

SINGLE_FILE_OPTIONS = ("token_column", "tag_column", "sentence_column", "separator", "header")


class ParallelFilesReader(Reader):
    """Reads a file of words together with a file of tags.

    A line is a sentence. But if no line has two tags and most have one word, a line is a token,
    and blank lines end the sentences.
    """

    format = "lines"
    reads_whole_file = True

    def __init__(self, request: ReadRequest, file: TextFile, tags: Path) -> None:
        super().__init__(request)
        unused = [name for name in SINGLE_FILE_OPTIONS if getattr(self.options, name) is not None]
        if self.options.input_format not in (None, "lines"):
            unused.append("input_format")
        if unused:
            raise request.error(None, f"this file's tags are in {tags}, so leave out {unused[0]}=")
        self.words_file = file
        self.tags_file = TextFile(tags, self.options.encoding)
        sample = map(split_words, islice(file.bare_lines(), 1000))
        word_counts = [len(words) for words in sample if words]
        mostly_single_words = word_counts.count(1) >= len(word_counts) / 2
        self.token_per_line = has_one_tag_per_line(self.tags_file) and mostly_single_words
        self.details["tags file"] = str(tags)

    def parse(self, text: str, line: int) -> Iterator[Sentence]:
        tokens: list[str] = []
        tags: list[str] = []
        lines: list[int] = []
        pairs = zip_longest(self.words_file.bare_lines(), self.tags_file.bare_lines(), fillvalue="")
        # The added pair of blank lines ends the last sentence.
        for line, (words_text, tags_text) in enumerate(chain(pairs, [("", "")]), 1):
            line_tokens, line_tags = split_words(words_text), split_words(tags_text)
            if self.token_per_line and line_tokens:
                line_tokens = [" ".join(line_tokens)]  # a token may contain spaces
            elif self.token_per_line and line_tags and set(words_text) == {" "}:
                line_tokens = [words_text]  # In Korean or Thai, a space is a token.
            if len(line_tokens) != len(line_tags):
                cause = (
                    f"{counted(len(line_tags), 'tag')}, but that line of {self.request.path} has "
                    f"{counted(len(line_tokens), 'token')}"
                )
                raise DataError(self.tags_file.path, line, cause)
            tokens += line_tokens
            tags += line_tags
            lines += [line] * len(line_tokens)
            if tokens and not (self.token_per_line and line_tokens):
                yield self.sentence(tokens, tags, lines)
                tokens, tags, lines = [], [], []


def has_one_tag_per_line(tags: TextFile) -> bool:
    """Return whether none of the first 10,000 lines has more than one tag."""
    return all(len(split_words(line)) < 2 for line in islice(tags.bare_lines(), 10_000))
