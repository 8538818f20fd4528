"""The policy on lanes: the twin of `policy`'s network, decoder and masks, and tested against them."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

from toddle.core.spaces import ActionSpace, Box, Choices, type_range
from toddle.lanes import clip, log, rint, tanh, where
from toddle.lanes.arrays import first_best
from toddle.lanes.random import LaneRandom
from toddle.lanes.values import Lane, apply
from toddle.policy.architecture import Architecture, Layer

ACTIVATIONS: dict[str, Callable[[Lane], Lane]] = {
    "tanh": tanh,
    "relu": lambda x: where(x < 0, 0.0, x),
    "linear": lambda x: x,
}
_LOWEST = type_range("float32")[0]


def forward(
    architecture: Architecture, genes: Sequence[Lane], inputs: Sequence[Lane], memory: Sequence[Lane]
) -> tuple[list[Lane], list[Lane]]:
    """Return the raw outputs and the hidden activations, with every multiply-add written out."""
    signal, hidden = list(inputs), []
    for layer in architecture.layers:
        signal = dense(layer, genes[layer.biases], genes[layer.weights], [*signal, *memory[layer.recalls]])
        if layer is not architecture.layers[-1]:
            signal = [ACTIVATIONS[architecture.activation](total) for total in signal]
            hidden += signal
    return signal, hidden


def dense(layer: Layer, biases: Sequence[Lane], weights: Sequence[Lane], sources: Sequence[Lane]) -> list[Lane]:
    """Return a layer's sums, before the activation."""
    return add_rows(list(biases), sources, (weights[i : i + layer.units] for i in range(0, len(weights), layer.units)))


def add_rows(totals: list[Lane], sources: Iterable[Lane], rows: Iterable[Sequence[Lane]]) -> list[Lane]:
    """Add each source times its row of weights, in order. `totals` may start empty."""
    for source, row in zip(sources, rows, strict=True):
        if totals:
            totals = [apply("multiply_add", source, weight, total) for total, weight in zip(totals, row, strict=True)]
        else:
            totals = [source * weight for weight in row]
    return totals


def mirrored(
    architecture: Architecture, side: Literal["inputs", "outputs"], values: list[Lane], length: Lane
) -> list[Lane]:
    """Return the values, or in every other stretch of steps their mirror image."""
    if (mirror := architecture.mirror) is None:
        return values
    reflection, reflected = getattr(mirror, side), length % (2 * mirror.steps) >= mirror.steps
    images = [values[source] * sign for source, sign in zip(reflection.sources, reflection.signs, strict=True)]
    return [where(reflected, image, value) for image, value in zip(images, values, strict=True)]


def perturb(space: ActionSpace, raw: Sequence[Lane], random: LaneRandom) -> list[Lane]:
    pairs = [(output, random.random()) for output in raw]
    if isinstance(space, Choices):
        return [output - log(-log(draw)) for output, draw in pairs]
    return [output + log(draw / (1 - draw)) * (0.5 if isinstance(space, Box) else 1.0) for output, draw in pairs]


def only_allowed(raw: Sequence[Lane], mask: Sequence[Lane]) -> list[Lane]:
    """A failed episode plays on, so an allowed output beats the forbidden ones even if it is not finite."""
    finite = [where(output > _LOWEST, output, _LOWEST) for output in raw]
    return [where(allowed > 0, output, -math.inf) for output, allowed in zip(finite, mask, strict=True)]


def decode(space: ActionSpace, raw: Sequence[Lane]) -> list[Any]:
    """Return the flat action."""
    if isinstance(space, Choices):
        outputs = iter(raw)
        return [
            first_best([next(outputs) for _ in range(count)], operator.gt, range(start, start + count))
            for count, start in zip(space.counts, space.starts, strict=True)
        ]
    if isinstance(space, Box):
        actions = list(map(_into_range, raw, *space.bounds(), strict=True))
        return actions if space.dtype.startswith("float") else list(map(rint, actions))
    return [where(output > 0, 1.0, 0.0) for output in raw]


def _into_range(output: Lane, low: float, high: float) -> Lane:
    if low == -high and math.isfinite(low):
        return tanh(output) * high
    if math.isfinite(low) and math.isfinite(high):
        return clip(tanh(output) * (high / 2 - low / 2) + (high / 2 + low / 2), low, high)
    return clip(output + (low if math.isfinite(low) else high if math.isfinite(high) else 0.0), low, high)
