"""Errors for broken or ambiguous files, size limits and bad options."""

import gzip

import pytest

from padless import ConfigError, DataError, read
from padless.tagging.formats import FileSource

RECORD = '{"tokens": ["a"], "tags": ["O"]}'


def conllu_row(number, tag="NOUN"):
    return f"{number}\tx\t_\t{tag}\t_\t_\t0\tdep\t_\t_\n"


def read_error(path, **options):
    with pytest.raises(DataError) as caught:
        list(read(path, **options))
    return caught.value


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("", None, "no sentences"),
        ("[]", None, "no sentences"),
        ("word,tag\n", None, "no sentences"),
        ("\nJust some prose.\nAnd more of it here.\n", 2, "no tags"),
        ("Time\nflies\n", 1, "no tags"),
        ("1\tTime\n2\tflies\n", 1, "no tags"),
        ("a\t_\nb\t_\n", 1, "no tags"),
        ("a O\nb O\nNew York B-LOC\n", 3, "3 columns"),
        ("a\tO\nb\tO\nNew York\n", 3, "stands alone"),
        ("a\tO\nb\tO\n\n#hashtag\nc\tO\n", 4, "stands alone"),
        ("a NN I-NP O\n# NN O\nb NN I-NP O\n", 2, "3 columns"),
        ("a\tO\nb\t\nc\tO\n", 2, "no tag"),
        ("a\tO\nb\tO\u00a0\n", 2, "invisible"),
        ("a\tO\nb\tB-LOC|B-ORG\n", 2, "several tags"),
        ("a\tNN O\nb\tVB O\n", 1, "several tags"),
        ("1\ta\tO\n2\tb\tO\n1\tc\tO\n2\td\tO\n", 3, "numbering starts again"),
        ("Wort\tArt\na\tO\nb\tB-LOC\n", 1, "header="),
        ("MOT\tCAT\na\tDET\nb\tNOUN\n", 1, "header="),
        (",0,1\n0,a,DET\n1,b,NOUN\n", 1, "header="),
        ("a\tx\nb\ty\ntext\tlabel\nc\tx\n", 3, "header="),
        ("word\ttag\na\tNN\tO\nb\tNN\tO\n", 1, "header has 2 columns"),
        ("a\tO\n" * 3000 + '""""\tO\n', 3001, "input_format=csv"),
        ('word,tag\n",O\nb,O\n",O\n', 2, "input_format=columns"),
        ('word,tag\na,O\n"b,O\nc,O\n', 3, "quoted cell"),
        ("word,tag\na,DT\n,,,\nb,NN\n", 3, "quote them"),
        ("word,tag\na,O\n4,200,O\nb,O\n", 3, "3 columns"),
        ("sentence,word,tag\n1,a,O\n1,b,O\n,c,O\n2,d,O\n2,e,O\n", 4, "sentence id"),
        ("sentence,word,tag\n,a,O\n,b,O\n", 2, "no ids"),
        ("sentence_id,tag\n1,O\n1,O\n", 1, "token_column="),
        ("sentence_id,word,tag\n1,,O\n1,,O\n", 2, "token is empty"),
        ("text,label\nwhat a fine film,good\nnot for me at all,bad\n", 2, "4 tokens but 1 tag;"),
        ("tokens,tags\n['a' ... 'z'],[0 ... 1]\n", 2, "NumPy"),
        (conllu_row(1) + conllu_row(2) + conllu_row(1), 3, "word 3 should come next"),
        (conllu_row(1) + conllu_row(3), 2, "word 2 should come next"),
        (conllu_row(1) + conllu_row(2, "_"), 2, "no UPOS tag"),
        (conllu_row(1) + conllu_row(2) + "3\tx\t_", 3, "10 fields"),
        (f"{RECORD}\n{RECORD[:-3]}\n", 2, "not valid JSON"),
        (f"{RECORD}\n{RECORD} {RECORD}\n", 2, "not valid JSON"),
        (f"[{RECORD},\n{RECORD}", 2, "not valid JSON"),
        (f"[{RECORD},\n{RECORD},", 2, "not valid JSON"),
        (f"[{RECORD}\n{RECORD}]", 2, "comma"),
        (f"// exported\n{RECORD}\n", 1, "not JSON"),
        (RECORD + '\n{"tokens": ["a"]}', 2, "lacks 'tags'"),
        (RECORD + '\n{"tokens": [null], "tags": ["O"]}', 2, "list of strings"),
        (RECORD + '\n{"tokens": ["\\ud83d"], "tags": ["O"]}', 2, "list of strings"),
        (RECORD + '\n{"tokens": [], "tags": []}', 2, "no tokens"),
        ('{"tokens": ["a"], "tags": ["O"], "tags": ["X"]}', 1, "twice"),
        ('[{"sentence": 1, "word": "a", "tag": "O"}]', 1, "no list of tokens"),
        (f'{{"data": [{RECORD}]}}', 1, "no list of tokens"),
        ('[[["Hi", "there"], ["O", "O"]]]', 1, "pairs"),
        ("a/DT dog/NN ran/VBD\nit/PRP hid\n", 2, "word/TAG"),
        (b"a\tO\n\xc3\xa9\tO\n\xe9\tO\n", 3, "encoding="),
        ("a\tO\nМосква\tB-LOC\n".encode("cp1251"), 2, "encoding="),
        (b"a\tO\nb\0\tO\n", 2, "zero byte"),
        (b"PK\x03\x04", 1, "zip"),
        (b"\n<!DOCTYPE html>\n", 1, "web page"),
        (gzip.compress(b"a\tO\n" * 99, mtime=0)[:-5], None, "gzip"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_faulty_file_is_rejected_with_its_line_and_cause(write, text, line, cause):
    error = read_error(write(text))
    assert error.line == line
    assert cause in error.cause


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("word\tupos\na\tDET\n", {"tag_column": "ner"}, "the columns are 1 (word), 2 (upos)"),
        ("a\tDET\n", {"tag_column": 3}, "tag_column=3 matches no column"),
        ("a\tDET\n", {"tag_column": 1}, "both"),
        (conllu_row(1), {"tag_column": "xpos"}, "no XPOS tag"),
        ("a\t0\nb\t2\n", {"tag_names": ["O", "X"]}, "tag_names covers only 0 to 1"),
        ("a\t0\nb\t-100\n", {"tag_names": ["O", "X"]}, "tag_names"),
        ("a\tO\n", {"input_format": "jsonl"}, "not valid JSON"),
        ("a\tO\n", {"input_format": "conllu"}, "10 fields"),
        ("a\tO\n", {"input_format": "lines"}, "no tags"),
    ],
)
def test_options_that_do_not_fit_the_file_are_rejected(write, text, options, cause):
    assert cause in read_error(write(text), **options).cause


