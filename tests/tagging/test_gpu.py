"""What a GPU needs: checked on devices that hold no values, and for real with `make test-gpu`."""

import pytest
import torch
import torch.nn.functional as F
from helpers import assert_identical, finish, metrics, refusal, start
from hypothesis import given
from hypothesis import strategies as st
from lightning.pytorch.utilities import move_data_to_device
from taggers import TINY, best_weights, collate_for, sample, sample_data, tiny_module, train
from torch._subclasses.fake_tensor import FakeTensorMode
from torch_calls import RecordTorchCalls

import padless
from padless import strategies
from padless.nn import CharCNN
from padless.nn.char_cnn import scattered_max
from padless.nn.device_check import check_device_works
from padless.nn.kernels import lstm_reference
from padless.nn.ragged import Ragged
from padless.strategies import Mask, Pack, Pad


@given(st.lists(st.lists(st.just(0), max_size=5), min_size=1))
def test_the_scattered_maximum_is_that_of_embedding_bag(lists):
    torch.manual_seed(0)
    rows = Ragged.from_lists(lists)
    values = torch.randn(len(rows.values), 3, dtype=torch.double, requires_grad=True)
    reference = F.embedding_bag(torch.arange(len(values)), values, rows.offsets[:-1], mode="max")
    outputs = scattered_max(values, rows), reference
    grad_output = torch.randn_like(reference)
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(x, values, grad_output) for x in outputs))


def test_off_the_cpu_the_characters_maximum_is_scattered_and_in_fp32():
    cnn = CharCNN(9, 3, 4, 3).to("meta", torch.bfloat16)
    with RecordTorchCalls() as calls:
        cnn(Ragged.from_lists([[2, 3], [4]]).to("meta"))
    ((arguments, _),) = calls.to("scatter_reduce")
    assert arguments[3].dtype == torch.float32 and not calls.to("embedding_bag")


def test_lightning_copies_a_batch_without_waiting_but_never_back():
    batch = collate_for(sample("val"), Pack())[0]([0, 1])
    with RecordTorchCalls() as calls:
        moved = move_data_to_device(batch, torch.device("meta"))
    assert [keywords for _, keywords in calls.to("to")] == [{"non_blocking": True}] * 12
    with (
        RecordTorchCalls() as calls,
        pytest.raises(NotImplementedError),
    ):  # A meta tensor has no values to copy.
        moved.to("cpu")
    assert calls.to("to")[0][1] == {"non_blocking": False}


@pytest.mark.parametrize(
    ("asked", "expected"),
    [(torch.bfloat16, (torch.float32, False)), (torch.half, (torch.half, True))],
)
def test_under_bf16_cudnn_gets_fp32_and_no_autocast(asked, expected):
    before = torch.get_autocast_dtype("cuda")
    torch.set_autocast_enabled("cuda", True)
    torch.set_autocast_dtype("cuda", asked)
    try:
        with (
            FakeTensorMode(),
            lstm_reference.rnn_precision(torch.empty(2, dtype=asked, device="cuda")) as x,
        ):
            assert (x.dtype, torch.is_autocast_enabled("cuda")) == expected
        assert torch.is_autocast_enabled("cuda")
    finally:
        torch.set_autocast_enabled("cuda", False)
        torch.set_autocast_dtype("cuda", before)


def test_off_the_cpu_mask_lays_each_directions_weights_end_to_end():
    lstm = torch.nn.LSTM(3, 2, bidirectional=True)
    contiguous = strategies._end_to_end(lstm.all_weights[1])
    assert_identical(contiguous, list(lstm.all_weights[1]))
    assert sum(w.sum() for w in contiguous).grad_fn is not None

    plan = Mask().plan(torch.tensor([2, 1])).to("meta")
    with RecordTorchCalls() as calls:
        plan.run(lstm.to("meta"), torch.empty(3, 3, device="meta"), torch.arange(3, device="meta"))
    offsets = [[w.storage_offset() for w in arguments[2]] for arguments, _ in calls.to("lstm")]
    assert offsets == [[0, 24, 40, 48]] * 2


def test_a_gpu_that_cannot_compute_is_refused_with_the_ways_out(monkeypatch):
    def fail(*arguments, **options):
        raise RuntimeError("CUDA error: no kernel image is available\nCUDA kernel errors might")

    monkeypatch.setattr(torch, "ones", fail)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    with pytest.raises(padless.ConfigError) as caught:
        check_device_works("cuda:0", "the GPU", "trainer=cpu")
    for part in ("no kernel image is available.", "CUDA 13.0", "update the driver", "trainer=cpu"):
        assert part in str(caught.value)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no working GPU")
@pytest.mark.parametrize("command", ["train", "benchmark"])
def test_a_gpu_that_is_only_counted_is_tried_before_any_work(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    message = refusal(command, *TINY[1:])  # TINY[0] would choose the CPU.
    assert "device can't be used" in message and "trainer.accelerator=cpu" in message


@pytest.mark.gpu
@pytest.mark.parametrize("strategy", ["pad", "mask", "pack"])
@pytest.mark.parametrize("precision", ["32-true", "16-mixed", "bf16-mixed"])
def test_a_gpu_trains_a_model_that_a_cpu_loads(precision, strategy, tmp_path):
    settings = f"strategy={strategy}", f"trainer.precision={precision}", "trainer.max_epochs=3"
    train(tmp_path, "trainer.accelerator=cuda", *settings, "optimizer.lr=0.02")
    assert metrics(tmp_path)["test/accuracy"] > 0.6
    for device in ("cpu", "cuda"):
        assert padless.load(tmp_path, device=device).tag([["the"]])[0].tags == ["DET"]


@pytest.mark.gpu
@pytest.mark.parametrize("strategy", [Pad(), Mask(), Pack()])
def test_under_bf16_a_gpus_encoder_works_in_fp32(strategy):
    data = sample_data(strategy=strategy)
    module, batch = tiny_module(data).cuda(), next(iter(data.train_dataloader())).to("cuda")
    with torch.autocast("cuda", torch.bfloat16):
        words = module.network.embedder(batch.words)
        assert module.network.encoder(words, batch.rows, batch.plan).dtype == torch.float32


@pytest.mark.gpu
@pytest.mark.slow
def test_a_deterministic_gpu_run_repeats(tmp_path):
    settings = [*TINY, "trainer.accelerator=cuda", "trainer.deterministic=true"]
    settings += ["data.tag_column=ner", "model/head=crf"]
    for name in "ab":
        result = finish(start(*settings, f"hydra.run.dir={name}", cwd=tmp_path))
        assert result.code == 0, result.err
    assert_identical(best_weights(tmp_path / "a"), best_weights(tmp_path / "b"))


@pytest.mark.gpu
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA GPUs")
@pytest.mark.slow
def test_two_gpus(tmp_path):
    result = finish(start(*TINY, "trainer.devices=2", "trainer.accelerator=gpu", cwd=tmp_path))
    assert result.code == 0 and "2 x cuda" in result.out
