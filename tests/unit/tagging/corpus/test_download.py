"""Downloading a named corpus, from a local server that each test starts."""

import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from padless import DataError
from padless.tagging.corpus.download import fetch


@pytest.fixture
def local_server(tmp_path, monkeypatch):
    """Yield the config of a one-file corpus, and the local HTTP server that has the file."""
    monkeypatch.setenv("PADLESS_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    (tmp_path / "toy.tsv").write_bytes(b"a\tN\n")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        file = {"name": "toy.tsv", "sha256": hashlib.sha256(b"a\tN\n").hexdigest()}
        url = f"http://127.0.0.1:{server.server_port}/"
        yield {"name": "toy", "url": url, "files": {"train": file}}, server
        server.shutdown()


def test_a_corpus_is_downloaded_once_and_existing_files_are_kept(local_server, tmp_path):
    corpus, _ = local_server
    path = fetch(corpus)["train"]
    assert (path, path.read_bytes()) == (tmp_path / "data/toy/toy.tsv", b"a\tN\n")
    path.write_text("edited")
    assert fetch(corpus)["train"].read_text() == "edited"


def test_a_wrong_checksum_leaves_no_file(local_server, tmp_path):
    (tmp_path / "toy.tsv").write_text("tampered")
    with pytest.raises(DataError, match="SHA256"):
        fetch(local_server[0])
    assert not list((tmp_path / "data/toy").iterdir())


def test_an_unreachable_server_gives_the_urls_and_the_folder_to_put_the_files_in(
    local_server, tmp_path
):
    corpus, server = local_server
    server.shutdown()
    server.server_close()
    with pytest.raises(DataError, match="can't be reached") as caught:
        fetch(corpus)
    assert str(tmp_path / "data/toy") in str(caught.value)
    assert f"{corpus['url']}toy.tsv" in str(caught.value)
