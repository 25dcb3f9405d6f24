"""Word-by-word similarity matrices and the CNN over them, as SMN and DUA share them."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from matcher.models.config import NetworkConfig
from matcher.models.padding import unflatten


def channels(*parts: Tensor) -> Tensor:
    """Stack token features [batch, L, width] as [C, batch, L, D]. Zeros widen the narrow ones and change no product."""
    widths = [int(part.shape[-1]) for part in parts]
    padding = [max(widths) - width for width in widths]
    return torch.stack([F.pad(part, (0, more)) if more else part for part, more in zip(parts, padding, strict=True)])


def similarity_matrices(turns: Tensor, replies: Tensor) -> Tensor:
    """Every token of every turn against every token of every reply, in one product: [G, B, T, C, L, L′]."""
    channels, groups, count, length, _ = turns.shape
    products = token_products(turns, replies).reshape(channels, groups, count, length, -1, replies.shape[3])
    return products.permute(1, 4, 2, 0, 3, 5)


def token_products(turns: Tensor, replies: Tensor) -> Tensor:
    """[C, G, T × L, B × L′]."""
    width = turns.shape[4]
    rows, columns = (side.reshape(side.shape[0], side.shape[1], -1, width) for side in (turns, replies))
    return rows @ columns.transpose(2, 3)


class MatchingCnn(nn.Module):
    """Convolution, max pooling and a dense layer: similarity matrices to one matching vector.

    The dense layer is defined on the longest bucket. On a shorter one, every pooled cell outside the crop would
    equal ReLU(bias), so those cells' share of the layer is a constant.
    """

    def __init__(self, config: NetworkConfig, length: int, inputs: int, separate: bool) -> None:
        super().__init__()
        groups = inputs if separate else 1
        self.maps, self.side = config.maps * groups, (length - 2) // 3
        self.convolution = nn.Conv2d(inputs, self.maps, 3, groups=groups)
        # Every padded cell hands the bias to the dense layer, so a random one can saturate it before it has learned.
        nn.init.zeros_(self.convolution.get_parameter("bias"))
        self.dense = nn.Linear(self.maps * self.side**2, config.match_size)

    def forward(self, matrices: Tensor) -> Tensor:
        # As plain numbers, these are constants of an exported graph.
        inputs, rows, columns = map(int, matrices.shape[3:])
        images = matrices.reshape(-1, inputs, rows, columns)
        if self.training:
            images = images.contiguous(memory_format=torch.channels_last)  # far quicker pooling on a CPU
        # Pooling before ReLU gives the same result on a ninth of the cells.
        pooled = torch.relu(F.max_pool2d(self.convolution(images), 3))
        weight = self.dense.weight.reshape(-1, self.maps, self.side, self.side)
        inside = weight[:, :, : (rows - 2) // 3, : (columns - 2) // 3]
        assert self.convolution.bias is not None
        outside = (weight.sum(dim=(2, 3)) - inside.sum(dim=(2, 3))) * torch.relu(self.convolution.bias)
        vectors = F.linear(pooled.flatten(1), inside.flatten(1), self.dense.bias + outside.sum(dim=1))
        return torch.tanh(vectors).reshape(matrices.shape[0], -1, matrices.shape[2], self.dense.out_features)


class TensorNetwork(nn.Module):
    """The Replace-M ablation: a neural tensor network on the final states of a turn and a reply."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.slices = nn.Linear(width, size * width, bias=False)
        self.from_turn = nn.Linear(width, size)
        self.from_reply = nn.Linear(width, size, bias=False)

    def forward(self, turns: Tensor, replies: Tensor) -> Tensor:
        """[G, T, width] and [G, B, width] to [G, B, T, size]."""
        sliced = self.slices(turns).reshape(turns.shape[0], -1, turns.shape[2])
        bilinear = unflatten(replies @ sliced.transpose(1, 2), 2, (turns.shape[1], -1))
        return torch.tanh(bilinear + self.from_turn(turns).unsqueeze(1) + self.from_reply(replies).unsqueeze(2))
