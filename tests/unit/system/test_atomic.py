"""Tests of `system/atomic.py`, which replaces a file only when the new content is complete."""

import os
import stat

import pytest

from padless import PadlessError
from padless.system import atomic


def test_a_private_file_stays_private_while_it_is_written(tmp_path):
    (tmp_path / "out").touch(0o600)
    with atomic.replacing(tmp_path / "out") as scratch:
        scratch.write_text("secret")
        assert stat.S_IMODE(scratch.stat().st_mode) == 0o600


def test_a_dangling_symlink_gets_its_target_and_a_symlink_loop_is_rejected(tmp_path):
    (tmp_path / "link").symlink_to("new")
    atomic.write_text(tmp_path / "link", "a")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "new").read_text() == "a"
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(PadlessError, match="loop"):
        atomic.write_text(tmp_path / "loop", "a")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change a file's owner")
def test_a_replaced_file_keeps_its_owner(tmp_path):
    (tmp_path / "out").touch()
    os.chown(tmp_path / "out", 1234, 5678)
    atomic.write_text(tmp_path / "out", "a")
    status = (tmp_path / "out").stat()
    assert (status.st_uid, status.st_gid) == (1234, 5678)
