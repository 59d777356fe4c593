"""Reading text with entity spans, as annotation tools export it, into sentences with tags."""

import json
import re
import sys
from itertools import groupby, pairwise

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from taggers import sample_export, spans_in, write_records

from padless import ConfigError, DataError, read
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.formats import FileSource, ReadOptions
from padless.tagging.formats.raw_text import TextSplitter

PIECES = [*"ab A.,!?'\"’“-@#(\n\t\xa0。😀\u0301", ". ", "\r\n", "\n\n", "n't", "Oslo", "www.a.no"]
texts = st.text() | st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


@st.composite
def texts_with_spans(draw):
    text = draw(texts.filter(str.strip))
    edges = sorted(draw(st.sets(st.integers(0, len(text)), max_size=10)))
    kinds = st.sampled_from([None, "A", "B", "First name", "I-B"])
    spans = [[start, end, draw(kinds)] for start, end in pairwise(edges)]
    return text, [span for span in spans if span[2] and text[span[0] : span[1]].strip()]


def without_spaces(text, start, end, kind):
    inner = re.compile(r"\S(.*\S)?", re.DOTALL).search(text, start, end)
    return [*inner.span(), kind]


@pytest.mark.parametrize("tokenizer", ["treebank", "whitespace", "characters"])
@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(document=texts_with_spans(), unit=st.sampled_from(["characters", "utf-16"]))
def test_any_spans_round_trip_through_tags(document, unit, tokenizer, write):
    text, spans = document

    def in_unit(at):
        return len(text[:at].encode("utf-16-le")) // 2 if unit == "utf-16" else at

    label = [[in_unit(start), in_unit(end), kind] for start, end, kind in spans]
    path = write(json.dumps({"text": text, "label": label}))
    sentences = list(read(path, offset_unit=unit, tokenizer=tokenizer))
    expected = [without_spaces(text, *span) for span in spans]
    assert spans_in(sentences) == expected
    assert all(s.tokens == [text[a:b] for a, b in s.offsets] for s in sentences)
    assert "".join(token for s in sentences for token in s.tokens) == "".join(text.split())

    # Scoring uses the raw tokenization, in which each span is either tagged or misaligned.
    scored = Corpus.from_sentences(sentences).retokenized()
    raw = list(TextSplitter(tokenizer=tokenizer).split(text.splitlines(True)))
    assert [s.tokens for s in scored] == [tokens for tokens, _ in raw]
    scored_sentences = list(scored)
    for sentence, (_, places) in zip(scored_sentences, raw, strict=True):
        sentence.offsets = places
    misaligned = [span for span in expected if span not in spans_in(scored_sentences)]
    assert [(e.text, e.type) for e in scored.misaligned] == [
        (text[a:b], kind) for a, b, kind in misaligned
    ]
    assert len(spans_in(scored_sentences)) + len(misaligned) == len(expected)


@pytest.fixture
def spans_of(write):
    def spans_of(*records, **options):
        return spans_in(read(write("\n".join(map(json.dumps, records))), **options))

    return spans_of


TEXT = "Bank of Malta opens."
ORG = {"start": 0, "end": 13}


def label_studio_task(*answers, **data):
    return {"id": 7, "data": data or {"text": TEXT}, "annotations": list(answers)}


def annotation(label, **others):
    region = {"id": "r", "value": {**ORG, "text": TEXT[:13], "labels": [label]}}
    comment = {"id": "r", "value": {**ORG, "text": ["sure?"]}}
    return {"result": [region, comment, {"type": "relation"}, {"value": {"choices": []}}], **others}


@pytest.mark.parametrize(
    "record",
    [
        {"data": TEXT, "labels": [[0, 13, "ORG"]]},
        {"text": TEXT, "label": [["0", 13.0, "ORG"]], "Comments": []},
        {"ner": TEXT, "id": 1, "marks": [{**ORG, "text": TEXT[:13], "labels": ["ORG"]}]},
        {"content": TEXT, "ents": [{"begin": 0, "end": 13, "type": "ORG"}], "title": "News"},
        {"text": TEXT, "entities": [{**ORG, "entity": "ORG", "value": "BoM"}], "intent": "say"},
        {"text": TEXT, "spans": [{"start": 0, "end": 14, "label": "ORG"}]},
        {"classes": ["ORG"], "annotations": [[TEXT, {"entities": [[0, 13, "ORG"]]}], None]},
        {"annotations": [None, [TEXT, {"entities": [[0, 13, "ORG"]]}]]},
        {
            "text": TEXT,
            "spans": [{**ORG, "label": "X", "answer": "reject"}, {**ORG, "label": "ORG"}],
        },
        label_studio_task(annotation("ORG"), body=TEXT, source="web"),
        label_studio_task(
            annotation("LOC"), annotation("ORG"), annotation("PER", was_cancelled=True)
        ),
        label_studio_task(annotation("ORG", ground_truth=True), annotation("LOC")),
    ],
)
def test_the_record_layout_of_each_annotation_tool_is_read(record, spans_of, write):
    assert spans_of(record) == spans_of(record, input_format="spans") == [[0, 13, "ORG"]]
    assert spans_in(read(write(json.dumps([record], indent=2)))) == [[0, 13, "ORG"]]


