"""Detecting and reading each file format, with one small corpus written in many ways."""

import pytest

from padless import Sentence, read
from padless.tagging.formats import FileSource, ReadOptions

CORPUS = [
    Sentence(["Rain", "hit", "Oslo"], ["O", "O", "B-LOC"]),
    Sentence(["Ada", "ran"], ["B-PER", "O"]),
]


def table(row, header="", between="\n"):
    """Write CORPUS with one line per token.

    The template `row` may use {w} for the word, {t} for the tag, {s} for the sentence's number, {i}
    for the token's number in its sentence, {n} for the token's number in the file, and {once} for
    the sentence's number on its first token only.
    """
    blocks, count = [], 0
    for s, sentence in enumerate(CORPUS, 1):
        block = ""
        for i, (w, t) in enumerate(zip(sentence.tokens, sentence.tags, strict=True), 1):
            block += row.format(w=w, t=t, s=s, i=i, n=count, once=s if i == 1 else "") + "\n"
            count += 1
        blocks.append(block)
    return header + between.join(blocks)


def each(line, opening="", between="\n", closing="\n"):
    """Write CORPUS with one `line(tokens, tags)` per sentence."""
    return opening + between.join(line(s.tokens, s.tags) for s in CORPUS) + closing


def inline(item):
    return each(lambda w, t: " ".join(map(item.format, w, t)))


def records(record, *args):
    return each(lambda w, t: repr(record(w, t)).replace("'", '"'), *args)


def pairs(tokens, tags):
    return list(zip(tokens, tags, strict=True))


