"""Writing predictions as a new CoNLL-U file, or into a copy of the CoNLL-U input."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise

from padless.errors import ConfigError
from padless.system.notices import log
from padless.system.plural import counted
from padless.tagging.formats.column_names import output_name
from padless.tagging.formats.conllu import field_and_key, is_word
from padless.tagging.formats.guess.column_choice import locate
from padless.tagging.formats.options import Column
from padless.tagging.formats.tagged import Tagged
from padless.tagging.formats.writers import (
    ESCAPES,
    UNWRITABLE_TOKEN,
    tags_by_token,
    warn_about_changed_tokens,
)


@dataclass
class OutputField:
    """Where a predicted tag is written in a CoNLL-U row: a whole field, or one key in a field."""

    column: int  # the field's index, counted from 0
    key: str | None = None  # such as "NE", to write `NE=B-PER` in MISC

    def fill(self, fields: list[str], tag: str) -> None:
        """Write `tag` into the row `fields`, in place. With a key, the tag `_` removes the key."""
        if self.key:
            items = [item for item in fields[self.column].split("|") if item.strip() != "_"]
            keys = [item.partition("=")[0] for item in items]
            index = keys.index(self.key) if self.key in keys else len(keys)
            items[index : index + 1] = [] if tag == "_" else [f"{self.key}={tag}"]
            tag = "|".join(items) or "_"
        fields[self.column] = tag


def output_fields_for(
    columns: Sequence[Column], fields: Sequence[str], by_number: bool
) -> list[OutputField]:
    """Choose where to write each of several tag columns, in a file with the field names `fields`.

    A column that matches no field, or matches ID or FORM, becomes a key in MISC. A column number
    counts as a field number only if `by_number` is true.
    """
    outputs = []
    for column in columns:
        field, key = field_and_key(column)
        index = locate(field, fields) if field and (by_number or isinstance(field, str)) else None
        if index is None or fields[index] in ("ID", "FORM"):
            output = misc_field(column, fields)
        else:
            output = OutputField(index, key)
        if output in outputs:
            raise _no_free_field(column)
        outputs.append(output)
    return outputs


def misc_field(column: Column, fields: Sequence[str]) -> OutputField:
    """Return the output that writes a tag column as a key in MISC, named after the column."""
    index = locate("MISC", fields)
    if index is None:
        raise _no_free_field(column)
    return OutputField(index, re.sub(r"[\s=|]", "_", output_name(column)))


def _no_free_field(column: Column) -> ConfigError:
    return ConfigError(
        f"no field is free for the tags of {column} in the CoNLL-U output; "
        "name a different field for each tag column with tag_column="
    )


def _in_writing_order(outputs: Sequence[OutputField]) -> list[tuple[int, OutputField]]:
    """Return (tag column index, output) pairs. Whole fields go first, so as not to erase keys."""
    return sorted(enumerate(outputs), key=lambda pair: bool(pair[1].key))


def conllu(sentences: Iterable[Tagged], outputs: Sequence[OutputField]) -> Iterator[str]:
    """Yield each sentence as CoNLL-U. `outputs` says where to write each tag column.

    `SpaceAfter=No` comes from the tokens' offsets. Without offsets, a space follows every token.
    """
    ordered_outputs = _in_writing_order(outputs)
    sentences = warn_about_changed_tokens(sentences, "conllu", UNWRITABLE_TOKEN.search)
    # The next sentence's first offset tells whether a space follows this sentence's last token.
    with_next = pairwise(chain(sentences, [Tagged([])]))
    for sentence_id, (sentence, following) in enumerate(with_next, 1):
        offsets = [*(sentence.offsets or ()), *(following.offsets or ())[:1]]
        no_space_after = {
            number
            for number, ((_, end), (next_start, _)) in enumerate(pairwise(offsets), 1)
            if end == next_start
        }
        text, rows = "", []
        words = zip(sentence.tokens, tags_by_token(sentence), strict=True)
        for number, (token, tags) in enumerate(words, 1):
            misc = "SpaceAfter=No" if number in no_space_after else "_"
            fields = [str(number), token.translate(ESCAPES), *["_"] * 7, misc]
            text += fields[1] if number in no_space_after else fields[1] + " "
            for column, output in ordered_outputs:
                output.fill(fields, tags[column])
            rows.append("\t".join(fields) + "\n")
        yield f"# sent_id = {sentence_id}\n# text = {text.rstrip(' ')}\n{''.join(rows)}\n"


def conllu_rewritten(
    lines: Iterable[str],
    field_names: Sequence[str],
    sentences: Iterable[Tagged],
    outputs: Sequence[OutputField],
) -> Iterator[str]:
    """Yield the `lines` of a CoNLL-U file with the predictions filled in, and no other change."""
    all_tags = chain.from_iterable(map(tags_by_token, sentences))
    ordered_outputs = _in_writing_order(outputs)
    misc = locate("MISC", field_names)
    overwritten_misc = misc if misc is not None and OutputField(misc) in outputs else None
    num_overwritten = 0
    for line in lines:
        content = line.rstrip("\r\n")
        fields = content.split("\t")
        if is_word(content, field_names):
            if overwritten_misc is not None and "=" in fields[overwritten_misc]:
                num_overwritten += 1
            tags = next(all_tags)
            for column, output in ordered_outputs:
                output.fill(fields, tags[column])
        yield "\t".join(fields) + line[len(content) :]
    next(all_tags, None)  # finish reading the input, to raise any error after the last word
    if num_overwritten:
        log.warning(
            "the tags overwrite the MISC field of %s; tag_column=misc.NE keeps the existing keys",
            counted(num_overwritten, "word"),
        )
