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
        if torch.onnx.is_in_onnx_export():
            states = self._as_onnx_operator(inputs)
        elif inputs.is_cpu and (self.training or torch.is_autocast_enabled("cpu")):
            w_input, w_hidden, b_input, b_hidden = self._weights()
            shares = nn.functional.linear(inputs.transpose(0, 1).contiguous(), w_input, b_input)
            states = Recurrence.apply(shares, w_hidden.to(shares.dtype), b_hidden.to(shares.dtype)).transpose(0, 1)
        else:
            states = self.cell(inputs)[0]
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

    def _as_onnx_operator(self, inputs: Tensor) -> Tensor:
        """Naming the operator spares the exporter a trace of the recurrence, which takes seconds a graph."""
        size = self.cell.hidden_size
        # PyTorch orders the gates r, z, n; ONNX orders them z, r, n.
        w_input, w_hidden, b_input, b_hidden = (
            torch.cat([weight[size : 2 * size], weight[:size], weight[2 * size :]])[None] for weight in self._weights()
        )
        states = torch.onnx.ops.symbolic(
            "GRU",
            (inputs.transpose(0, 1), w_input, w_hidden, torch.cat([b_input, b_hidden], dim=1)),
            {"hidden_size": size, "linear_before_reset": 1},
            dtype=inputs.dtype,
            shape=(inputs.shape[1], 1, inputs.shape[0], size),
            version=18,
        )
        return states.squeeze(1).transpose(0, 1)