def test_unreadable_paths_are_rejected(tmp_path):
    assert "no such file" in read_error(tmp_path / "missing").cause
    assert "folder" in read_error(tmp_path).cause
    assert "can't be read" in read_error(tmp_path / ("long" * 99)).cause


@pytest.mark.parametrize(
    ("text", "option", "limit", "line"),
    [
        ("a\tO\n" + "b" * 8 + "\tO\n", "max_line_length", 10, 2),
        (f"[{RECORD},\n{RECORD}, {RECORD}]", "max_line_length", len(RECORD), 1),
        ("a\tO\n" + "b" * 8 + "\tO\n", "max_token_length", 8, 2),
        ("a\tO\n\nb\tO\nc\tO\nd\tO\n", "max_sentence_length", 3, 3),
        (conllu_row(1) + "\n" + conllu_row(1) + conllu_row(2), "max_sentence_length", 2, 3),
        ("a/DT\nb/DT c/NN\n", "max_sentence_length", 2, 2),
        (RECORD + "\n" + RECORD[:-1] + ', "x": [[{}]]}', "max_json_depth", 4, 2),
    ],
)
def test_a_size_limit_accepts_its_exact_value_and_rejects_one_more(
    write, text, option, limit, line
):
    path = write(text)
    assert list(read(path, **{option: limit})) == list(read(path))
    error = read_error(path, **{option: limit - 1})
    assert error.line == line
    assert f"{option}={limit - 1}" in error.cause


