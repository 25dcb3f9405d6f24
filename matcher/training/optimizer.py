"""AdamW for tables, scalars and pretrained layers; orthogonalised momentum (Muon) for the new weight matrices.

In a run of minutes the number of steps is the limit, and Adam spends them on a matrix's few strongest directions.
"""

from typing import Any

import torch
from torch import Tensor, nn

# A pretrained transformer forgets at the rate that suits new layers.
_PRETRAINED_SHARE = 0.03
# A word's row moves only in the batches that hold the word: new rows must move fast, and good ones must not.
_NEW_WORDS_SHARE, _KNOWN_WORDS_SHARE = 2.0, 0.3
_WEIGHT_DECAY = 0.05
_MOMENTUM = 0.9
_MAX_GRADIENT_NORM = 2.0


class Optimizer:
    def __init__(self, network: nn.Module, pretrained_embeddings: bool, one_process: bool = True) -> None:
        named = dict(network.named_parameters())
        tables = {f"{name}.weight" for name, module in network.named_modules() if isinstance(module, nn.Embedding)}
        self._weights = list(named.values())
        # Each length bucket looks words up, and a dense gradient would fill and add the whole table for each.
        word_tables = [name for name in tables if name.endswith("encoder.embedding.weight")]
        for name in word_tables if one_process else ():
            network.get_submodule(name.removesuffix(".weight")).sparse = True  # type: ignore[assignment]
        pretrained = [named.pop(name) for name in list(named) if name.startswith("encoder.model.")]
        words = [named.pop(name) for name in word_tables]
        wide = [name for name, w in named.items() if name not in tables and w.ndim == 2 and min(w.shape) >= 16]
        self._matrices = [named.pop(name) for name in wide]
        self._momenta = [torch.zeros_like(weight) for weight in self._matrices]
        groups: list[dict[str, Any]] = [
            {"params": list(named.values()), "share": 1.0},
            # Decay would wear away the words that the data lacks.
            {"params": words, "share": _KNOWN_WORDS_SHARE, "weight_decay": 0.0}
            if pretrained_embeddings
            else {"params": words, "share": _NEW_WORDS_SHARE},
            {"params": pretrained, "share": _PRETRAINED_SHARE},
        ]
        self._adam = torch.optim.AdamW(groups, weight_decay=_WEIGHT_DECAY, fused=True)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for weight in self._weights:
            if weight.grad is not None and weight.grad.is_sparse:
                weight.grad = torch.zeros_like(weight).add_(weight.grad)
        nn.utils.clip_grad_norm_(self._weights, _MAX_GRADIENT_NORM, foreach=True)
        for group in self._adam.param_groups:
            group["lr"] = rate * group["share"]
        self._adam.step()
        for weight, momentum in zip(self._matrices, self._momenta, strict=True):
            if weight.grad is not None:
                direction = _orthogonalised(weight.grad.lerp(momentum.lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM))
                # This scale gives the update the size that Adam's would have, so that both share one rate.
                weight.mul_(1 - rate * _WEIGHT_DECAY).sub_(direction, alpha=rate * 0.2 * max(weight.shape) ** 0.5)

    def state(self) -> dict[str, Tensor]:
        adam = self._adam.state_dict()["state"]
        tensors = {f"{number}/{key}": tensor for number, own in adam.items() for key, tensor in own.items()}
        return tensors | {f"{number}/momentum": momentum for number, momentum in enumerate(self._momenta)}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        adam: dict[int, dict[str, Tensor]] = {}
        for name, tensor in tensors.items():
            number, key = name.split("/")
            if key == "momentum":
                self._momenta[int(number)].copy_(tensor)
            else:
                adam.setdefault(int(number), {})[key] = tensor
        self._adam.load_state_dict(self._adam.state_dict() | {"state": adam})


def _orthogonalised(matrix: Tensor) -> Tensor:
    """All singular values brought near 1, by the quintic Newton–Schulz iteration of Jordan et al., 2024."""
    tall = matrix.shape[0] > matrix.shape[1]
    wide = (matrix.T if tall else matrix) / (matrix.norm() + 1e-7)
    for _ in range(4):
        gram = wide @ wide.T
        wide = torch.addmm(wide, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), wide, beta=3.4445)
    return wide.T if tall else wide
