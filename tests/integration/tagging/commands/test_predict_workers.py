"""`padless predict` on several cores."""

import multiprocessing
import os
import signal
import subprocess
import time

import pytest
import torch
from helpers import IN_THE_CLONE, finish, has_ended, refusal, run, start
from taggers import sample, sample_export, write_columns, write_records

from padless.nn.kernels import library
from padless.system import processes
from padless.tagging.commands import predict_in_chunks
from padless.tagging.serving import select_predictor

pytestmark = pytest.mark.skipif(not library.instruction_set, reason="the kernels aren't built")
TEXTS = [record["text"] for record in sample_export("test")]


@pytest.fixture(autouse=True)
def _one_thread_again():
    yield
    torch.set_num_threads(1)


def write_input(kind, folder):
    if kind == "tokens":
        return write_columns(folder / "in", sample("test"))
    if kind == "documents":
        # Each of the fields makes the writers warn, and only from a late chunk.
        records = [{"text": text} for text in TEXTS] + [{"text": "=A1", "scores": 1}]
        return write_records(folder / "in", records)
    endings = ["\n", "\r\n\r\n", "\r", "\n\n\n"] * len(TEXTS)
    (folder / "in").write_bytes("".join(map(str.__add__, TEXTS, endings)).encode())
    return folder / "in"


@pytest.mark.slow
@pytest.mark.parametrize("file_format", ["jsonl", "csv", "conllu", "columns", "text"])
@pytest.mark.parametrize("kind", ["documents", "raw text", "tokens"])
def test_the_output_and_notices_do_not_depend_on_workers_or_chunks(
    kind, file_format, joint_run, tmp_path, monkeypatch
):
    command = "predict", f"model={joint_run}", f"input={write_input(kind, tmp_path)}"
    in_one_chunk = run(*command, f"format={file_format}", "workers=1")
    started, start_worker = [], processes._Pool._start_worker
    monkeypatch.setattr(
        processes._Pool, "_start_worker", lambda pool: started.append(1) or start_worker(pool)
    )
    monkeypatch.setattr(predict_in_chunks, "CHUNK_CHARACTERS", 200)
    assert run(*command, f"format={file_format}", "workers=3") == in_one_chunk
    assert in_one_chunk.code == 0 and len(started) == 3


@pytest.mark.slow
def test_workers_may_be_spawned_as_on_macos(ner_run, tmp_path, monkeypatch):
    command = "predict", f"model={ner_run}", f"input={write_input('documents', tmp_path)}"
    expected = run(*command, "format=csv")
    monkeypatch.setattr(multiprocessing, "Process", multiprocessing.get_context("spawn").Process)
    monkeypatch.setattr(predict_in_chunks, "CHUNK_CHARACTERS", 200)
    assert run(*command, "format=csv", "workers=2") == expected


def test_pytorch_gets_threads_instead_of_processes(pos_run, tmp_path, monkeypatch):
    monkeypatch.setattr(select_predictor, "USE_COMPILED_PREDICTOR", False)
    monkeypatch.setattr(predict_in_chunks, "PYTORCH_CHUNK_CHARACTERS", 200)
    command = "predict", f"model={pos_run}", f"input={write_input('documents', tmp_path)}"
    assert len(run(*command, "workers=3").out.splitlines()) == len(TEXTS) + 1
    assert torch.get_num_threads() == 3


@pytest.mark.parametrize("workers", ["0", "-1", "all"])
def test_workers_must_be_a_count(workers, pos_run):
    assert "workers must be" in refusal("predict", f"model={pos_run}", f"workers={workers}")


@pytest.mark.slow
@pytest.mark.parametrize("event", ["Ctrl-C", "a worker dies", "the main process dies"])
def test_an_interruption_leaves_no_process_and_no_output_file(event, pos_run, tmp_path):
    (tmp_path / "in").write_text("So do we, said Ada.\n\n" * 1_000_000)
    arguments = "predict", f"model={pos_run}", "input=in", "output=out", "workers=2"
    process = start(*arguments, cwd=tmp_path, env=IN_THE_CLONE, program=["-m", "padless"])
    workers = []
    while len(workers) < 2 and process.poll() is None:
        time.sleep(0.02)
        children = subprocess.run(["pgrep", "-P", str(process.pid)], capture_output=True).stdout
        workers = [*map(int, children.split())]
    if event == "Ctrl-C":
        os.killpg(process.pid, signal.SIGINT)
        assert finish(process) == (130, "", "")
    elif event == "a worker dies":
        os.kill(workers[-1], signal.SIGKILL)
        code, _, message = finish(process)
        assert code == 1 and message.startswith("error: a worker process was killed")
    else:
        process.kill()
        assert finish(process).err == ""
    assert all(map(has_ended, workers)) and not (tmp_path / "out").exists()
    # Nothing can clean up after SIGKILL.
    assert event == "the main process dies" or list(tmp_path.iterdir()) == [tmp_path / "in"]
