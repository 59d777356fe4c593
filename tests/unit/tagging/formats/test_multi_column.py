"""Reading several tag columns, feature columns and document boundaries."""

import json

import pytest
from helpers import run

import padless
from padless.tagging.corpus.parallel import read_corpus
from padless.tagging.formats import FileSource, ReadOptions

TOKENS, POS, NER = ["Oslo", "#", "wins"], ["NNP", "SYM", "VBZ"], ["B-LOC", "O", "O"]
ROWS = list(zip(TOKENS, POS, NER, strict=True))
CONLLU = "".join(
    f"{n}\t{word}\t{word}\tX\t{pos}\tCase=Nom\t0\t_\t_\tNE={ner}|Id=1\n"
    for n, (word, pos, ner) in enumerate(ROWS, 1)
)


def table(separator, header=()):
    return "".join(separator.join(row) + "\n" for row in [*filter(None, [header]), *ROWS]) + "\n"


FORMATS = {
    "columns": (table(" ") * 2, 2, -1),
    "a header that only the names show": (table("\t", ["a", "b", "c"]) + table("\t"), "b", 3),
    "csv": (table(",", ["word", "POS", "NER"]) + table(","), "pos", "ner"),
    "conllu": (f"{CONLLU}\n" * 2, "xpos", "misc.NE"),
    "jsonl": ((json.dumps({"tokens": TOKENS, "p": POS, "n": NER}) + "\n") * 2, "p", "n"),
    "slash": ((" ".join(map("/".join, ROWS)) + "\n") * 2, 2, 3),
    "lists": ("tokens;pos;ner\n" + f"{TOKENS};{POS};{NER}\n" * 2, "pos", "ner"),
}


@pytest.mark.parametrize("file_format", FORMATS)
def test_every_file_format_gives_the_requested_columns(file_format, write):
    content, pos, ner = FORMATS[file_format]
    path, p, n = write(content), str(pos), str(ner)
    expected = padless.Sentence(TOKENS, NER, columns={n: NER, p: POS})
    assert list(padless.read(path, tag_column=[ner, pos])) == [expected] * 2
    expected = padless.Sentence(TOKENS, NER, columns={p: POS})
    assert list(padless.read(path, tag_column=ner, feature_columns=[pos])) == [expected] * 2
    expected.tags = None
    assert list(padless.read(path, tagged=False, feature_columns=[pos])) == [expected] * 2
    assert next(padless.read(path, tag_column=[pos])).columns is None


@pytest.mark.parametrize(
    ("file_format", "options", "cause"),
    [
        ("csv", {"tag_column": "ner", "feature_columns": ["NER"]}, "give the answers away"),
        ("csv", {"tag_column": "ner", "feature_columns": [3]}, "give the answers away"),
        ("csv", {"feature_columns": ["ner"]}, "give the answers away.*; tag_column="),
        ("csv", {"tag_column": [2, 3], "feature_columns": "ner"}, "give the answers away"),
        ("conllu", {"tag_column": "misc.NE", "feature_columns": "misc"}, "give the answers away"),
        ("conllu", {"tag_column": "feats", "feature_columns": "feats.Case"}, "answers away"),
        ("csv", {"tag_column": ["ner", 3]}, "ner and 3 are the same column"),
        ("csv", {"tag_column": ["ner", "NER"]}, "a list of different columns"),
        ("csv", {"tag_column": []}, "a column, or a list"),
        ("csv", {"tag_column": ["ner", "chunk"]}, "line 1: the tag column chunk .* 2 .POS."),
        ("csv", {"feature_columns": ["lemma"]}, "line 1: the column lemma is needed as an input"),
        ("csv", {"feature_columns": ["word"]}, "both token_column and feature_columns"),
        ("conllu", {"feature_columns": ["deprel"]}, "line 1: the column deprel is needed"),
    ],
)
def test_conflicting_or_missing_columns_are_rejected(file_format, options, cause, write):
    with pytest.raises(padless.PadlessError, match=cause):
        list(padless.read(write(FORMATS[file_format][0]), **options))


def test_another_key_of_the_conllu_field_with_the_tags_may_be_a_feature(write):
    (sentence,) = padless.read(write(CONLLU), tag_column="misc.NE", feature_columns="misc.Id")
    assert sentence.columns == {"misc.Id": ["1"] * 3}


def test_a_feature_column_may_be_blank_unless_a_long_file_never_fills_it(write):
    record = '{"tokens": ["Hello"], "upos": ["INTJ"], "feats": ["_"]}\n'
    row = "1\tHello\thello\tINTJ\tUH\t_\t0\troot\t_\t_\n\n"
    for content in (record, row):
        (sentence,) = padless.read(write(content), tag_column="upos", feature_columns="feats")
        assert sentence.columns == {"feats": ["_"]}
    with pytest.raises(padless.DataError, match="the column feats is needed"):
        list(padless.read(write(row * 100), feature_columns="feats"))


