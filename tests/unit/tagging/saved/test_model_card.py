"""Tests of how `TaggingModule.save` writes the model card, README.md."""

from taggers import sentences_of, tiny_module

import padless


def read_card(folder):
    return (folder / "README.md").read_text()


def test_the_card_escapes_markdown_in_tags_and_file_names(tmp_path):
    path = tmp_path / "<b>[a](b).tsv"
    path.write_text("word\ttag\na\t``\nb\t<img>\nc\tA|B\n")
    tiny_module(padless.TaggingData(path, False)).save(tmp_path / "model")
    assert "`<img>`, `A|B`, ``` `` ```" in read_card(tmp_path / "model")
    assert r"from \<b\>\[a\](b).tsv" in read_card(tmp_path / "model")


def test_saving_keeps_a_readme_that_the_user_wrote(tmp_path, caplog):
    (tmp_path / "README.md").write_text("Mine.")
    tiny_module(sentences_of("a/X b/Y")).save(tmp_path)
    assert read_card(tmp_path) == "Mine." and "no new card" in caplog.text