def test_the_first_records_may_have_no_spans(spans_of):
    labelled = {"text": TEXT, "label": [[0, 13, "ORG"]]}
    assert spans_of({"text": "No."}, labelled) == [[0, 13, "ORG"]]
    assert spans_of(*[{"text": "No.", "label": []}] * 1001, labelled) == [[0, 13, "ORG"]]


def test_rejected_ignored_and_cancelled_annotations_are_skipped(spans_of, caplog):
    answers = ["reject", "accept", "ignore"]
    records = [{"text": TEXT, "spans": [{**ORG, "label": a}], "answer": a} for a in answers]
    assert spans_of(*records) == [[0, 13, "accept"]]
    assert "skipped 2 records with no accepted answer" in caplog.text
    assert spans_of(
        label_studio_task(),
        label_studio_task(annotation("ORG")),
        label_studio_task(annotation("X", was_cancelled=True)),
    ) == [[0, 13, "ORG"]]


def test_prodigy_tokens_are_kept_unless_a_tokenizer_is_named(write):
    tokens = [{"text": text} for text in ["New York", "\n", "-", "basé", "."]]
    record = {"text": "New York\n-basé.", "tokens": tokens, "spans": [[0, 3, "X"]]}
    path = write(json.dumps(record))
    assert [t for s in read(path) for t in s.tokens] == ["New", "York", "-", "basé", "."]
    assert next(read(path, tagged=False)).tokens[0] == "New York"
    assert list(read(path, tokenizer="whitespace"))[-1].tokens[-1] == "-basé."


def test_overlapping_duplicate_and_blank_spans_are_dropped_with_notices(spans_of, caplog):
    label = [[8, 13, "LOC"], [0, 13, "ORG"], [0, 13, "ORG"], [0, 13, "BANK"], [8, 19, "X"]]
    assert spans_of({"text": TEXT, "label": [*label, [13, 14, "GAP"]]}) == [[0, 13, "ORG"]]
    for notice in (
        "skipped 3 spans overlapping",
        "skipped 1 duplicate span",
        "skipped 1 span with no text",
    ):
        assert notice in caplog.text


def test_an_entity_edge_splits_a_token_and_no_sentence_ends_inside_an_entity(write, caplog):
    record = {"text": "Yahoo! Sports is pro-EU. Yes.", "label": [[0, 13, "ORG"], [21, 23, "ORG"]]}
    record["text"] = record["text"].replace("Yahoo! S", "Whoop! S").replace("-", "x")
    first, second = read(write(json.dumps(record)))
    assert first.tokens == ["Whoop", "!", "Sports", "is", "prox", "EU", "."]
    assert second.tokens == ["Yes", "."] and "found 2 entities with an edge inside" in caplog.text


@pytest.mark.parametrize("start", [5, 7])
def test_offsets_after_emoji_may_count_characters_or_utf16_units(start, spans_of, caplog):
    text, quoted = "😀😀 in Oslofjord now", {"start": start + 1, "end": start + 5, "text": "Oslo"}
    assert spans_of({"text": text, "label": [[start + 1, start + 10, "L"]]}) == [[6, 15, "L"]]
    assert spans_of({"text": text, "label": [{**quoted, "label": "L"}]}) == [[6, 10, "L"]]
    assert ("UTF-16" in caplog.text) == (start == 7)


