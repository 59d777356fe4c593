"""Words in one file and their tags in another, line for line."""

from collections.abc import Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path

from padless.errors import DataError
from padless.tagging.formats.decoding import TextFile
from padless.tagging.formats.reader import Reader, ReadRequest, Sentence, split_words

FOR_ONE_FILE = ("token_column", "tag_column", "sentence_column", "separator", "header")


class ParallelFilesReader(Reader):
    """A line is a sentence or, if no line has two tags, a token; then blank lines end sentences."""

    format, reads_for_itself = "lines", True

    def __init__(self, request: ReadRequest, file: TextFile, tags: Path) -> None:
        super().__init__(request)
        given = [option for option in FOR_ONE_FILE if getattr(self.options, option) is not None]
        given += ["input_format"] * (self.options.input_format not in (None, "lines"))
        if given:
            raise request.error(None, f"its tags are in {tags}, so leave out {given[0]}=")
        self.words, self.tags = file, TextFile(tags, self.options.encoding)
        start = [
            len(split_words(line)) for line in islice(file.bare_lines(), 1000) if split_words(line)
        ]
        self.by_token = has_one_tag_per_line(self.tags) and start.count(1) >= len(start) / 2
        self.details["tags file"] = str(tags)

    def parse(self, text: str, line: int) -> Iterator[Sentence]:
        tokens: list[str] = []
        tags: list[str] = []
        lines: list[int] = []
        pairs = zip_longest(self.words.bare_lines(), self.tags.bare_lines(), fillvalue="")
        for line, (content, tagged) in enumerate(chain(pairs, [("", "")]), 1):
            row, its_tags = split_words(content), split_words(tagged)
            row = [" ".join(row)] if self.by_token and row else row
            if len(row) != len(its_tags):
                theirs = f"that line of {self.request.path} has {len(row)} tokens"
                raise DataError(self.tags.path, line, f"{len(its_tags)} tags, but {theirs}")
            tokens += row
            tags += its_tags
            lines += [line] * len(row)
            if tokens and not (self.by_token and row):
                yield self.sentence(tokens, tags, lines)
                tokens, tags, lines = [], [], []


def has_one_tag_per_line(tags: TextFile) -> bool:
    return all(len(split_words(line)) < 2 for line in islice(tags.bare_lines(), 10_000))
