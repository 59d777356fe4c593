"""Exports whose spans aren't the whole and right answer for their texts."""

import json

import pytest
from helpers import run
from taggers import spans_in, write_records

import padless
from padless import DataError, read
from padless.tagging.formats.files import files_of
from padless.tagging.formats.guess.saved_options import open_sources

OSLO = [[0, 4, "LOC"]]


def doccano(pattern):
    """Return a text for each character of `pattern`. An x gives it a span."""
    return [{"text": f"Oslo {n}", "label": OSLO * (mark == "x")} for n, mark in enumerate(pattern)]


@pytest.mark.parametrize(
    ("pattern", "notice"),
    [
        ("...", "no text has a span"),
        ("xxx" + "." * 10, "the last 10 of 13 texts, from line 4, have no spans"),
        ("x..." * 50 + "." * 50, "the last 53 of 250 texts, from line 198,"),
        ("xxx" + "." * 9, None),
        (("x" + "." * 30) * 9, None),  # spans are rare throughout
        ("." * 50 + "x", None),
    ],
)
def test_texts_that_seem_unannotated_get_a_notice(pattern, notice, tmp_path):
    result = run("inspect", f"input={write_records(tmp_path / 'a', doccano(pattern))}")
    assert result.code == 0 and (notice in result.err if notice else "doccano" not in result.err)


def test_copies_of_a_text_get_a_notice_only_if_their_spans_differ(tmp_path):
    def notices(pattern):
        return run(
            "inspect", f"input={write_records(tmp_path / 'a', doccano('xx.') + pattern)}"
        ).err

    assert "doccano" not in notices(doccano("xx."))
    assert (
        "2 repeated texts with other spans than before, such as line 5, which repeats line 2"
        in (notices(doccano("x.x")))
    )


def test_read_gives_the_notice_too(tmp_path, caplog):
    list(read(write_records(tmp_path / "a", doccano("..."))))
    assert caplog.text.count("no text has a span") == 1


def test_training_names_each_members_file_even_when_it_is_cached(tmp_path, caplog):
    for member, pattern in {"ada": "xx", "bob": "x.", "cem": ".."}.items():
        write_records(tmp_path / f"{member}.jsonl", doccano(pattern))
    for _ in range(2):
        caplog.clear()
        padless.TaggingData(tmp_path, val=False).setup()
        assert "cem.jsonl: no text has a span" in caplog.text
        assert "bob.jsonl: found 1 repeated text" in caplog.text
        assert "repeats line 2 of ada.jsonl" in caplog.text


def test_a_file_that_is_checked_for_unannotated_texts_counts_its_spans_once(tmp_path):
    path = write_records(tmp_path / "a", [{"text": "Oslo", "label": OSLO * 2}])
    assert "skipped 1 duplicate span" in run("inspect", f"input={path}").err


def test_a_prodigy_record_is_refused_only_if_it_is_binary_and_accepted(write):
    def spans_of(*changes):
        record = {"text": "Oslo", "spans": OSLO, "answer": "accept", "_is_binary": False}
        return spans_in(read(write("\n".join(json.dumps(record | c) for c in changes))))

    assert spans_of({}, {"_is_binary": True, "answer": "reject"}) == OSLO
    with pytest.raises(DataError, match=r"line 2: .*binary"):
        spans_of({}, {"_is_binary": True})


def task(data, *regions):
    """Return a Label Studio task. A region is a `to_name`, a start, an end and maybe a mention."""
    keys = ["start", "end", "text"]
    result = [
        {"to_name": name, "value": dict(zip(keys, values, strict=False), labels=["LOC"])}
        for name, *values in regions
    ]
    return {"data": data, "annotations": [{"result": result}]}


TEXTS = {"title": "Oslo news", "text": "Rain fell in Bergen."}


@pytest.mark.parametrize(
    ("record", "options", "expected"),
    [
        (task(TEXTS, ("title", 0, 4)), {}, "Oslo"),
        (task(TEXTS, ("title", 0, 4), ("text", 13, 19)), {"token_column": "title"}, "Oslo"),
        (task(TEXTS, ("title", 0, 4), ("body", 13, 19)), {"token_column": "text"}, "Bergen"),
        # The name in the labelling interface needn't be the key of its text.
        (task(TEXTS, ("body", 13, 19)), {}, "Bergen"),
        (task(TEXTS, ("title", 13, 19, "Bergen")), {}, "Bergen"),
        (task(TEXTS, ("text", 0, 4)), {"token_column": "title"}, "Oslo"),
        (task({"text": "https://a.test/b"}, ("text", 8, 14, "a.test")), {}, "a.test"),
    ],
)
def test_label_studio_spans_are_read_in_their_own_text(record, options, expected, write):
    (sentence,) = read(write(json.dumps([record])), **options)
    pairs = zip(sentence.tokens, sentence.tags, strict=True)
    assert [token for token, tag in pairs if tag != "O"] == [expected]


def test_label_studio_spans_in_different_texts_of_different_tasks_are_refused(write):
    tasks = [task(TEXTS, ("text", 13, 19))] * 1001 + [task(TEXTS, ("title", 0, 4))]
    with pytest.raises(DataError, match=r"line 1002: .*text and title.*token_column="):
        list(read(write("\n".join(map(json.dumps, tasks)))))


@pytest.mark.parametrize("url", ["https://a.test/b.txt", "s3://a/b.txt", "/data/upload/1/b.txt"])
@pytest.mark.parametrize("span", [(0, 4), (100, 104), (0, 4, "Oslo")])
def test_a_label_studio_text_that_is_a_url_is_refused(url, span, write):
    full = task({"text": url}, ("text", *span))
    spans = [region["value"] for region in full["annotations"][0]["result"]]
    minimal = {"text": url, "label": spans, "annotator": 1, "annotation_id": 1}
    for record in (full, minimal):
        with pytest.raises(DataError, match="is the URL"):
            list(read(write(json.dumps([record]))))


def test_the_real_corpora_get_no_notice_about_unannotated_texts(real_data):

    files = files_of([real_data / "fashion_brands", real_data / "ncbi_disease/NCBI*"])
    assert [source.notices for source in open_sources(files, {})] == [[]] * 5
