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


@pytest.mark.parametrize(
    ("fields", "row"),
    [
        ("FORM UPOS MY:NER", "{word}\t{upos}\t{ner}"),
        ("UPOS FORM MY:NER", "{upos}\t{word}\t{ner}"),
        ("FORM ID UPOS MY:NER", "{word}\t1\t{upos}\t{ner}"),
    ],
)
def test_conllu_plus_need_not_start_with_an_id(fields, row, write):
    words = ["#", "#tag", "2-3", "2", "Oslo"]
    upos, ner = ["SYM", "X", "NUM", "NUM", "PROPN"], ["O", "O", "O", "O", "B-LOC"]
    rows = [row.format(word=w, upos=u, ner=n) for w, u, n in zip(words, upos, ner, strict=True)]
    path = write("\n".join([f"# global.columns = {fields}", "# text = a\tb\tc", *rows]))
    assert list(read(path, tag_column="upos")) == [Sentence(words, upos)]
    assert list(read(path, tag_column="my:ner")) == [Sentence(words, ner)]
    source = FileSource(path)
    assert list(source.sentences()) == [Sentence(words, ner)]
    assert source.format == "columns" and "tag_column= chooses another" in source.notices[0]


@pytest.mark.parametrize(
    "text",
    [
        "# global.columns = FORM NER\nto O\nOslo B-LOC\n",
        "# global.columns = TOKEN NER\nto\tO\nOslo\tB-LOC\n",
        "# global.columns = FORM NER\n-DOCSTART-\tO\n\nto\tO\nOslo\tB-LOC\n",
    ],
)
def test_a_column_file_may_borrow_the_first_line_of_conllu_plus(text, write):
    assert list(read(write(text))) == [Sentence(["to", "Oslo"], ["O", "B-LOC"])]
    assert FileSource(write(text)).format == "columns"