FORMATS = {
    "tabs": table("{w}\t{t}"),
    "spaces": table("{w} {t}"),
    "aligned": table("  {w:<9}{t:<7}"),
    "padded cells": table("{w} \t {t} "),
    "doubled tabs": table("{w}\t\t{t}"),
    "stray tabs": "Rain\tO\t\nhit\t\tO\n\tOslo\tB-LOC\n\t\t\nAda\tB-PER\nran\tO\n",
    "blank lines with spaces": table("{w}\t{t}", "\n \n", " \t \n\n\n"),
    "tag first": table("{t}\t{w}"),
    "index": table("{i}\t{w}\t{t}"),
    "running index": table("{n} {w} {t}"),
    "offsets": table("{w}\t{n}0\t{n}4\t{t}"),
    "file name and index": table("doc_{s}\t{i}\t{w}\t{t}"),
    "scores": table("{w}\t{t}\t0.9{n}"),
    "lemmas": table("{w}\t{t}\t{w}"),
    "inner layer": table("{i}\t{w}\t{t}\tO"),
    "conll 2003": table("{w} NN I-NP {t}", "-DOCSTART- -X- -X- O\n\n", "\n-DOCSTART- -X- O O\n\n"),
    "bare marker": table("{w}\t{t}", "-docstart-\n", "-DOCSTART-\n"),
    "marker without dashes": table("{w} {t}", "DOCSTART O\n\n", "\nDOCSTART O\n"),
    "marker with a name": table("{w}\t{t}", "-DOCSTART- (1 news)\n", "\n<DOCSTART>\tO\n\n"),
    "comments": table("{w}\t{t}", "# made up\n#id=1\n", "\n# text = Ada ran\n"),
    "comments between spaces": table("{w} {t}", "# first\n", "\n# text = O\n# second\n"),
    "comments with tabs": table("{w} _ _ {t}", "# id a1\tdomain=en\n", "\n# id a2\tdomain=en\n"),
    "header": table("{w}\t{t}", "Token\tLabel\n"),
    "header between spaces": table("{w} NN {t}", "word pos ner\n"),
    "header half known": table("{w}\t{t}", "Word\tEtikett\n"),
    "header repeated": table("{w}\t{t}", "word\ttag\n", "word\ttag\n"),
    "header reordered": table("{t}\tNN\t{w}", "NER\tPOS\tWORD\n"),
    "rare notes": table("{w}\t{t}", "word\ttag\tnote\n"),
    "csv with blank rows": table("{w},{t}", "word,tag\n", ",\n"),
    "csv without header": table("{w},{t}"),
    "ids in each row": table("{s},{w},{t}", "sentence_id,words,labels\n", ""),
    "ids once": table("{once};{w};{t}", "SENTENCE #;WORD;TAG\n", ";;\n"),
    "ids last": table("{w}|{t}|s{s}", "token|tag|Sentence\n", ""),
    "ids between tabs": table("{once}\t{w}\t{t}", "Sentence\tWord\tTag\n", ""),
    "ids without header": table("{s},{w},{t}", "", ""),
    "ids once without header": table("{once},{w},{t}", "", ""),
    "ids with an unknown name": table("{s},{w},{t}", "Satz,Word,Tag\n", ""),
    "ids within documents": table("d{s},0,{w},{t}", "doc_id,sent_id,word,tag\n", ""),
    "empty rows among ids": table("{s},{w},{t}\n,,", "sentence,word,tag\n\n", ""),
    "pandas index": table("{n},{s},{w},{t}", ",sentence_id,word,tag\n", ""),
    "R row numbers": table('"{n}" {s} "{w}" "{t}"', '"sentence" "word" "tag"\n', ""),
    "all quoted": table('"{w}"\t"{t}"', '"word"\t"tag"\n'),
    "all quoted, with comments": table('"{w}"\t"{t}"', "## first\n", "\n## second\n"),
    "spaces after commas": table('{s}, "{w}", {t}', "sentence, word, tag\n", ""),
    "title": table("{s},{w},{t}", "My corpus,,\nDraft,2024,\n,,\nsentence,word,tag\n", ""),
    "separator hint": table("{s};{w};{t}", "sep=;\nsentence;word;tag\n", ""),
    "margin": table(",{s},{w},{t},", ",,,,\n,sentence,word,tag,\n", ""),
    "notes over lines": table('{s},{w},{t},"a\n\n9,b,O,c"', "sentence,word,tag,note\n", ""),
    "python lists": each(lambda w, t: f'"{w}","{t}"', "tokens,tags\n"),
    "lists between tabs": each(lambda w, t: f"{w}\t{t}"),
    "numpy lists": each(lambda w, t: f'"{w}";"{t}"'.replace(",", "\n"), "words;ner\n"),
    "words in a cell": each(lambda w, t: f"{' '.join(w)},{' '.join(t)}", "text,labels\n"),
    "commas in a cell": each(lambda w, t: f'{" ".join(w)},"{",".join(t)}"', "sentence,tags\n"),
    "conllu": table("{i}\t{w}\t_\t{t}\t_\t_\t0\tdep\t_\t_"),
    "conllu with stray tabs": table("{i}\t{w} \t_\t{t}\t_\t_\t0\tdep\t_\t_\t", "", "\t\n"),
    "conllu with spaces": table("{i}  {w}  _  {t}  _  _  0  dep  _  _", "1-2 a" + " _" * 8 + "\n"),
    "conllu plus": table("{i}\t{t}\t{w}", "# global.columns = ID UPOS FORM\n"),
    "json lines": records(lambda w, t: {"text": " ".join(w), "Tokens": w, "labels": t}),
    "json with unknown keys": records(lambda w, t: {"id": 1, "mots": w, "classes": t}),
    "json with strings": records(lambda w, t: {"sentence": " ".join(w), "tags": " ".join(t)}),
    "json on one line": records(lambda w, t: {"tokens": w, "tags": t}, "[", ",", "]"),
    "json over lines": records(lambda w, t: {"tokens": w, "tags": t}, "\n[\n", ",\n", "\n]\n"),
    "json from jq": records(lambda w, t: {"tokens": w, "tags": t}).replace(" ", "\n"),
    "json pairs": records(lambda w, t: list(map(list, pairs(w, t))), "[", ",", "]"),
    "json tokens": records(lambda w, t: [{"word": a, "tag": b} for a, b in pairs(w, t)]),
    "two layers": inline("{}/NN/{}"),
    "joined, one a line": table("{w}/{t}"),
    **{f"joined by {mark}": inline("{}" + mark + "{}") for mark in "/_|\\#"},
}
every_format = pytest.mark.parametrize("text", FORMATS.values(), ids=FORMATS)


