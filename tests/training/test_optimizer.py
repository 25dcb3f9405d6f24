"""The optimizer continues from stored state, and keeps out of bfloat16 where that is emulated."""

from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from matcher.models import build_network
from matcher.training import optimizer
from matcher.training.checkpoints.checkpoint import load_checkpoint
from matcher.training.optimizer import Optimizer

CHECKPOINTS = sorted((Path(__file__).parents[1] / "fixtures").glob("format-*/hybrid.checkpoint"))


@pytest.mark.parametrize("path", CHECKPOINTS, ids=lambda path: path.parent.name)
def test_a_stored_checkpoints_state_is_restored_whole(path):
    checkpoint = load_checkpoint(path)
    stored = {name: tensor.clone() for name, tensor in checkpoint.section("optimizer").items()}
    network = build_network(checkpoint.config)
    restored = Optimizer(network, pretrained_embeddings=False)
    restored.restore(checkpoint.section("optimizer"))
    torch.testing.assert_close(restored.state(), stored, atol=0, rtol=0)


def test_stored_momentum_reaches_its_own_matrix():
    """The fixtures' layers are too narrow for Muon. Every format numbers its matrices apart from AdamW's weights."""
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(16, 24), nn.Linear(24, 4), nn.Linear(24, 32))
    stored = {"0/momentum": torch.randn(24, 16), "1/momentum": torch.randn(32, 24)}
    restored = Optimizer(network, pretrained_embeddings=False)
    restored.restore({name: tensor.clone() for name, tensor in stored.items()})
    matrices = network[0].weight, network[2].weight
    before = [matrix.detach().clone() for matrix in matrices]
    for matrix in matrices:
        matrix.grad = torch.zeros_like(matrix)
    restored.step(0.01)
    torch.testing.assert_close(restored.state(), {name: 0.9 * momentum for name, momentum in stored.items()})
    for old, new, momentum in zip(before, matrices, stored.values(), strict=True):
        assert torch.cosine_similarity((old - new).flatten(), momentum.flatten(), dim=0) > 0.8


class ProductTypes(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.found = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.overloadpacket in (torch.ops.aten.mm, torch.ops.aten.addmm):
            self.found.add(args[0].dtype)
        return func(*args, **(kwargs or {}))


def test_muon_takes_the_same_step_in_fp32_where_bfloat16_is_not_native(monkeypatch):
    updates = []
    for native, dtype in ((True, torch.bfloat16), (False, torch.float32)):
        monkeypatch.setattr(optimizer, "has_native_bfloat16", lambda device, native=native: native)
        torch.manual_seed(0)
        layer = nn.Linear(48, 32, bias=False)
        before, layer.weight.grad = layer.weight.detach().clone(), torch.randn(32, 48)
        with ProductTypes() as products:
            Optimizer(layer, pretrained_embeddings=False).step(0.01)
        assert products.found == {dtype}
        updates.append(layer.weight.detach() - before)
    assert (updates[0] - updates[1]).norm() < 0.05 * updates[1].norm()


def test_several_processes_get_dense_gradients_also_after_pretraining():
    network = build_network(load_checkpoint(CHECKPOINTS[0]).config)
    is_sparse = []
    for one_process in (True, False):
        Optimizer(network, pretrained_embeddings=True, one_process=one_process)
        network.zero_grad()
        network.encoder.embedding(torch.tensor([1])).sum().backward()
        is_sparse.append(network.encoder.embedding.weight.grad.is_sparse)
    assert is_sparse == [True, False]
