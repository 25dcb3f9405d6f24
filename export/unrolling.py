"""The turn GRU, written out step by step for the CPU's graph.

ONNX Runtime's GRU works through a batch one row at a time. Here the rows are many and narrow, so a few operations on
the whole batch are quicker. A GPU keeps the GRU operator, which is one launch.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from matcher.models.accumulation import Accumulation
from matcher.models.network import Network


class _UnrolledGru(nn.Module):
    def __init__(self, cell: nn.GRU) -> None:
        super().__init__()
        self.cell = cell

    def forward(self, inputs: Tensor, mask: Tensor) -> Tensor:
        """The states of absent turns are left as they come, since every weighting gives them zero."""
        w_input, w_hidden, b_input, b_hidden = self.cell.parameters()
        size, steps = self.cell.hidden_size, int(inputs.shape[1])
        w_reset, w_keep, w_new = (w_hidden[at : at + size].T for at in range(0, 3 * size, size))
        b_new = b_hidden[2 * size :]
        bias = b_input + nn.functional.pad(b_hidden[: 2 * size], (0, size))
        from_input = torch.addmm(bias, inputs.reshape(-1, self.cell.input_size), w_input.T)
        terms = from_input.reshape(-1, steps * 3 * size).split([size] * steps * 3, dim=1)
        # The first step starts from zeros, so it needs no product.
        states = [torch.tanh(terms[2] + torch.sigmoid(terms[0]) * b_new) * torch.sigmoid(-terms[1])]
        for at in range(3, 3 * steps, 3):
            state = states[-1]
            reset = torch.sigmoid(torch.addmm(terms[at], state, w_reset))
            keep = torch.sigmoid(torch.addmm(terms[at + 1], state, w_keep))
            new = torch.tanh(terms[at + 2] + reset * torch.addmm(b_new, state, w_new))
            states.append(new + keep * (state - new))
        return torch.cat(states, dim=1).reshape(-1, steps, size)


@contextmanager
def unrolled(network: Network) -> Iterator[None]:
    original = {module: module.gru for module in network.modules() if isinstance(module, Accumulation)}
    for module, gru in original.items():
        module.add_module("gru", _UnrolledGru(gru.cell))
    try:
        yield
    finally:
        for module, gru in original.items():
            module.gru = gru
