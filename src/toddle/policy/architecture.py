"""A network's shape, and the one place that knows the layout of its flat genome."""

from functools import cached_property
from itertools import pairwise
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, PositiveInt, model_validator

from toddle.core.limits import MAX_LAYERS, MAX_PARAMETERS
from toddle.core.validation import Model
from toddle.policy.mirror import Mirror

Activation = Literal["tanh", "relu", "linear"]
Recurrence = Literal["none", "output", "elman"]


class Layer(NamedTuple):
    """A layer reads the layer before it, then its `recalls` slice of the memory.

    `weights` is its slice of the genome: a (fan_in, units) matrix, row by row. `biases` is empty without bias.
    """

    fan_in: int
    units: int
    weights: slice
    biases: slice
    recalls: slice


class Architecture(Model):
    """The genome is each layer's weights in order, then each layer's biases.

    Memory starts an episode at zero. With `output` recurrence it is tanh of the last raw outputs, which the first
    layer reads. With `elman` it is the last activations of every hidden layer, and each reads its own.
    """

    inputs: PositiveInt
    outputs: PositiveInt
    hidden: Annotated[tuple[PositiveInt, ...], Field(max_length=MAX_LAYERS)] = ()
    activation: Activation = "tanh"
    bias: bool = True
    recurrent: Recurrence = "none"
    stochastic: bool = False
    mirror: Mirror | None = None

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.recurrent == "elman" and not self.hidden:
            raise ValueError("An Elman network needs a hidden layer. Give --hidden, or use --recurrent output.")
        if self.size > MAX_PARAMETERS:
            raise ValueError(f"This network has {self.size:,} parameters; the limit is {MAX_PARAMETERS:,}.")
        mirror = self.mirror
        if mirror and (len(mirror.inputs.signs), len(mirror.outputs.signs)) != (self.inputs, self.outputs):
            raise ValueError(f"The mirror should reflect {self.inputs} inputs and {self.outputs} outputs.")
        return self

    @property
    def _recalled(self) -> list[int]:
        """How many numbers of memory each layer reads."""
        if self.recurrent == "elman":
            return [*self.hidden, 0]
        return [self.outputs if self.recurrent == "output" else 0] + [0] * len(self.hidden)

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        sizes = pairwise((self.inputs, *self.hidden, self.outputs))
        shapes = [
            (before + recalled, units, recalled)
            for (before, units), recalled in zip(sizes, self._recalled, strict=True)
        ]
        weight, bias, memory = 0, sum(fan_in * units for fan_in, units, _ in shapes), 0
        layers = []
        for fan_in, units, recalled in shapes:
            weights, biases = slice(weight, weight + fan_in * units), slice(bias, bias + units * self.bias)
            layers.append(Layer(fan_in, units, weights, biases, slice(memory, memory + recalled)))
            weight, bias, memory = weights.stop, biases.stop, memory + recalled
        return tuple(layers)

    @property
    def size(self) -> int:
        """The length of a genome."""
        return self.layers[-1].biases.stop

    @property
    def memory_size(self) -> int:
        return self.layers[-1].recalls.stop

    @property
    def label(self) -> str:
        """A short name to put before "network": "linear", "4,4 relu", "8 tanh Elman"."""
        shape = f"{','.join(map(str, self.hidden))} {self.activation}" if self.hidden else "linear"
        recurrence = {"none": "", "output": " recurrent", "elman": " Elman"}[self.recurrent]
        return shape + recurrence + (" stochastic" if self.stochastic else "") + (" mirrored" if self.mirror else "")
