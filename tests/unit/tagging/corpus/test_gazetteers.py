"""Turning gazetteer files into word features."""

from taggers import sentences_of

import padless
from padless.tagging.corpus.gazetteers import label_gazetteer_files, read_gazetteers


def test_a_name_has_features_both_as_one_token_and_as_several(tmp_path):
    (tmp_path / "x").write_text("Winston-Salem\nMcDonald's\nSalem\n")
    found = read_gazetteers(label_gazetteer_files([tmp_path / "x"]))
    roles = {word: [name.removeprefix("gazetteer:x:") for name in found[word]] for word in found}
    assert roles == {
        "winston-salem": ["whole"],
        "winston": ["first"],
        "-": ["middle"],
        "salem": ["last", "whole"],
        "mcdonald's": ["whole"],
        "mcdonald": ["first"],
        "'s": ["last"],
    }


def test_files_with_the_same_name_in_different_folders_give_separate_features(tmp_path, caplog):
    lists = {"person/names.txt": "Ada", "place/names.txt": "Oslo", "x/other.txt": "Oslo"}
    lists["old/place/names.txt"] = "Ur"
    for name, content in lists.items():
        (tmp_path / "a" / name).parent.mkdir(parents=True)
        (tmp_path / "a" / name).write_text(content)
    paths = [tmp_path / "a" / name for name in [*lists, "x/other.txt"]]
    data = padless.TaggingData(sentences_of("Ada/N left/V Oslo/N"), False, gazetteers=paths)
    assert data.vocabulary.gazetteers == {
        "ada": ["gazetteer:person/names.txt:whole"],
        "oslo": ["gazetteer:a/place/names.txt:whole", "gazetteer:other.txt:whole"],
        "ur": ["gazetteer:old/place/names.txt:whole"],
    }
    (warning,) = [message for message in caplog.messages if "no effect" in message]
    assert "old/place" in warning

    (tmp_path / "a/person/names.txt").write_text("Kim")
    settings = {"vocabulary": data.vocabulary, "grow": True, "gazetteers": paths[0]}
    grown = padless.TaggingData(sentences_of("Kim/N left/V"), False, **settings).vocabulary
    assert grown.gazetteers["kim"] == grown.gazetteers["ada"]
    assert "adds to the model's list person/names.txt" in caplog.text