@every_format
def test_every_file_format_gives_the_same_sentences(write, text):
    assert list(read(write(text))) == CORPUS


@every_format
def test_every_file_format_gives_the_same_tokens_with_tagged_false(write, text):
    assert list(read(write(text), tagged=False)) == [Sentence(each.tokens) for each in CORPUS]


@every_format
def test_every_file_format_can_be_read_in_chunks_of_any_size(write, text):
    source = FileSource(write(text))
    whole = [(each, each.line) for each in source.sentences()]
    for size in (1, 7, 30):
        parts = [each for chunk in source.chunks(size) for each in chunk.sentences()]
        assert [(each, each.line) for each in parts] == whole


@pytest.mark.parametrize(
    ("text", "tokens", "tags"),
    [
        ("# O\n#tag O\n## O\n# B-X\n", ["#", "#tag", "##", "#"], ["O", "O", "O", "B-X"]),
        ("# #\n5 CD\nfee NN\n", ["#", "5", "fee"], ["#", "CD", "NN"]),
        ("#a=b\tO\n# 1\tO\n", ["#a=b", "# 1"], ["O", "O"]),
        ("1\tO\n2\tO\n3\tO\n", ["1", "2", "3"], ["O", "O", "O"]),
        ("17\t3\n4\t0\n9\t3\n", ["17", "4", "9"], ["3", "0", "3"]),
        ("w1\tT1\nw2\tT2\nw3\tT1\n", ["w1", "w2", "w3"], ["T1", "T2", "T1"]),
        ("w1 NN O\nw2 VB O\nw3 NN B-X\n", ["w1", "w2", "w3"], ["O", "O", "B-X"]),
        ("a I-NP DET\nb I-NP NOUN\n", ["a", "b"], ["DET", "NOUN"]),
        ("word\tNN\ntag\tNN\n", ["word", "tag"], ["NN", "NN"]),
        ("text\tCLASS\nform\tCLASS\n", ["text", "form"], ["CLASS", "CLASS"]),
        ("dogs noun\nbark verb\n", ["dogs", "bark"], ["noun", "verb"]),
        ("a\u00a0b O\nc\u3000d O\n", ["a\u00a0b", "c\u3000d"], ["O", "O"]),
        ("e\u0301\tO\n\u00e9\tO\n", ["e\u0301", "\u00e9"], ["O", "O"]),
        ("{\tO\n[\tO\n[1]\tO\n", ["{", "[", "[1]"], ["O", "O", "O"]),
        ("word,tag\nNA,O\nnull,O\n007,O\n", ["NA", "null", "007"], ["O", "O", "O"]),
        ('word\ttag\n""""\tO\n"a""b"\tO\n', ['"', 'a"b'], ["O", "O"]),
        ('sentence\tword\ttag\n1\t"\tO\n1\t"\tO\n', ['"', '"'], ["O", "O"]),
        ("tokens,tags\n['a\\\\b' '\\xa0'],[0 12]\n", ["a\\b", "\xa0"], ["0", "12"]),
        ('{"tokens": [1.50, 7], "tags": [0, 1]}', ["1.50", "7"], ["0", "1"]),
        ("The/at dog/nn saw/vbd the/at cat/nn", ["The", "dog", "saw", "the", "cat"], None),
        ("__SYM a_b_NN c_NN", ["_", "a_b", "c"], ["SYM", "NN", "NN"]),
        ("1\t_\t_\tSYM" + "\t_" * 6 + "\n2\t#\t_\tSYM" + "\t_" * 6, ["_", "#"], ["SYM", "SYM"]),
        ("1\t40 000\t_\tNUM" + "\t_" * 6, ["40 000"], ["NUM"]),
    ],
)
def test_tokens_that_look_like_syntax_are_read_unchanged(write, text, tokens, tags):
    (sentence,) = read(write(text))
    assert sentence.tokens == tokens
    assert tags is None or sentence.tags == tags


