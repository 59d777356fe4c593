"""Loading a model from a zip file or a URL."""

import os
import re
import shutil
import socket
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest
from helpers import refusal, run
from taggers import sample_data, tiny_module

import padless
from padless.tagging.corpus.download import SAMPLE
from padless.tagging.saved import downloads, model_cache

SENTENCES = [["Maria", "lives", "in", "Paris"]]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PADLESS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(model_cache, "SECONDS_IN_USE", 0)
    return tmp_path / "cache"


class NoListings(SimpleHTTPRequestHandler):
    """Serves files, but like most static hosts lists no folder."""

    def list_directory(self, path):
        self.send_error(403)

    def send_head(self):
        if self.path.endswith(self.server.failing):
            return self.send_error(503)
        if self.server.answers_everything:
            self.path = "/page.html"
        return super().send_head()

    def send_header(self, name, value):
        if self.server.sends_times or name != "Last-Modified":
            super().send_header(name, value)

    def copyfile(self, source, target):
        self.server.downloads.append(self.path)
        super().copyfile(source, target)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path):
    """A web server on loopback, for the folder `server.root`."""
    root = tmp_path / "served"
    root.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(NoListings, directory=root)) as server:
        server.root, server.url = root, f"http://127.0.0.1:{server.server_port}"
        server.downloads, server.failing = [], ()
        server.sends_times, server.answers_everything = True, False
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def tags_as(location, expected):
    return padless.load(location).tag(SENTENCES) == padless.load(expected).tag(SENTENCES)


@pytest.mark.parametrize(("root", "inside"), [("model", "."), (".", "model"), ("..", "run")])
def test_a_zip_of_a_model_or_of_a_run_opens(root, inside, ner_run, tmp_path):
    path = shutil.make_archive(tmp_path / "shared", "zip", ner_run / root, inside)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("__MACOSX/model/._model.json", "what macOS adds")
    assert tags_as(path, ner_run)
    assert run("evaluate", f"model={path}", f"input={SAMPLE}/val.tsv").code == 0


