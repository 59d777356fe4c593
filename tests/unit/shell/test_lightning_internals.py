"""Tests of what `shell/lightning_internals.py` assumes about Lightning's private code.

A failure here usually means that Lightning has changed. The assumptions that need a training run
are tested under tests/integration.
"""

import inspect
import os
import re
from pathlib import Path

import lightning as L
import torch
from helpers import ROOT, stock_trainer
from lightning.fabric.utilities.distributed import _set_num_threads_if_needed

from padless.shell import lightning_internals


def test_lightning_broadcasts_sigterm_through_the_method_that_padless_replaces(tmp_path):
    trainer = stock_trainer(tmp_path)
    loop = trainer.fit_loop.epoch_loop
    before = set(vars(loop))
    lightning_internals.skip_sigterm_broadcast(trainer)
    (name,) = set(vars(loop)) - before
    assert "distributed.broadcast(" in inspect.getsource(getattr(type(loop), name))
    assert f"self.{name}()" in inspect.getsource(type(loop).advance)


def test_lightning_keeps_a_thread_count_that_padless_has_reserved(monkeypatch):
    chosen = []
    monkeypatch.setattr(torch, "set_num_threads", chosen.append)
    monkeypatch.delenv("OMP_NUM_THREADS")
    lightning_internals.reserve_thread_setting(7)
    _set_num_threads_if_needed(2)
    assert (chosen, os.environ.pop("OMP_NUM_THREADS")) == ([], "7")
    _set_num_threads_if_needed(2)
    assert chosen


def test_the_hidden_warnings_still_have_the_same_text_in_lightning():
    source = "".join(path.read_text() for path in Path(L.__file__).parent.rglob("*.py"))
    joined = re.sub(r'"\n\s*f?"', "", source)  # Join strings that span several lines.
    assert [advice for advice in lightning_internals.NEEDLESS_ADVICE if advice not in joined] == []


def test_no_other_source_file_uses_lightnings_private_attributes():
    private_access = re.compile(
        r"fit_loop|\"loops\"|trainer(\.\w+)*\._[a-z]|from lightning.* import _"
    )
    files = [
        path for path in (ROOT / "src").rglob("*.py") if private_access.search(path.read_text())
    ]
    assert files == [Path(lightning_internals.__file__)]
