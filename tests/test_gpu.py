"""What only a GPU can show. Run with `make test-gpu`."""

import multiprocessing

import numpy as np
import pytest
import torch

from matcher import DeviceError, Matcher
from matcher.evaluation.doctor import diagnose
from matcher.export.parity import torch_scores
from matcher.export.weights import load_network
from matcher.runtime.graphs.devices import installed_version
from matcher.runtime.graphs.nvidia import has_driver
from matcher.runtime.matcher import engine_of
from matcher.training import train
from tests.chats import QUICK, TINY, make_chats, sentences

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not has_driver(), reason="no NVIDIA driver")]
torch_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no CUDA")
ARCHS = pytest.mark.parametrize("arch", ["hybrid", "smn-dynamic", "dua"])


@ARCHS
@pytest.mark.parametrize("device", ["cuda", "tensorrt"])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_the_doctor_finds_parity_and_nothing_heavy_on_the_cpu(trained, arch, device, precision, tmp_path, cli):
    if device == "tensorrt" and not installed_version("tensorrt-cu13"):
        pytest.skip("TensorRT is not installed")
    cli("export", trained(arch), "--precision", precision, "--out", tmp_path / "model")
    result = diagnose(tmp_path / "model", device)
    assert (result.problems, result.device) == ([], device)


@ARCHS
@torch_cuda
def test_training_on_cuda_exports_what_pytorch_scores_there(arch, tmp_path, monkeypatch):
    result = train(make_chats(100), tmp_path / "model", arch=arch, epochs=16, **TINY, **QUICK | {"device": "cuda"})
    assert result.metrics["recall@1"] > 0.5
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    engine = engine_of(Matcher.load(tmp_path / "model", device="cpu"))
    job = engine.read_job(sentences(4), sentences(20, seed=1))
    on_gpu = torch_scores(load_network(engine.folder).cuda(), engine.tokenizer, job)
    np.testing.assert_allclose(on_gpu, engine.score([job])[0].scores, atol=2e-3)


def test_a_forked_child_gets_an_error_and_no_hang(model):
    loaded, context = Matcher.load(model, device="cuda"), multiprocessing.get_context("fork")
    results = context.Queue()

    def child():
        with pytest.raises(DeviceError) as raised:
            loaded.score("hi", ["hello"])
        results.put(str(raised.value))

    context.Process(target=child, daemon=True).start()
    assert "fork" in results.get(timeout=60)
