"""From each turn's matching vector to one logit, as the papers do it."""

import torch
from torch import Tensor, nn

from matcher.models.config import NetworkConfig
from matcher.models.gru import Gru
from matcher.models.network import Network
from matcher.models.padding import ages, last_position, masked_softmax, unflatten


class Last(nn.Module):
    def forward(self, states: Tensor, turns: Tensor, mask: Tensor) -> Tensor:
        return last_position(mask)


class Static(nn.Module):
    """One free weight per position, counted back from the last turn."""

    def __init__(self, max_turns: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.ones(max_turns))

    def forward(self, states: Tensor, turns: Tensor, mask: Tensor) -> Tensor:
        return self.weights[ages(mask).long()] * mask


class Dynamic(nn.Module):
    """Attention over turns. `turns` is each turn's own term of the sum, which does not depend on the reply."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size, self.from_state = size, nn.Linear(size, size)
        self.query = nn.Linear(size, 1, bias=False)

    def forward(self, states: Tensor, turns: Tensor, mask: Tensor) -> Tensor:
        rows = torch.tanh(turns.reshape(-1, self.size) + self.from_state(states.reshape(-1, self.size)))
        return masked_softmax(self.query(rows).reshape(-1, int(mask.shape[1])), mask)


class Accumulation(nn.Module):
    """A GRU over the matching vectors [N, T, size], a weighted sum of its states, and a logit."""

    def __init__(self, size: int, weighting: nn.Module) -> None:
        super().__init__()
        self.gru = Gru(size, size)
        self.weighting = weighting
        self.output = nn.Linear(size, 1)

    def forward(self, matches: Tensor, turns: Tensor, mask: Tensor) -> Tensor:
        states = self.gru(matches, mask)
        # The output layer is linear, so it may come before the sum, where it is one product for the whole batch.
        votes = (states @ self.output.weight.T).reshape(-1, int(mask.shape[1]))
        return (self.weighting(states, turns, mask) * votes).sum(dim=1) + self.output.bias

    def trace(self, matches: Tensor, turns: Tensor, mask: Tensor) -> dict[str, Tensor]:
        states = self.gru(matches, mask)
        update, reset = self.gru.gates(matches, states)
        return {"update_gates": update, "reset_gates": reset, "turn_weights": self.weighting(states, turns, mask)}


class Perceptron(nn.Module):
    """The Replace-A ablation: a multi-layer perceptron over the matching vectors, the last turn's first."""

    def __init__(self, size: int, max_turns: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(max_turns * size, size), nn.Tanh(), nn.Linear(size, 1))

    def forward(self, matches: Tensor, turns: Tensor, mask: Tensor) -> Tensor:
        slots = torch.arange(mask.shape[1], device=mask.device)
        newest_first = (ages(mask).unsqueeze(1) == slots[:, None].float()).to(mask.dtype) * mask.unsqueeze(1)
        return self.layers((newest_first @ matches).flatten(1))[..., 0]

    def trace(self, matches: Tensor, turns: Tensor, mask: Tensor) -> dict[str, Tensor]:
        return {}


class PaperNetwork(Network):
    """The last two stages of SMN and DUA. A context is each turn's summary, then 1 if the turn is real."""

    margin = 2  # for the 3×3 convolution

    def __init__(self, config: NetworkConfig, accumulation: Accumulation | Perceptron) -> None:
        super().__init__(config)
        self.accumulation = accumulation

    def context(self, turn_summaries: Tensor, speakers: Tensor) -> Tensor:
        mask = (speakers > 0).to(turn_summaries.dtype)
        return torch.cat([turn_summaries, mask.unsqueeze(-1)], dim=2).flatten(1)

    def accumulate(self, matches: Tensor, reply_summaries: Tensor, contexts: Tensor, owners: Tensor) -> Tensor:
        return self.accumulation(matches, *self._unpack(contexts, owners))

    def trace(self, matches: Tensor, reply_summaries: Tensor, contexts: Tensor, owners: Tensor) -> dict[str, Tensor]:
        return self.accumulation.trace(matches, *self._unpack(contexts, owners))

    def _unpack(self, contexts: Tensor, owners: Tensor) -> tuple[Tensor, Tensor]:
        by_turn = unflatten(contexts, 1, (self.config.max_turns, -1))
        return by_turn[:, :, :-1].index_select(0, owners), by_turn[:, :, -1].index_select(0, owners)
