"""Tags in unusual places: in another file, among layers, in one key of a field."""

import pytest

from padless import ConfigError, DataError, Sentence, read

FIRST, SECOND = Sentence(["to", "Oslo"], ["O", "B-LOC"]), Sentence(["Yes"], ["O"])


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def files(contents):
        for name, content in contents.items():
            (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
            (tmp_path / name).write_text(content)

    return files


@pytest.mark.parametrize(
    ("words", "tags"),
    [("to Oslo\n\nYes", "O B-LOC\n\nO\n\n"), ("to\nOslo\n\nYes\n", "O\nB-LOC\n\nO")],
)
def test_words_and_tags_in_two_files(words, tags, files):
    files({"words": words, "tags": tags, "numbers": tags.replace("B-LOC", "1").replace("O", "0")})
    assert list(read("words", tags_file="tags")) == [FIRST, SECOND]
    assert list(read("words", tags_file="numbers", tag_names=["O", "B-LOC"])) == [FIRST, SECOND]


@pytest.mark.parametrize("tags", ["O B-LOC\nO O\n", "O B-LOC\n"])
def test_two_files_that_disagree(tags, files):
    files({"words": "to Oslo\nYes\n", "tags": tags})
    with pytest.raises(DataError, match=r"tags, line 2: \d tags, but that line of words has 1"):
        list(read("words", tags_file="tags"))
    with pytest.raises(DataError, match="leave out tag_column="):
        read("words", tags_file="tags", tag_column=2)
    with pytest.raises(ConfigError, match="2 files of words, but 1 of tags"):
        read(["words", "words"], tags_file="tags")


@pytest.mark.parametrize("path", ["[a]", "[a]/**/*.tsv", ["[a]/1.tsv", "[a]/b"]])
def test_a_folder_a_pattern_or_a_list(path, files):
    files({"[a]/b/2.tsv": "Yes\tO\n", "[a]/1.tsv": "to\tO\nOslo\tB-LOC\n", "[a]/.git/x.tsv": "?"})
    assert list(read(path)) == [FIRST, SECOND]
    with pytest.raises(DataError, match="no such file"):
        read("[a]/*.csv")


@pytest.mark.parametrize("index", ["", "{}\t"])
@pytest.mark.parametrize("order", [1, -1])
def test_the_outer_layer_is_taken_wherever_it_stands(index, order, write):
    rows = [
        ("Bank", "B-ORG", "O"),
        ("of", "I-ORG", "O"),
        ("Ulm", "I-ORG", "B-LOC"),
        ("is", "O", "O"),
    ]
    lines = [index.format(n) + "\t".join([a, *b[::order]]) for n, (a, *b) in enumerate(rows, 1)]
    assert next(read(write("\n".join(lines)))).tags == ["B-ORG", "I-ORG", "I-ORG", "O"]


@pytest.mark.parametrize("tags", [["0", "0", "0", "B-LOC"], ["-", "-", "-", "LOC_B"]])
def test_entities_win_over_parts_of_speech_in_any_spelling(tags, write):
    rows = zip("1234", ["We", "flew", "to", "Ulm"], ["PRP", "VBD", "TO", "NNP"], tags, strict=True)
    assert next(read(write("".join("\t".join(row) + "\n" for row in rows)))).tags == tags


def test_one_key_of_a_field(write):
    row = "{}\t{}\t_\tX\t_\t{}\t0\tdep\t_\t{}\n"
    path = write(
        row.format(1, "to", "_", "SpaceAfter=No") + row.format(2, "Oslo", "Case=Dat", "A|NE=B-LOC")
    )
    assert list(read(path, tag_column="MISC.NE")) == [FIRST]
    assert next(read(path, tag_column="feats.Case")).tags == ["_", "Dat"]
    with pytest.raises(DataError, match="no key ner; its keys are A, NE, SpaceAfter"):
        read(path, tag_column="misc.ner")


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
def test_other_forms_are_refused_by_name(content, name, write):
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
def test_advice_is_given_only_where_it_can_help(content, advice, write):
    with pytest.raises(DataError) as caught:
        read(write(content))
    for option in ("tags_file=", "separator=", "tag_column=", "token_column=", "input_format="):
        assert (option in caught.value.cause) == (option == advice)
    if advice == "separator=":
        assert next(read(write(content), separator="~")).tags == ["N", "V"]


@pytest.mark.parametrize("tags", ["O B-LOC", "O LOC-B", "ADP PROPN"])
def test_a_sentence_s_tags_may_stand_before_it(tags, files):
    files({"rows.tsv": "".join(f"{tags}\tto {city}\n" for city in ("Oslo", "Lima", "Bern"))})
    assert next(read("rows.tsv")) == Sentence(["to", "Oslo"], tags.split())


def test_a_line_above_spacy_s_pairs_is_named(files):
    files(
        {"pairs.json": '```json\n[\n [\n  "Oslo",\n  {"entities": [[0, 4, "LOC"]]}\n ]\n]\n```\n'}
    )
    with pytest.raises(DataError, match="line 1: this line is not JSON"):
        list(read("pairs.json"))


@pytest.mark.parametrize(
    "between", ["I-VC I-PC I-NC O", "PRO-S ADP PROPN X", "NN-S NN-S NN-S P", "a=1\tb=1 " * 4]
)
def test_chunks_parts_of_speech_and_features_are_no_layer_of_entities(between, write):
    tags = ["O", "O", "B-LOC", "O"]
    rows = zip(["Flew", "to", "Ulm", "."], between.strip().split(" "), tags, strict=True)
    assert next(read(write("".join("\t".join(row) + "\n" for row in rows)))).tags == tags


def test_a_key_may_first_occur_far_down(write):
    row = "1\tYes\t_\tX\t_\t_\t0\tdep\t_\t{}\n\n"
    *_, last = read(write(row.format("_") * 1500 + row.format("NE=B-X")), tag_column="misc.NE")
    assert last.tags == ["B-X"]


def test_a_label_for_each_sentence_is_no_file_of_tags(files):
    files({"words": "book a flight\nplay some jazz\n", "labels": "travel\nmusic\n"})
    with pytest.raises(DataError, match=r"labels, line 1: 1 tags, but .* 3 tokens"):
        list(read("words", tags_file="labels"))
    with pytest.raises(DataError, match="tags_file="):
        read("words")


def test_a_brat_text_without_its_annotations_is_named(files):
    files({"a.txt": "Oslo", "a.ann": "", "b.txt": "Not done yet."})
    with pytest.raises(DataError, match=r"b\.ann is missing"):
        read(".")
