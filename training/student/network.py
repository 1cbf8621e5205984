"""The network in PyTorch, with two more outputs that only training uses."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from monitor.quality.cognition import INPUTS
from monitor.quality.correction import COMPARED_OUTPUTS, CONTEXT
from monitor.quality.matching.alignment import BLOCK_FRAMES
from monitor.quality.no_reference.estimate import OUTPUTS
from monitor.quality.no_reference.network import CEILING, FRAME_LAYERS, Layer, Network
from monitor.quality.no_reference.outline import OUTLINE
from monitor.quality.no_reference.rows import ROW
from training.student.calls import CHANGES

_SPANS, _CHANNELS = (2, 3, 3, 4), (80, 64, 96, 96)
_INPUTS = (ROW, _CHANNELS[0], 2 * _CHANNELS[1], _CHANNELS[2])
_STORED = _INPUTS[2] + sum(_CHANNELS[2:])
_POOLED_SPREAD = torch.tensor([0.8, 0.8, 3]).repeat_interleave(_STORED)


class Guesses(NamedTuple):
    alone: Tensor
    """See `estimate.OUTPUTS`."""
    compared: Tensor
    """See `correction.COMPARED_OUTPUTS`."""
    damage: Tensor
    """The sizes of the full-reference measures, guessed without the reference."""
    changes: Tensor
    """Each frame's, guessed one frame later."""


class Head(nn.Module):
    """Dense layers on the pooled activations and on other inputs, whose usual values `sample` shows."""

    def __init__(self, sample: Tensor, widths: tuple[int, ...], noise: float, dropout: float) -> None:
        super().__init__()
        inputs = (len(_POOLED_SPREAD) + sample.shape[1], *widths)
        self.layers = nn.ModuleList(map(nn.Linear, inputs, widths))
        spread, mean = torch.std_mean(sample, 0)
        self.spread = torch.cat((_POOLED_SPREAD, 2 * spread.clamp(0.03)))
        self.mean = torch.cat((0 * _POOLED_SPREAD, mean))
        self._noise, self._dropout = noise, dropout

    def forward(self, pooled: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs, and the last hidden layer."""
        if self.training:
            pooled = functional.dropout(pooled, self._dropout)
            others = others + self._noise * self.spread[pooled.shape[1] :] * torch.randn_like(others)
        values = (torch.cat((pooled, others), 1) - self.mean) / self.spread
        with torch.autocast("cpu", enabled=self.training):
            for layer in self.layers[:-1]:
                values = layer(values).relu_()
        return self.layers[-1](values.float()), values.float()

    def exported(self) -> tuple[Layer, ...]:
        return _exported(self.layers, self.mean, self.spread)


class Student(nn.Module):
    def __init__(self, rows: Tensor, outlines: Tensor, contexts: Tensor) -> None:
        """The arguments are samples of the inputs, to standardise them by."""
        super().__init__()
        assert (outlines.shape[1], contexts.shape[1]) == (OUTLINE, CONTEXT)
        self.trunk = nn.ModuleList(
            nn.Linear(span * inputs, outputs)
            for span, inputs, outputs in zip(_SPANS, _INPUTS, _CHANNELS, strict=True)
        )
        self.alone = Head(outlines, (128, 96, OUTPUTS), noise=0.15, dropout=0.1)
        self.compared = Head(contexts, (64, 48, COMPARED_OUTPUTS), noise=0.03, dropout=0.2)
        self.damage, self.changes = nn.Linear(96, len(INPUTS)), nn.Linear(_CHANNELS[1], CHANGES)
        self.row_spread, self.row_mean = torch.std_mean(rows.float(), (0, 1))

    def hidden_matrices(self) -> list[Tensor]:
        return [layer.weight for layer in (*self.trunk, *self.alone.layers[:-1], *self.compared.layers[:-1])]

    def forward(self, rows: Tensor, shares: Tensor, outlines: Tensor, contexts: Tensor) -> Guesses:
        shift = -self.row_mean / self.row_spread
        if self.training:  # What is constant through a window is mostly the talker, who is not to be learnt.
            shift = shift + 0.15 * torch.randn(len(rows), 1, ROW)
        values = torch.addcmul(shift, functional.pad(rows, (0, 0, _SPANS[0] - 1, 0)), 1 / self.row_spread)
        stored = []
        with torch.autocast("cpu", enabled=self.training):
            for number, (layer, span) in enumerate(zip(self.trunk, _SPANS, strict=True), 1):
                values = _convolved(values, layer, span, is_padded=number == 1)
                if number == FRAME_LAYERS:
                    changes, blocks = self.changes(values), values.unflatten(1, (-1, BLOCK_FRAMES))
                    values = torch.cat((blocks.mean(2), _maxima(values, BLOCK_FRAMES)), 2)
                if number >= FRAME_LAYERS:
                    stored.append(values)
        values, weights = torch.cat(stored, 2).float(), torch.stack((shares, 1 - shares), 1)
        means = (weights / (weights.sum(2, keepdim=True) + 1)) @ values
        pooled = torch.cat((means, _maxima(values, values.shape[1])), 1).flatten(1)
        alone, hidden = self.alone(pooled, outlines)
        return Guesses(alone, self.compared(pooled, contexts)[0], self.damage(hidden), changes.float())

    def network(self) -> Network:
        trunk = _exported(self.trunk, self.row_mean.repeat(_SPANS[0]), self.row_spread.repeat(_SPANS[0]))
        return Network(trunk, self.alone.exported(), self.compared.exported())


def _as_image(values: Tensor) -> Tensor:
    """Examples x steps x channels as an image one row high, channels last, which PyTorch handles fastest."""
    return values.unsqueeze(1).permute(0, 3, 1, 2)


def _convolved(values: Tensor, layer: nn.Linear, span: int, *, is_padded: bool) -> Tensor:
    values = values if is_padded else functional.pad(values, (0, 0, span - 1, 0))
    kernel = _as_image(layer.weight.view(layer.out_features, span, -1))
    return (
        functional.hardtanh(functional.conv2d(_as_image(values), kernel, layer.bias), 0, CEILING)
        .squeeze(2)
        .mT
    )


def _maxima(values: Tensor, steps: int) -> Tensor:
    return functional.max_pool2d(_as_image(values), (1, steps)).squeeze(2).mT


@torch.no_grad()
def _exported(layers: nn.ModuleList, mean: Tensor, spread: Tensor) -> tuple[Layer, ...]:
    """For the product, with the standardising of the inputs folded into the first layer."""
    weights = layers[0].weight / spread
    pairs = [
        (weights, layers[0].bias - weights @ mean),
        *((layer.weight, layer.bias) for layer in layers[1:]),
    ]
    return tuple(
        Layer(matrix.detach().numpy().copy(), bias.detach().numpy().copy()) for matrix, bias in pairs
    )