def test_the_error_for_an_empty_cell_names_its_line_and_column(write):
    path = write("word,pos,ner\nOslo,NNP,B-LOC\nis,VBZ,O\nfar,,O\n")
    with pytest.raises(padless.DataError, match=r"line 4: the column pos .* 'far'"):
        list(padless.read(path, feature_columns=["pos"]))


@pytest.mark.parametrize(
    "content", ["Time flies like an arrow\n", '{"text": "Oslo wins", "label": [[0, 4, "LOC"]]}\n']
)
def test_feature_columns_are_rejected_for_raw_text_and_span_files(content, write):
    with pytest.raises(padless.DataError, match="the column 2 is needed as an input"):
        list(padless.read(write(content), tagged=False, feature_columns=[2]))


def test_several_tag_columns_are_rejected_for_span_files(write):
    path = write('{"text": "Oslo", "a": [[0, 4, "LOC"]], "b": [[0, 4, "CITY"]]}\n')
    with pytest.raises(padless.DataError, match="no extra columns"):
        padless.read(path, tag_column=["a", "b"])


def test_tag_names_applies_only_to_the_first_tag_column(write):
    path = write('{"tokens": ["Oslo", "wins"], "ner": [1, 0], "pos": [7, 1]}\n')
    (sentence,) = padless.read(path, tag_column=["ner", "pos"], tag_names=["O", "B-LOC"])
    assert sentence.columns == {"ner": ["B-LOC", "O"], "pos": ["7", "1"]}


def test_inspect_shows_the_tag_columns_and_the_feature_columns(write):
    path = write(FORMATS["conllu"][0])
    out = run("inspect", f"input={path}", "tag_column=[upos,misc.NE]", "feature_columns=xpos").out
    assert "4 (UPOS), 10 (MISC), key NE" in out and "Values of misc.NE (2), scheme bio" in out
    assert "Values of xpos (3)" in out


def in_documents(opening, sentence):
    """Write three documents of two sentences. ID becomes the document's name, and N# an index."""
    return "".join(
        opening.replace("ID", name) * (number == 0)
        + sentence.replace("ID", name).replace("N#", str(number))
        for name in "abc"
        for number in range(2)
    )


DOCUMENTS = {
    "docstart": in_documents("-DOCSTART- -X- O\n\n\n", table(" ")),
    "newdoc": in_documents("# newdoc id = ID\n", f"# sent_id = 1\n{CONLLU}\n"),
    "newdoc in a table": in_documents("# newdoc\n", table("\t")),
    "ids": "doc_id,sent_id,word,tag\n" + in_documents("", "ID,N#,Oslo,B-LOC\nID,N#,wins,O\n"),
    "blank lines": "doc_id\tword\ttag\n" + in_documents("", "ID\tOslo\tB-LOC\nID\twins\tO\n\n"),
    "rows": "doc_id,tokens,tags\n" + in_documents("", "ID,Oslo wins,B-LOC O\n"),
    "records": in_documents("", '{"doc_id": "ID", "tokens": ["Oslo"], "tags": ["B-LOC"]}\n'),
    "texts": in_documents('{"text": "Oslo wins IDs. So do we.", "label": [[0, 4, "LOC"]]}\n', ""),
    "paragraphs": in_documents("", '{"doc_id": "ID", "text": "Oslo N#", "label": [[0, 4, "L"]]}\n'),
}


@pytest.mark.parametrize("file_format", DOCUMENTS)
def test_document_boundaries_are_found_with_any_chunk_size(file_format, write):
    path = write(DOCUMENTS[file_format])
    for size in (1, 7, 20, 45, 10_000):
        corpus = read_corpus(FileSource(path), workers=1, piece_size=max(size, 10))
        names = [corpus.documents[max(n for n in corpus.documents if n <= s)] for s in range(6)]
        assert len(corpus) == 6 and [names.index(name) for name in names] == [0, 0, 2, 2, 4, 4]


def test_reading_in_chunks_gives_the_same_columns(write):
    source = FileSource(write(table(" ") * 5 + "Lima NN B-LOC\n"), ReadOptions(tag_column=[3, 2]))
    whole, in_pieces = (read_corpus(source, 1, size) for size in (10_000, 10))
    assert list(in_pieces) == list(whole) == list(source.sentences())
    assert in_pieces.fingerprint == whole.fingerprint