@pytest.mark.parametrize(
    "text",
    [
        "Hello",
        "Time flies\nDogs bark\n",
        "Time flies .\nDogs bark .\n\nCats nap .\nOwls hoot .\n",
        "Yes , we can\nNo , we won't\n",
        "Apples, pears, plums\nRed, green, blue\nOne, two, three\n",
        "First; second\nThird; fourth\n",
        "Hello.\nThanks!\n",
        "今天下雨了。\n我们在家。\n",
        "and/or either/or\nTCP/IP AC/DC\n",
        "I/O",
        "I love NY\n",
        "O Romeo\nO Juliet\n",
        "STOP NOW\nGO HOME\n",
        "word tag\n",
        "The text has a label\nThe word has a tag\n",
        "Fill in these :\nword, tag\nand then go home\n",
        "# One\n\tIndented line here\nAnd a\ttab\n",
        '" Hello , " she said\n[ " Bye " ]\n{ braces }\n',
        "1 cup flour\n2 large eggs\n3 ripe pears\n",
    ],
)
def test_prose_is_read_as_one_sentence_per_line(write, text):
    source = FileSource(write(text), tagged=False)
    assert source.format == "lines"
    assert [s.tokens for s in source.sentences()] == [s.split() for s in text.split("\n") if s]


@pytest.mark.parametrize(
    "text",
    [
        table("{w}"),
        table("{i}\t{w}"),
        table("{w}", "# text = Rain hit Oslo\n"),
        table("{s},{w}", "sentence_id,word\n", ""),
        table("{w}\t", "word\ttag\n"),
        table("{i}\t{w}" + "\t_" * 8),
        records(lambda w, t: {"tokens": w}),
        records(lambda w, t: {"tokens": w, "tags": []}),
        records(lambda w, t: w),
        records(lambda w, t: w, "[", ",", "]"),
        each(lambda w, t: f'"{w}"', "tokens\n"),
        each(lambda w, t: f"7,{' '.join(w)}", "id,text\n"),
    ],
)
def test_files_without_tags_give_their_tokens(write, text):
    assert list(read(write(text), tagged=False)) == [Sentence(each.tokens) for each in CORPUS]


@pytest.mark.parametrize("text", ["", "\n \n", "\ufeff", "[]", "word,tag\n"])
def test_an_empty_file_is_accepted_with_tagged_false(write, text):
    assert list(read(write(text), tagged=False)) == []


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (table("{w}\t{t}\tNN", "word\tner\tupos\n"), {"tag_column": "NER"}),
        (table("{w}\t{t}\tO"), {"tag_column": 2}),
        (table("{w}\t{t}\tO"), {"tag_column": "-2"}),
        (table("x{n}\t{w}\t{t}"), {"token_column": 2}),
        (table("{w};{t}", "Wort;Art\n"), {"token_column": "wort", "tag_column": "art"}),
        (table("{w},{t}", "0,1\n"), {"header": True}),
        (table("{w},{t},{s}", "", ""), {"sentence_column": 3}),
        (table("{w}~{t}"), {"separator": "~"}),
        (inline("{}~{}"), {"separator": "~"}),
        ("Rain O\nhit\tO\nOslo\tB-LOC\n\nAda\tB-PER\nran O", {"separator": "space"}),
        (table("{w}\t{t}"), {"input_format": "CoNLL"}),
        (table("{w}\t{t}"), {"input_format": "tsv"}),
        (table('"{w}"\t{t}'), {"input_format": "csv"}),
        (table("{i}\t{w}\t_\tX\t{t}\t_\t0\tdep\t_\t_"), {"tag_column": "xpos"}),
        (records(lambda w, t: {"tokens": w, "a": t, "tags": w}), {"tag_column": "A"}),
        (FORMATS["json lines"], {"input_format": "json"}),
        ("Rain/0 hit/0 Oslo/1\nAda/2 ran/0.0\n", {"tag_names": ["O", "B-LOC", "B-PER"]}),
    ],
)
def test_options_resolve_files_that_detection_cannot(write, text, options):
    assert list(read(write(text), **options)) == CORPUS


