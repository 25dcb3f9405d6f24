"""A GRU's recurrence with its gradient written out, for training on a CPU.

Autograd records some twenty small operations a step and forms the weights' gradient step by step. Here a step back is
three operations, and the rest is done once for the whole sequence.
"""

from typing import Any

import torch
from torch import Tensor


class Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, from_input: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """The inputs' terms of the gates [steps, batch, 3 × size] to states [steps, batch, size]."""
        steps, batch, size = from_input.shape[0], from_input.shape[1], weight.shape[1]
        states = from_input.new_zeros(steps + 1, batch, size)
        from_state = torch.empty_like(from_input)
        gates, candidates = from_input.new_empty(steps, batch, 2 * size), torch.empty_like(states[1:])
        for step in range(steps):
            hidden = torch.addmm(bias, states[step], weight.T, out=from_state[step])
            gate = torch.add(from_input[step, :, : 2 * size], hidden[:, : 2 * size], out=gates[step]).sigmoid_()
            candidate = torch.addcmul(
                from_input[step, :, 2 * size :], gate[:, :size], hidden[:, 2 * size :], out=candidates[step]
            ).tanh_()
            torch.lerp(candidate, states[step], gate[:, size:], out=states[step + 1])
        ctx.save_for_backward(weight, states, gates, candidates, from_state[..., 2 * size :])
        return states[1:]

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        weight, states, gates, candidates, from_state = ctx.saved_tensors
        reset, keep = gates.chunk(2, dim=2)
        # The derivative of each state by the input of its tanh, then by the previous state's term in each gate.
        by_candidate = (1 - keep) * (1 - candidates * candidates)
        by_share = by_candidate * reset
        slopes = torch.stack(
            [by_share * from_state * (1 - reset), (states[:-1] - candidates) * keep * (1 - keep), by_share], dim=2
        )
        totals = upstream.clone(memory_format=torch.contiguous_format)
        for step in reversed(range(len(totals))):
            slopes[step] *= totals[step].unsqueeze(1)
            if step:
                totals[step - 1].addcmul_(totals[step], keep[step]).add_(slopes[step].flatten(1) @ weight)
        flat = slopes.flatten(2).flatten(0, 1)
        of_weight, of_bias = flat.T @ states[:-1].flatten(0, 1), flat.sum(dim=0)
        torch.mul(totals, by_candidate, out=slopes[:, :, 2])
        return slopes.flatten(2), of_weight, of_bias
