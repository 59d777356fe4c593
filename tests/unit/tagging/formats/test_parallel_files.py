"""Reading tokens from one file and their tags from another, with `tags_file=`."""

import pytest

from padless import ConfigError, DataError, Sentence, read

FIRST, SECOND = Sentence(["to", "Oslo"], ["O", "B-LOC"]), Sentence(["Yes"], ["O"])


@pytest.mark.parametrize(
    ("words", "tags"),
    [("to Oslo\n\nYes", "O B-LOC\n\nO\n\n"), ("to\nOslo\n\nYes\n", "O\nB-LOC\n\nO")],
)
def test_tokens_and_tags_are_read_from_two_files(words, tags, write_files):
    write_files(
        {"words": words, "tags": tags, "numbers": tags.replace("B-LOC", "1").replace("O", "0")}
    )
    assert list(read("words", tags_file="tags")) == [FIRST, SECOND]
    assert list(read("words", tags_file="numbers", tag_names=["O", "B-LOC"])) == [FIRST, SECOND]


@pytest.mark.parametrize("tags", ["O B-LOC\nO O\n", "O B-LOC\n"])
def test_mismatched_files_and_conflicting_options_are_rejected(tags, write_files):
    write_files({"words": "to Oslo\nYes\n", "tags": tags})
    with pytest.raises(DataError, match=r"tags, line 2: \d tags, but that line of words has 1"):
        list(read("words", tags_file="tags"))
    with pytest.raises(DataError, match="leave out tag_column="):
        read("words", tags_file="tags", tag_column=2)
    with pytest.raises(ConfigError, match="2 files of words, but 1 of tags"):
        read(["words", "words"], tags_file="tags")


def test_one_label_per_sentence_is_rejected_as_a_tags_file(write_files):
    write_files({"words": "book a flight\nplay some jazz\n", "labels": "travel\nmusic\n"})
    with pytest.raises(DataError, match=r"labels, line 1: 1 tag, but .* 3 tokens"):
        list(read("words", tags_file="labels"))
    with pytest.raises(DataError, match="tags_file="):
        read("words")


def test_a_line_of_spaces_is_a_token_if_it_has_a_tag(write_files):
    write_files({"words": "a\n \nb\n \nc\n", "tags": "O\nO\nO\n\nO\n"})
    assert [each.tokens for each in read("words", tags_file="tags")] == [["a", " ", "b"], ["c"]]
