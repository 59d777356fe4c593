"""Reading CoNLL-U: tags in one key of a field, and access to the original lines."""

import pytest

from padless import DataError, Sentence, read
from padless.tagging.formats import FileSource, ReadOptions


def test_tags_can_come_from_one_key_of_the_misc_or_feats_field(write):
    row = "{}\t{}\t_\tX\t_\t{}\t0\tdep\t_\t{}\n"
    path = write(
        row.format(1, "to", "_", "SpaceAfter=No") + row.format(2, "Oslo", "Case=Dat", "A|NE=B-LOC")
    )
    assert list(read(path, tag_column="MISC.NE")) == [Sentence(["to", "Oslo"], ["O", "B-LOC"])]
    assert next(read(path, tag_column="feats.Case")).tags == ["_", "Dat"]
    with pytest.raises(DataError, match="no key ner; its keys are A, NE, SpaceAfter"):
        read(path, tag_column="misc.ner")


def test_a_key_that_first_occurs_late_in_the_file_is_found(write):
    row = "1\tYes\t_\tX\t_\t_\t0\tdep\t_\t{}\n\n"
    *_, last = read(write(row.format("_") * 1500 + row.format("NE=B-X")), tag_column="misc.NE")
    assert last.tags == ["B-X"]


def test_the_original_lines_and_the_tag_index_are_available_for_rewriting(write):
    text = "# a\r\n1\tHi" + "\t_" * 8 + "\r\n\r\n"
    source = FileSource(write(text), ReadOptions(tag_column="xpos"), tagged=False)
    assert (source.format, source.tag_index) == ("conllu", 4)
    assert "".join(source.lines()) == text
