"""Fixtures that write the files for the tests of the readers."""

import pytest


@pytest.fixture
def write(tmp_path):
    """A function that writes text or bytes to a file whose name gives no hint of the format."""

    def write(content):
        path = tmp_path / "my file [1]"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def write_files(tmp_path, monkeypatch):
    """A function that writes `{relative path: text}` into a new working directory."""
    monkeypatch.chdir(tmp_path)

    def write_files(contents):
        for name, content in contents.items():
            (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
            (tmp_path / name).write_text(content)

    return write_files
