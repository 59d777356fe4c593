import pytest


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes to a file whose name gives no hint of its form."""

    def write(content):
        path = tmp_path / "my file [1]"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