@pytest.mark.parametrize(
    ("start", "repeated", "option"),
    [
        ("", "a", "max_line_length"),
        ("", "a\tO\n", "max_sentence_length"),
        ("sentence,word,tag\n1,a,O\n", ",a,O\n", "max_sentence_length"),
        ('[{"tokens": [', '"a",\n', "max_line_length"),
        ("", "[", "max_json_depth"),
    ],
)
def test_an_oversized_file_is_rejected_before_it_is_read_to_the_end(write, start, repeated, option):
    # Reaching the end would raise a different error, because the gzip file is cut short.
    path = write(gzip.compress((start + repeated * 2_000_000).encode())[:-9])
    limits = {"max_line_length": 1000, "max_sentence_length": 1000}
    assert option in read_error(path, encoding="utf-8", **limits).cause


def test_each_chunk_reports_its_own_error_in_file_order(write):
    source = FileSource(
        write(b"\xc3\xa9\tO\n\n" * 100_000 + b"b\n\n" + b"a\tO\n\n" * 20_000 + b"\xff")
    )
    errors = []
    for chunk in source.chunks(1_000_000):
        with pytest.raises(DataError) as caught:
            list(chunk.sentences())
        errors.append(caught.value.line)
    assert errors == [200_001, 240_003]


@pytest.mark.parametrize(
    "options",
    [
        {"input_format": "xml"},
        {"tag_column": 0},
        {"token_column": True},
        {"sentence_column": 1.5},
        {"separator": "ab"},
        {"header": "yes"},
        {"encoding": "utf-9"},
        {"encoding": "hex"},
        {"tag_names": "O,X"},
        {"tag_names": [1]},
        {"max_line_length": 0},
        {"max_json_depth": None},
        {"tag_colum": 2},
    ],
    ids=str,
)
def test_the_error_for_a_bad_option_names_the_option(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        read("unopened", **options)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("( (S (NP-SBJ (PRP It))\n    (VP (VBD leaked)) (. .)) )\n", "Treebank trees"),
        ("(ROOT (S (NP (PRP It)) (VP (VBD leaked))))\n", "Treebank trees"),
        (
            'id,label,text\n1,"[{""start"": 0, ""end"": 4, ""labels"": [""L""]}]",Oslo is\n',
            "JSON-MIN",
        ),
    ],
)
def test_treebank_trees_and_spans_in_csv_are_rejected_by_name(content, name, write):
    with pytest.raises(DataError, match=name):
        read(write(content))


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        ('{"id": 1, "text": "We left early"}\n', None),
        ('{"tokens": ["We", "left"]}\n', None),
        ("We left early.\nSo did they, at noon.\n", "tags_file="),
        ("We~N left~V\nSo~A did~V they~N\n", "separator="),
    ],
)
def test_an_error_suggests_an_option_only_if_the_option_can_help(content, advice, write):
    with pytest.raises(DataError) as caught:
        read(write(content))
    for option in ("tags_file=", "separator=", "tag_column=", "token_column=", "input_format="):
        assert (option in caught.value.cause) == (option == advice)
    if advice == "separator=":
        assert next(read(write(content), separator="~")).tags == ["N", "V"]


def test_the_error_for_a_code_fence_around_json_names_its_line(write_files):
    write_files(
        {"pairs.json": '```json\n[\n [\n  "Oslo",\n  {"entities": [[0, 4, "LOC"]]}\n ]\n]\n```\n'}
    )
    with pytest.raises(DataError, match="line 1: this line is not JSON"):
        list(read("pairs.json"))


def test_the_error_for_a_brat_text_without_annotations_names_the_missing_file(write_files):
    write_files({"a.txt": "Oslo", "a.ann": "", "b.txt": "Not done yet."})
    with pytest.raises(DataError, match=r"b\.ann is missing"):
        read(".")
