"""The commands, in a process that lacks what Windows lacks. See support/tagger/like_windows.py."""

import json
import re

import pytest
from helpers import IN_THE_CLONE, ROOT, checkpoint, finish, start


@pytest.mark.slow
def test_the_commands_need_nothing_that_windows_lacks(tmp_path):
    (tmp_path / "data.tsv").write_text("кот\tИМЯ\nспит\tГЛАГОЛ\n\n" * 20, "utf-8")
    (tmp_path / "text.txt").write_text("кот спит\n", "utf-8")
    train = ["train", "data=files", "data.train=data.tsv", "data.val=data.tsv"]
    train += ["trainer.accelerator=cpu"]
    commands = [
        [*train, "trainer.max_epochs=2", "hydra.run.dir=run"],
        ["train", "resume=run", "trainer.max_epochs=3"],
        ["predict", "model=run", "input=text.txt", "output=tagged.tsv"],
        ["evaluate", "model=run", "input=data.tsv"],
        [*train, "trainer.devices=2", "hydra.run.dir=two"],
        [*train, "trainer.max_epocs=2", "optimiser.lr=1"],
    ]
    program = ["-X", "warn_default_encoding", ROOT / "tests/support/tagger/like_windows.py"]
    result = finish(start(json.dumps(commands), cwd=tmp_path, env=IN_THE_CLONE, program=program))

    assert re.findall(r"exit status (\d+)", result.out) == list("000011"), result.err
    assert checkpoint(tmp_path / "run")["padless"]["position"][0] == 3
    assert (tmp_path / "tagged.tsv").read_bytes().decode() == "кот\tИМЯ\nспит\tГЛАГОЛ\n\n"
    assert "ИМЯ".encode("unicode_escape").decode() in result.out
    assert "on Windows padless trains on only one. Set trainer.devices=1" in result.err
    assert "Traceback" not in result.err