def test_a_zip_that_is_replaced_is_unpacked_again(pos_run, ner_run, tmp_path, cache):
    for model in (pos_run, ner_run):
        assert tags_as(shutil.make_archive(tmp_path / "shared", "zip", model / "model"), model)
    assert len(list(cache.rglob("model.json"))) == 1


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["notes.txt"], "with no model.json"),
        (["a/model.json", "b/model.json"], r"several models \(a/model.json, b/model.json\)"),
        (["model.json"], r"a.zip/model.json is damaged"),
    ],
)
def test_a_zip_without_one_whole_model_is_refused(names, cause, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in names:
            archive.writestr(name, "{}")
    with pytest.raises(padless.ModelError, match=cause):
        padless.load(tmp_path / "a.zip")


@pytest.mark.parametrize("damage", ["cut", "overwritten"])
def test_a_damaged_zip_is_called_damaged_and_is_not_cached(damage, pos_run, tmp_path, cache):
    path = tmp_path / "a.zip"
    shutil.make_archive(tmp_path / "a", "zip", pos_run / "model")
    content = path.read_bytes()
    half = len(content) // 2
    rest = b"" if damage == "cut" else b"\xff" * 200 + content[half + 200 :]
    path.write_bytes(content[:half] + rest)
    assert "a.zip is damaged" in refusal("predict", f"model={path}", f"input={SAMPLE}/val.tsv")
    assert not list(cache.rglob("*.json"))


def test_a_model_with_vectors_opens_from_another_file_system(tmp_path):
    (tmp_path / "vectors.txt").write_text("paris 1 0\nlives 0 1\n")
    tiny_module(sample_data(vectors={"file": f"{tmp_path}/vectors.txt"})).save(tmp_path / "model")
    url = f"memory://{tmp_path.name}/mine"
    fsspec.filesystem("memory").put(f"{tmp_path}/model/", url, recursive=True)
    assert tags_as(url, tmp_path / "model")
    arguments = "predict", f"input={SAMPLE}/val.tsv"
    assert run(*arguments, f"model={url}") == run(*arguments, f"model={tmp_path}/model")
    assert padless.evaluate(url, SAMPLE / "val.tsv")["tokens"] > 500


@pytest.mark.parametrize("path", ["run", "run/model/", "a.zip?key=1", "run/checkpoints/last.ckpt"])
def test_a_model_is_downloaded_once(path, ner_run, server):
    shutil.copytree(ner_run, server.root / "run")
    shutil.make_archive(server.root / "a", "zip", ner_run)
    expected = ner_run / "checkpoints/last.ckpt" if path.endswith("ckpt") else ner_run
    assert tags_as(f"{server.url}/{path}", expected)
    assert path.endswith("ckpt") or not any("checkpoints" in name for name in server.downloads)
    server.downloads.clear()
    assert tags_as(f"{server.url}/{path}", expected) and server.downloads == []


def test_a_changed_model_is_downloaded_again_and_a_missing_one_comes_from_the_cache(server, caplog):
    for seed in (0, 1):
        tiny_module(sample_data(), seed=seed).save(server.root / "model")
        os.utime(server.root / "model/weights.safetensors", (seed, seed))
        assert tags_as(server.url, server.root / "model")
    moved = (server.root / "model").rename(server.root / "moved")
    assert not caplog.text and tags_as(server.url, moved) and "earlier download" in caplog.text


def test_a_server_error_or_a_broken_upload_leaves_the_good_copy(pos_run, server, caplog):
    weights = shutil.copytree(pos_run / "model", server.root / "model") / "weights.safetensors"
    assert tags_as(server.url, pos_run)
    good = weights.read_bytes()
    weights.write_bytes(good[:-9] + bytes(9))
    os.utime(weights, (0, 0))
    with pytest.raises(padless.ModelError, match=f"{server.url}/weights.safetensors is damaged"):
        padless.load(server.url)
    server.failing = "weights.safetensors"
    assert tags_as(server.url, pos_run) and "earlier download is used: 503" in caplog.text
    # The broken download wasn't kept, although the server describes the repaired file alike.
    server.failing = ()
    weights.write_bytes(good)
    os.utime(weights, (0, 0))
    assert tags_as(server.url, pos_run)


def test_a_server_that_tells_no_versions_is_asked_for_the_model_each_time(server, cache):
    server.sends_times = False
    for seed in (0, 1):
        tiny_module(sample_data(), seed=seed).save(server.root / "model")
        assert tags_as(server.url, server.root / "model")
    assert len(list(cache.rglob("model.json"))) == 1


def test_a_url_with_a_query_is_one_file_and_its_secrets_are_not_shown(pos_run, server):
    url = server.url.replace("://", "://me:hidden@") + "/download?token=hidden"
    assert "hidden" not in refusal("predict", f"model={url}")
    server.failing = "hidden"
    assert re.search(r"download\?\.\.\.: 503(?!.*hidden)", refusal("predict", f"model={url}"))
    server.failing = ()
    shutil.move(shutil.make_archive(server.root / "a", "zip", pos_run), server.root / "download")
    assert tags_as(url, pos_run)


def test_a_server_that_answers_every_path_or_never_gives_an_error(server, monkeypatch):
    (server.root / "page.html").write_text("<p>Welcome</p>")
    server.answers_everything = True
    assert "model.json is damaged" in refusal("predict", f"model={server.url}/any")
    monkeypatch.setattr(downloads, "WEB_TIMEOUT", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/model"
        assert "Timeout" in refusal("predict", f"model={url}")


def test_a_url_with_no_model_gets_one_message(server):
    for url, cause in [(f"{server.url}/absent", "model.json"), ("nothing://a", "not known")]:
        message = refusal("predict", f"model={url}", f"input={SAMPLE}/val.tsv")
        assert message.startswith(f"can't fetch {url}") and cause in message


def test_a_cache_that_cannot_be_written_is_named(pos_run, tmp_path, cache):
    cache.write_text("a file, not a folder")
    with pytest.raises(padless.ModelError, match="PADLESS_CACHE"):
        padless.load(shutil.make_archive(tmp_path / "a", "zip", pos_run / "model"))