def test_input_format_overrides_the_detected_format(write):
    (sentence,) = read(write("a/DT dog/NN"), tagged=False, input_format="lines")
    assert sentence.tokens == ["a/DT", "dog/NN"]


def test_the_detected_format_is_described_and_guesses_get_notices(write, caplog):
    path = write(table("{w}\tNN\t{t}", "My corpus\nword\tupos\tner\n"))
    source = FileSource(path)
    assert source.describe() == {
        "format": "columns",
        "encoding": "utf-8",
        "separator": "tab",
        "token column": "1 (word)",
        "tag column": "3 (ner)",
        "other columns": "2 (upos)",
        "sentences end": "at blank lines",
    }
    title, other_column = source.notices
    assert "title" in title
    assert "not 2 (upos)" in other_column
    assert [sentence.line for sentence in read(path)] == [3, 7]
    assert caplog.messages == [f"{path}: {title}", f"{path}: {other_column}"]
    assert FileSource(path, ReadOptions(tag_column="ner")).notices == [title]


def test_a_multi_line_cell_does_not_count_against_max_sentence_length(write):
    for name in ("numpy lists", "notes over lines"):
        chunks = FileSource(write(FORMATS[name]), ReadOptions(max_sentence_length=3)).chunks(1)
        assert [sentence for chunk in chunks for sentence in chunk.sentences()] == CORPUS


@pytest.mark.parametrize(("row", "token_column"), [("{w}\t{t}", 1), ("{t}\t{w}", 2)])
def test_a_tag_that_is_a_usual_column_name_is_not_a_header(write, row, token_column):
    path = write("\n".join(row.format(w=word, t="CLASS") for word in ["text", "form"]))
    assert list(read(path, token_column=token_column)) == [
        Sentence(["text", "form"], ["CLASS", "CLASS"])
    ]


@pytest.mark.parametrize(
    "text",
    [
        "비\tO\n \tO\n강\tB-LC\n  \tI-LC\n \t \n \tO\n다\tO\n",
        "## 1\t비 <강:LC>\n비\tO\n \tO\t\n강\tB-LC\n  \tI-LC\n\n## 2\t다\n \tO\n다\tO\n",
        "1\t비\tO\n2\t \tO\n3\t강\tB-LC\n4\t  \tI-LC\n\n1\t \tO\n2\t다\tO\n",
        "sentence,word,tag\n1,비,O\n1, ,O\n1,강,B-LC\n1,  ,I-LC\n2, ,O\n2,다,O\n",
        'word,tag\n비,O\n" ",O\n강,B-LC\n"  ",I-LC\n\n" ",O\n다,O\n',
        "# global.columns = ID FORM UPOS\n1\t비\tO\n2\t \tO\n3\t강\tB-LC\n4\t  \tI-LC\n\n"
        "1\t \tO\n2\t다\tO\n",
        "# global.columns = FORM NER\n비\tO\n \tO\n강\tB-LC\n  \tI-LC\n\n \tO\n다\tO\n",
    ],
)
def test_a_space_can_be_a_token(write, text):
    expected = [
        Sentence(["비", " ", "강", "  "], ["O", "O", "B-LC", "I-LC"]),
        Sentence([" ", "다"], ["O", "O"]),
    ]
    source = FileSource(write(text))
    for size in (1, 1000):
        assert [each for chunk in source.chunks(size) for each in chunk.sentences()] == expected
    assert list(read(write(text), tagged=False)) == [Sentence(each.tokens) for each in expected]
