"""Which device a job goes to, with the CPU standing in for a card where there is none."""

import pytest
import torch

from semsearch import Encoder, Index, devices
from semsearch.encoding.models import cache
from semsearch.encoding.reranker import Reranker
from semsearch.encoding.runtimes import choice
from semsearch.encoding.runtimes.onnx_runtime import OnnxRuntime
from semsearch.encoding.runtimes.torch_runtime import TorchRuntime
from tests.helpers import HANDBOOK, NOTES

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


@pytest.mark.parametrize(
    ("capability", "is_used"), [((6, 1), False), ((7, 0), False), ((7, 5), True), ((8, 9), True), ((13, 0), True)]
)
def test_a_card_that_torch_has_no_kernels_for_is_left_out_with_the_reason(monkeypatch, caplog, capability, is_used):
    monkeypatch.setattr(devices, "cards", lambda: [devices.Card(0, "Some card", capability)])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: CUDA_13)
    monkeypatch.setattr(devices, "torch_devices", devices.torch_devices.__wrapped__)
    assert devices.Hardware().device_for(bulk=True) == ("cuda" if is_used else "cpu")
    assert ("Some card is not used" in caplog.text and "no kernels" in caplog.text) != is_used


@pytest.fixture
def with_a_card(monkeypatch, device):
    if device == "cpu":
        monkeypatch.setattr(devices, "cards", lambda: [devices.Card(0, "Stand-in", (9, 0))])
        for module in (devices, choice):
            monkeypatch.setattr(module, "torch_devices", lambda _: ["cpu"])


def test_a_job_on_a_gpu_never_waits_for_an_export(with_a_card, tiny_model, tmp_path, monkeypatch):
    monkeypatch.setenv("SEMSEARCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "_export", pytest.fail)
    for name in ("first", "second"):  # The second finds the model's facts in the cache.
        with Index.create(tmp_path / name, tiny_model) as index:
            index.sync(HANDBOOK)
            assert index.search("paid holiday", rerank="cross-encoder/ms-marco-MiniLM-L6-v2")[0].id.endswith("leave.md")
    assert Reranker("cross-encoder/ms-marco-MiniLM-L6-v2").logits([("owls", NOTES["owl"])]).shape == (1,)


def test_small_jobs_stay_on_the_cpu_in_float32_until_they_add_up(with_a_card, tiny_model):
    Encoder(tiny_model, device="cpu").encode(["This exports it."])
    encoder = Encoder(tiny_model)
    searches = [encoder.runtime(30_000, "query", False) for _ in range(3)]
    assert {(type(runtime), runtime._is_int8) for runtime in searches} == {(OnnxRuntime, False)}
    assert [type(encoder.runtime(30_000, "document", False)) for _ in range(2)] == [OnnxRuntime, TorchRuntime]
    assert type(encoder.runtime(1, "query", False)) is TorchRuntime
    assert type(Encoder(tiny_model).runtime(50_000, "query", False)) is TorchRuntime


def test_a_card_that_torch_cannot_use_leaves_bulk_work_in_int8(tiny_model, monkeypatch):
    monkeypatch.setattr(devices, "cards", lambda: [devices.Card(0, "Old card", (6, 1))])
    monkeypatch.setattr(devices, "torch_devices", lambda _: [])
    assert Encoder(tiny_model).runtime(10**6, "document", False)._is_int8
