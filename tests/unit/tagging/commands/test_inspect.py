"""Tests of `padless inspect`."""

from helpers import run


def test_inspect_shows_the_format_scheme_and_tag_counts_of_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a b,[é].csv").write_text(
        "Sentence #;Word;Tag\n1;Graz;B-geo\n;grew;O\n;fast;O\n2;Yes;O\n"
    )
    result = run("inspect", "input=a b,[é].csv")
    shown = " ".join(result.out.split())
    for expected in ("format csv", "scheme BIO", "Graz/B-geo grew/O", "O 3 75.0%", "of all 33.3%"):
        assert expected in shown
    assert result.err == "" and len(list(tmp_path.iterdir())) == 1