def test_ambiguous_offsets_are_rejected_unless_offset_unit_is_given(spans_of):
    record = {"text": "😀在杭州开店", "label": [[3, 5, "L"]]}
    with pytest.raises(DataError, match=r"'州开' or '杭州'.*offset_unit=utf-16"):
        spans_of(record)
    assert spans_of(record, offset_unit="utf-16") == [[2, 4, "L"]]
    assert spans_of(record, offset_unit="characters") == [[3, 5, "L"]]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"label": [[14, 21, "X"]]}, "record 'b': the offsets 14 to 21 lie past the text"),
        ({"label": [[-1, 4, "X"]]}, "0 <= start <= end"),
        ({"label": [[4, 0, "X"]]}, "0 <= start <= end"),
        ({"label": [{**ORG, "label": "X", "text": "Malta"}]}, "hold 'Bank of Malta', but"),
        ({"label": [{"start": 0, "end": 3, "label": "X", "text": "Bank"}]}, "add 1"),
        ({"label": [[0, 4.5, "X"]]}, "whole numbers"),
        ({"label": [ORG]}, "and a label"),
        ({"label": [[0, 4, "Bank", "X"]]}, "and a label"),
        ({"label": [{"start": 4, "end": 6, "label": "X", "text": "of"}]}, "given as 'of'$"),
        ({"label": [[0, 4, ""]]}, "can't be an entity's type"),
        ({"label": [[0, 4, "A\tB"]]}, "can't be an entity's type"),
        ({"label": "positive"}, "must be a list of offsets"),
        ({"text": 5}, "must be a string"),
        ({"tokens": [{"text": "Banque"}]}, "is not in the text"),
    ],
)
def test_a_bad_record_is_rejected_with_its_line_and_cause(changes, cause, spans_of):
    good = {"id": "a", "text": TEXT, "label": [[0, 13, "ORG"]]}
    with pytest.raises(DataError, match=f"line 2: .*{cause}"):
        spans_of(good, good | {"id": "b"} | changes)


@pytest.mark.parametrize(
    ("others", "option"),
    [
        ({"text": TEXT, "mine": [[8, 13, "LOC"]]}, {"tag_column": "label"}),
        ({"text": TEXT, "entities": []}, {"tag_column": "label"}),
        ({"first": TEXT, "second": "Other"}, {"token_column": "first"}),
        (
            {"text": TEXT, "tokens": ["Bank", "of", "Malta", "opens", "."]},
            {"input_format": "spans"},
        ),
    ],
)
def test_an_ambiguous_record_is_rejected_with_the_option_that_resolves_it(others, option, spans_of):
    record = {"label": [[0, 13, "ORG"]], **others}
    with pytest.raises(DataError, match=f"{next(iter(option))}="):
        spans_of(record)
    assert spans_of(record, **option) == [[0, 13, "ORG"]]


def test_the_minimal_label_studio_export_has_a_record_for_each_annotation(spans_of, caplog):
    done = {"id": 1, "text": TEXT, "annotator": 1, "label": [{**ORG, "labels": ["ORG"]}]}
    undone = {"id": 2, "text": "Oslo", "annotator": "", "annotation_id": ""}
    assert len(spans_of(done | {"annotation_id": 1}, undone, done | {"annotation_id": 2})) == 2
    assert "skipped 1 record with no accepted" in caplog.text and "each is read" in caplog.text


@pytest.mark.parametrize(
    ("record", "options"),
    [
        ({"utterance": "Oslo won", "tags": "B-LOC O"}, {}),
        ({"text": "Oslo won", "mine": ["B-LOC", "O"]}, {}),
        ({"toks": ["Oslo", "won"], "y": ["B-LOC", "O"]}, {}),
        ({"x": "Oslo won", "y": "B-LOC O"}, {"token_column": "x"}),
        ({"text": "Oslo won", "y": [1, 0]}, {"tag_column": "y", "tag_names": ["O", "B-LOC"]}),
    ],
)
@pytest.mark.parametrize("entities", [[], [{"start": 0, "end": 1, "label": "LOC"}]])
def test_token_tags_are_preferred_to_spans_in_the_same_record(record, options, entities, write):
    (sentence,) = read(write(json.dumps(record | {"entities": entities})), **options)
    assert (sentence.tokens, sentence.tags) == (["Oslo", "won"], ["B-LOC", "O"])


def test_an_unused_option_is_rejected(spans_of, write):
    with pytest.raises(DataError, match="leave out separator="):
        spans_of({"text": TEXT, "label": []}, separator=",")
    for option in ({"offset_unit": "utf-16"}, {"language": "de"}):
        with pytest.raises(ConfigError, match=next(iter(option))):
            read(write("Oslo\tB-LOC\n"), **option)


BRAT_TEXT = "Mild hay\nfever, left and right eye.\n"
BRAT = (
    "T1\tDisease 5 8;9 14\thay fever\nR1\tIn Arg1:T1 Arg2:T2\n*\tEquiv T1 T2\n"
    "T2\tPart 16 20;31 34\tleft eye\n#1\tAnnotatorNotes T1\tsure\n"
)


