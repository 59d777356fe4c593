"""Zero-width joiners and non-joiners in tags and entity types."""

import json

import pytest

from padless import DataError, read


def files_with(label):
    return [f"Oslo\tB-{label}\n", json.dumps({"text": "Oslo", "label": [[0, 4, label]]})]


@pytest.mark.parametrize("label", ["سازمان\u200cها", "ශ්\u200dරී", "അവന്\u200d", "ORG\u200cها"])
def test_a_joiner_that_is_part_of_the_spelling_is_kept(label, write):
    for content in files_with(label):
        assert next(read(write(content))).tags == [f"B-{label}"]


@pytest.mark.parametrize("label", ["LOC\u200c", "L\u200d\u200cOC", "\u200c", "سازمان\u200bها"])
def test_any_other_invisible_character_is_rejected(label, write):
    for content in files_with(label):
        with pytest.raises(DataError, match=r"invisible|unprintable"):
            list(read(write(content)))
