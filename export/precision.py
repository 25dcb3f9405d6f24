"""What fp16 costs. ONNX Runtime's CPU provider computes fp16 graphs in fp32, so this is measured in PyTorch."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from matcher.models.network import Network
from matcher.models.padding import MASKED_LOGIT
from matcher.runtime.errors import ModelError
from matcher.runtime.graphs.jobs import Job
from matcher.runtime.text.tokens import TextTokenizer

from .parity import torch_scores

_MIN_HEADROOM = 4


class _LargestValue(TorchFunctionMode):
    largest = 1.0

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and result.is_floating_point() and result.numel():
            masked = (result - MASKED_LOGIT).abs() < 1000  # a constant, which no input moves
            self.largest = max(self.largest, float(result.detach().abs().masked_fill(masked, 0).max()))
        return result


class Fp16Trial(NamedTuple):
    exact: list[np.ndarray]  # each job's scores
    half: list[np.ndarray]
    headroom: float  # how many times larger every value could be before it overflows

    @property
    def error(self) -> float:
        return float(np.abs(np.concatenate(self.half) - np.concatenate(self.exact)).max())


def try_fp16(network: Network, tokenizer: TextTokenizer, jobs: Sequence[Job]) -> Fp16Trial:
    with _LargestValue() as values:
        exact = [torch_scores(network, tokenizer, job) for job in jobs]
    headroom = torch.finfo(torch.half).max / values.largest
    if headroom < _MIN_HEADROOM:
        raise ModelError(f"this model's values reach {values.largest:,.0f}, too near fp16's limit; export it as fp32")
    half = copy.deepcopy(network).half()
    return Fp16Trial(exact, [torch_scores(half, tokenizer, job) for job in jobs], headroom)
