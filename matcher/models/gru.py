"""A GRU over sequences that are padded on the right."""

import torch
from torch import Tensor, nn

from matcher.models.recurrence import Recurrence


class Gru(nn.Module):
    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.cell = nn.GRU(input_size, hidden_size, batch_first=True)

    def forward(self, inputs: Tensor, mask: Tensor) -> Tensor:
        """[batch, steps, input] to [batch, steps, hidden], zero where `mask` [batch, steps] is."""
        if inputs.is_cpu and (self.training or torch.is_autocast_enabled("cpu")):
            w_input, w_hidden, b_input, b_hidden = self._weights()
            shares = nn.functional.linear(inputs.transpose(0, 1).contiguous(), w_input, b_input)
            states = Recurrence.apply(shares, w_hidden.to(shares.dtype), b_hidden.to(shares.dtype)).transpose(0, 1)
        elif torch.is_autocast_enabled("cuda"):
            # Under autocast, cuDNN would run in fp16 even for bf16, and unscaled gradients would underflow.
            with torch.autocast("cuda", enabled=False):
                states = self.cell(inputs.float())[0]
        else:
            # Sizing the first state here keeps the batch axis dynamic in an export.
            first = inputs.new_zeros(1, inputs.shape[0], self.cell.hidden_size)
            states = self.cell(inputs, first)[0]
        return states * mask.unsqueeze(-1).to(states.dtype)

    def gates(self, inputs: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
        """The update and reset gates at each step, as the SMN paper defines them: its update is PyTorch's 1 − z."""
        w_input, w_hidden, b_input, b_hidden = self._weights()
        previous = torch.cat([torch.zeros_like(states[:, :1]), states[:, :-1]], dim=1)
        opened = torch.sigmoid(inputs @ w_input.T + b_input + previous @ w_hidden.T + b_hidden)
        size = self.cell.hidden_size
        return 1 - opened[..., size : 2 * size], opened[..., :size]

    def _weights(self) -> tuple[Tensor, ...]:
        return tuple(self.cell.parameters())
