"""Which part of a JSON record or a table row `padless predict` tags."""

import json

import pytest

from padless import DataError, Sentence, read
from padless.tagging.formats import FileSource, ReadOptions
from padless.tagging.formats.files import InputFile
from padless.tagging.formats.guess.saved_options import open_with_saved_options


def open_to_tag(path, **options):
    return FileSource(path, ReadOptions(**options), tagged=False, allow_documents=True)


@pytest.mark.parametrize(
    "record",
    [
        {"text": "Ada lives in Oslo.", "words": ["ada", "lives", "oslo"]},
        {"text": "Ada lives in Oslo.", "words": ["travel"], "tags": ["news"]},
        {"text": "Ada lives in Oslo.", "words": []},
        {"text": "Ada lives in Oslo.", "tokens": [101, 7, 102]},
        {"text": "Fine", "words": ["short", "happy"]},
        {"text": "Rain fell. We left.", "sentences": ["Rain fell.", "We left."], "labels": [0, 1]},
        {"text": "下雨了。我们走了。", "sentences": ["下雨了。", "我们走了。"]},
        {"review": "Boots leak badly.", "words": ["boots", "leak", "quality"]},
        {"content": "下雨了。我们走了。", "sentences": ["下雨了。", "我们走了。"]},
        {"text": "Great!", "sentences": ["Great!"]},
        {"body": "Ada lives in Oslo.", "words": ["Oslo"], "label": [[13, 17, "LOC"]]},
    ],
    ids=str,
)
def test_a_text_is_tagged_if_the_list_beside_it_is_not_its_tokens(record, write):
    (document,) = open_to_tag(write(json.dumps(record))).documents()
    assert (document.text, document.fields) == (next(iter(record.values())), record)


@pytest.mark.parametrize(
    "record",
    [
        {"words": ["we", "do", "n't"], "text": "We don't."},
        {"sentence": ["下", "雨", "。"], "text": "下雨。"},
        {"tokens": ["-LRB-", "Hi", "-RRB-"], "text": "(Hi)"},
        {"words": ["de", "el", "mar"], "text": "del mar", "upos": ["ADP", "DET", "NOUN"]},
        {"words": ["Học sinh", "Hà Nội"], "text": "Học sinh Hà Nội"},
        {"words": ["We", "left"], "document": "news-7"},
    ],
    ids=str,
)
def test_the_tokens_of_a_text_are_tagged_as_they_are(record, write):
    (sentence,) = open_to_tag(write(json.dumps(record))).sentences()
    assert sentence.tokens == next(iter(record.values()))


def test_ignoring_a_list_that_may_be_rewritten_tokens_gives_a_notice(write):
    source = open_to_tag(write('{"text": "del mar", "words": ["de", "el", "mar"]}'))
    assert "not the list beside it; token_column=" in source.notices[0]


def test_most_records_decide_what_a_list_is_unless_token_column_does(write):
    texts = ["Travel", "We left.", "So did they."]
    path = write("\n".join(json.dumps({"text": text, "words": ["travel"]}) for text in texts))
    assert [document.text for document in open_to_tag(path).documents()] == texts
    assert list(open_to_tag(path, token_column="words").sentences()) == [Sentence(["travel"])] * 3


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ('{"mots": []}\n{"mots": ["We", "left"]}\n{"mots": []}', {}),
        ('{"text": "", "words": []}\n{"text": "We left", "words": ["We", "left"]}\n[]', {}),
        ('[]\n["We", "left"]\n[]', {}),
        ('[[], [["We", "O"], ["left", "O"]], []]', {}),
        ("id,tokens\n1,[]\n2,\"['We', 'left']\"\n3,[]", {}),
        (
            '{"tokens": [], "pos": []}\n{"tokens": ["We", "left"], "pos": ["N", "V"]}\n[]',
            {"feature_columns": ["pos"]},
        ),
    ],
)
def test_an_empty_list_of_tokens_keeps_its_place(content, options, write):
    path = write(content)
    sentences = open_to_tag(path, **options).sentences()
    assert [sentence.tokens for sentence in sentences] == [[], ["We", "left"], []]
    with pytest.raises(DataError):
        list(read(path, tagged=False, **options))


def test_a_column_number_saved_for_a_column_file_fits_conllu_plus_without_ids(write):
    path = write("# global.columns = FORM UPOS NER\nto\tADP\tO\nOslo\tPROPN\tB-LOC\n")
    saved = {"input_format": "columns", "tag_column": 2}
    (sentence,) = open_with_saved_options(InputFile(path), {}, saved).sentences()
    assert sentence.tags == ["ADP", "PROPN"]


def test_a_token_with_a_space_does_not_turn_a_table_of_tokens_into_documents(write):
    source = open_to_tag(write("id,text\n1,Ada\n2,left\n3,New York\n\n4,Hi\n5,there\n"))
    expected = [["Ada", "left", "New York"], ["Hi", "there"]]
    assert [sentence.tokens for sentence in source.sentences()] == expected


def test_the_space_after_a_comma_is_not_a_token(write):
    with pytest.raises(DataError, match="line 3: a token is empty"):
        list(read(write("id, token, tag\n1, We, O\n1, , O\n1, left, O\n")))
