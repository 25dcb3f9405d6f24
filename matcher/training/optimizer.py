"""AdamW for embeddings, small weights and pretrained layers; Muon for the new weight matrices.

In a run of minutes the number of steps is the limit, and Adam spends them on a matrix's few strongest directions.
"""

from collections import defaultdict
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from matcher.training.hardware.bfloat16 import AvoidBfloat16, has_native_bfloat16

# The learning rate is multiplied by these. A pretrained transformer forgets at the rate that suits new layers.
_PRETRAINED_FACTOR = 0.03
# A word's row moves only in the batches that contain the word: new rows must move fast, and pretrained ones must not.
_NEW_WORDS_FACTOR, _PRETRAINED_WORDS_FACTOR = 2.0, 0.3
_WEIGHT_DECAY = 0.05
_MAX_GRADIENT_NORM = 2.0
_MIN_MUON_SIDE = 16  # a narrower matrix goes to AdamW


class Optimizer:
    def __init__(
        self, network: nn.Module, pretrained_embeddings: bool, one_process: bool = True, refits_words: bool = False
    ) -> None:
        """With `refits_words`, pretrained embeddings move as fast as new ones."""
        named = dict(network.named_parameters())
        self._weights = list(named.values())
        self._dense_gradients: dict[Tensor, Tensor] = {}
        tables = {f"{name}.weight" for name, module in network.named_modules() if isinstance(module, nn.Embedding)}
        word_tables = [name for name in tables if name.endswith("encoder.embedding.weight")]
        # Each length bucket looks words up, and a dense gradient would fill and add the whole table for each.
        # NCCL cannot average sparse gradients, though, and an earlier optimizer may have turned them on.
        for name in word_tables:
            network.get_submodule(name.removesuffix(".weight")).sparse = one_process  # type: ignore[assignment]

        # Checkpoints number the weights in the order of these lists.
        pretrained, words, matrices, others = [], [], [], []
        for name, weight in named.items():
            if name.startswith("encoder.model."):
                pretrained.append(weight)
            elif name in word_tables:
                words.append(weight)
            elif name not in tables and weight.ndim == 2 and min(weight.shape) >= _MIN_MUON_SIDE:
                matrices.append(weight)
            else:
                others.append(weight)

        word_group: dict[str, Any] = {"params": words, "factor": _NEW_WORDS_FACTOR}
        if pretrained_embeddings:  # decay would erase the words that the data lacks
            word_group["weight_decay"] = 0.0
            word_group["factor"] = _NEW_WORDS_FACTOR if refits_words else _PRETRAINED_WORDS_FACTOR
        self._adam = torch.optim.AdamW(
            [{"params": others, "factor": 1.0}, word_group, {"params": pretrained, "factor": _PRETRAINED_FACTOR}],
            weight_decay=_WEIGHT_DECAY,
            fused=True,
        )
        self._muon = torch.optim.Muon(
            [{"params": matrices, "factor": 1.0}],
            weight_decay=_WEIGHT_DECAY,
            momentum=0.9,
            ns_steps=4,
            adjust_lr_fn="match_rms_adamw",  # so that both optimizers share one learning rate
        )
        # Muon always orthogonalises in bfloat16.
        self._muon_precision = nullcontext if has_native_bfloat16(self._weights[0].device) else AvoidBfloat16

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        for weight in self._weights:
            if weight.grad is not None and weight.grad.is_sparse:
                if weight not in self._dense_gradients:  # a new table at each step would cost its page faults
                    self._dense_gradients[weight] = torch.empty_like(weight)
                weight.grad = self._dense_gradients[weight].zero_().add_(weight.grad)
        nn.utils.clip_grad_norm_(self._weights, _MAX_GRADIENT_NORM, foreach=True)
        for group in (*self._adam.param_groups, *self._muon.param_groups):
            group["lr"] = learning_rate * group["factor"]
        self._adam.step()
        with self._muon_precision():
            self._muon.step()

    def state(self) -> dict[str, Tensor]:
        """As checkpoints of every format store it: `N/KEY` for AdamW's weight N, and `N/momentum` for Muon's."""
        tensors: dict[str, Tensor] = {}
        for number, own in self._adam.state_dict()["state"].items():
            tensors |= {f"{number}/{key}": tensor for key, tensor in own.items()}
        for number, own in self._muon.state_dict()["state"].items():
            tensors[f"{number}/momentum"] = own["momentum_buffer"]
        return tensors

    def restore(self, tensors: dict[str, Tensor]) -> None:
        """Load what `state` returned."""
        adam: dict[int, dict[str, Tensor]] = defaultdict(dict)
        muon: dict[int, dict[str, Tensor]] = {}
        for name, tensor in tensors.items():
            number, key = name.split("/")
            if key == "momentum":
                muon[int(number)] = {"momentum_buffer": tensor}
            else:
                adam[int(number)][key] = tensor
        self._adam.load_state_dict(self._adam.state_dict() | {"state": dict(adam)})
        self._muon.load_state_dict(self._muon.state_dict() | {"state": muon})