@pytest.mark.parametrize("name", ["a.ann", "a.txt", ".", "*.ann", "a.*"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_brat_is_read_from_either_file_a_pattern_or_the_folder(name, end, tmp_path, caplog):
    for file, content in {"a.txt": BRAT_TEXT, "a.ann": BRAT, "annotation.conf": "[x]"}.items():
        (tmp_path / file).write_bytes(content.replace("\n", end).encode())
    assert spans_in(read(tmp_path / name)) == [
        [5, 14, "Disease"],
        [16, 20, "Part"],
        [31, 34, "Part"],
    ]
    assert "split 1 discontinuous span" in caplog.text


def test_brat_accepts_empty_annotations_but_rejects_bad_lines_and_a_missing_text(tmp_path):
    text, marks = tmp_path / "a.txt", tmp_path / "a.ann"
    text.write_text(BRAT_TEXT)
    marks.write_text("")
    assert {tag for sentence in read(text) for tag in sentence.tags} == {"O"}
    for bad, cause in [("T3\tX 0 4\tWild", "T3: .*'Wild'"), ("T3 X 0 4 Mild", "expected an id")]:
        marks.write_text(BRAT + bad)
        with pytest.raises(DataError, match=rf"a\.ann, line 6: {cause}"):
            list(read(text))
    text.unlink()
    with pytest.raises(DataError, match="one is missing"):
        read(marks)


PUBTATOR = (
    "1|t|Gout | pain.\n1|a|No flu.\n1\t0\t4\tGout\tD\tM1\n1\tCID\tM1\tM2\n1\t16\t19\tflu\tD\n"
)


def test_pubtator_gives_its_spans_and_bad_lines_are_rejected(write):
    second = PUBTATOR.replace("\n1", "\n2").replace("1|t", "2|t")
    assert spans_in(read(write(f"\n{PUBTATOR}{second}"))) == [[0, 4, "D"], [16, 19, "D"]] * 2
    for bad, cause in [("2\t0\t4\tGout\tD", "doesn't start with that id"), ("1\t0\t4", "expected")]:
        with pytest.raises(DataError, match=f"line 6: .*{cause}"):
            list(read(write(PUBTATOR + bad)))


def test_spacy_docbin_files_are_read_and_agree_with_the_spacy_tokenizer(tmp_path):
    spacy = pytest.importorskip("spacy")
    records, nlp, path = sample_export("val"), spacy.blank("en"), tmp_path / "a.spacy"
    docs = [nlp(record["text"]) for record in records]
    for doc, record in zip(docs, records, strict=True):
        doc.ents = [doc.char_span(*span) for span in record["label"]]
        doc.spans["first"] = [spacy.tokens.Span(doc, 1, 2, "X")]
    spacy.tokens.DocBin(docs=docs).to_disk(path)

    sentences = list(read(path))
    assert spans_in(sentences) == [span for record in records for span in record["label"]] != []
    spacy_tokens = [token.text for doc in docs for token in doc if not token.is_space]
    assert [token for s in sentences for token in s.tokens] == spacy_tokens
    assert sentences == list(read(write_records(tmp_path / "a", records), tokenizer="spacy:en"))
    assert len(spans_in(read(path, tag_column="first"))) == len(docs)
    with pytest.raises(DataError, match="tag_column= takes one of first"):
        list(read(path, tag_column="second"))
    with pytest.raises(ConfigError, match="spacy:qq"):
        list(read(path, tokenizer="spacy:qq"))
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(DataError, match="damaged"):
        list(read(path))


def test_without_spacy_installed_the_error_names_the_extra(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "spacy", None)
    with pytest.raises(ConfigError, match=r"\[spacy\]"):
        list(read(write("anything"), input_format="spacy"))


def test_every_mention_of_the_ncbi_corpus_has_its_exact_offsets(real_data):
    total = 0
    for path in (real_data / "ncbi_disease").glob("NCBI*"):
        blocks = path.read_text().strip().split("\n\n")
        documents = groupby(FileSource(path, ReadOptions()).sentences(), lambda s: s.line)
        for block, (_, sentences) in zip(blocks, documents, strict=True):
            rows = [line.split("\t") for line in block.strip().split("\n")[2:]]
            expected = sorted([int(row[1]), int(row[2]), row[4]] for row in rows)
            assert spans_in(sentences) == expected
            total += len(rows)
    assert total == 6_892
