"""What a user can say about a file. Whatever is left at None is worked out from the content."""

import codecs
import io
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from padless.errors import ConfigError

SPAN_FORMATS = ("spans", "brat", "pubtator", "spacy")  # each holds texts with spans
FORMATS = ("conllu", "columns", "csv", "tsv", "json", "jsonl", "slash", "lines", *SPAN_FORMATS)
SPLITTING = ("language", "tokenizer", "line_breaks")  # the options that say how raw text is split
TOKENIZERS = ("treebank", "whitespace", "characters")
CUSTOM = "custom"  # all that a model can remember of a tokenizer that is a function
LEAK = "which holds tags to predict. As an input, it would give the answers away"
ALIASES = {"conll-u": "conllu", "conll": "columns", "ndjson": "jsonl"}
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}

Column = int | str


@dataclass(frozen=True)
class ReadOptions:
    """A column is a name in any case, or a number: 1 is the first and -1 the last."""

    input_format: str | None = None
    token_column: int | str | None = None
    tag_column: Column | Sequence[Column] | None = None
    sentence_column: int | str | None = None
    separator: str | None = None
    header: bool | None = None
    encoding: str | None = None
    tag_names: Sequence[str] | None = None
    max_line_length: int = 10_000_000
    max_token_length: int = 10_000
    max_sentence_length: int = 100_000
    max_json_depth: int = 32
    language: str | None = None
    tokenizer: str | Callable[[str], Any] | None = None
    line_breaks: str | None = None
    offset_unit: str | None = None
    feature_columns: Sequence[Column] | None = None

    @classmethod
    def named(cls, options: Mapping[str, Any]) -> "ReadOptions":
        known = [field.name for field in fields(cls)]
        if unknown := [key for key in options if key not in known]:
            raise ConfigError(f"{unknown[0]} is not an option; the options are {', '.join(known)}")
        return cls(**options)

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is None and field.default is None:
                continue
            try:
                object.__setattr__(self, field.name, _CHECKS.get(field.name, _limit)(value))
            except ValueError as wanted:
                raise ConfigError(f"{field.name} must be {wanted}, not {value!r}") from None
        tags = [str(column).casefold() for column in self.tag_columns]
        if both := [name for name in self.feature_names if name.casefold() in tags]:
            raise ConfigError(f"feature_columns names {both[0]}, {LEAK}")

    @property
    def tag_columns(self) -> tuple[Column, ...]:
        if isinstance(self.tag_column, int | str):
            return (self.tag_column,)
        return tuple(self.tag_column or ())

    @property
    def column_names(self) -> list[str]:
        """Those of the tag columns, if there are several. A single one needs no name."""
        return list(map(str, self.tag_columns)) if self.tag_columns[1:] else []

    @property
    def feature_names(self) -> list[str]:
        return list(map(str, self.feature_columns or ()))


def _format(value: Any) -> str:
    name = str(value).lower()
    if name not in FORMATS and name not in ALIASES:
        raise ValueError(f"one of {', '.join(FORMATS)}")
    return ALIASES.get(name, name)


def _column(value: Any) -> int | str:
    if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,9}", value):
        value = int(value)
    if type(value) not in (int, str) or not value:
        raise ValueError("a name, or a number counted from 1 (negative from the end)")
    return value


def _columns(value: Any) -> tuple[Column, ...] | None:
    is_list = isinstance(value, Sequence) and not isinstance(value, str)
    columns = tuple(map(_column, value if is_list else [value]))
    if len({str(column).casefold() for column in columns}) < len(columns):
        raise ValueError("a list of different columns")
    return columns or None


def _tag_column(value: Any) -> Column | tuple[Column, ...]:
    if (columns := _columns(value)) is None:
        raise ValueError("a column, or a list of them")
    return columns if columns[1:] else columns[0]


def _separator(value: Any) -> str:
    separator = SEPARATOR_NAMES.get(str(value).lower(), str(value))
    if len(separator) != 1 or separator.isalnum() or separator in '"\r\n\0':
        raise ValueError(f"one punctuation mark or one of {', '.join(SEPARATOR_NAMES)}")
    return separator


def _header(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def _encoding(value: Any) -> str:
    try:
        codecs.getincrementaldecoder(value)
        io.TextIOWrapper(io.BytesIO(), value)  # refuses codecs such as hex and zlib
    except (LookupError, TypeError, ValueError):
        raise ValueError("a text encoding, such as utf-8 or cp1252") from None
    return value


def _tag_names(value: Any) -> tuple[str, ...]:
    names = tuple(value) if isinstance(value, Sequence) and not isinstance(value, str) else ()
    if not names or not all(isinstance(name, str) and name for name in names):
        raise ValueError("a list of names, such as [O,B-PER,I-PER]")
    return names


def _language(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[A-Za-z]{2,3}([-_]\w+)*", value):
        raise ValueError("a language code, such as en or de")
    return value


def _tokenizer(value: Any) -> Any:
    is_named = value in (*TOKENIZERS, CUSTOM) or re.fullmatch(r"spacy:\w+", str(value))
    if not (is_named or callable(value)):
        raise ValueError(f"{', '.join(TOKENIZERS)}, spacy:LANG or, in Python, a function")
    return value


def _one_of(*choices: str) -> Callable[[Any], str]:
    def checked(value: Any) -> str:
        if value not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return value

    return checked


def _limit(value: Any) -> int:
    if type(value) is not int or value < 1:
        raise ValueError("a whole number above 0")
    return value


_CHECKS: dict[str, Callable[[Any], Any]] = {
    "input_format": _format,
    "token_column": _column,
    "tag_column": _tag_column,
    "feature_columns": _columns,
    "sentence_column": _column,
    "separator": _separator,
    "header": _header,
    "encoding": _encoding,
    "tag_names": _tag_names,
    "language": _language,
    "tokenizer": _tokenizer,
    "line_breaks": _one_of("auto", "space", "sentence"),
    "offset_unit": _one_of("characters", "utf-16"),
}


READER_KEYS = [field.name for field in fields(ReadOptions)]
