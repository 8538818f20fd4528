"""Gymnasium's spaces as plain data, so that a stored policy is complete in itself."""

import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from gymnasium import spaces
from pydantic import Field, PositiveInt, model_validator

from toddle.core.errors import InputError
from toddle.core.files import plain
from toddle.core.limits import MAX_PARAMETERS
from toddle.core.validation import Model

NumberType = Literal[
    "float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "bool"
]


class _Shaped(Model):
    shape: tuple[PositiveInt, ...]

    @property
    def size(self) -> int:
        """How many numbers a network uses to read or choose one value."""
        return math.prod(self.shape)

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        if self.size > MAX_PARAMETERS:
            raise ValueError(f"a space of {self.size:,} numbers is past the limit of {MAX_PARAMETERS:,}")
        return self


class Box(_Shaped):
    """Bounds are flat, with None where there is none."""

    kind: Literal["box"] = "box"
    low: tuple[float | None, ...]
    high: tuple[float | None, ...]
    dtype: NumberType = "float32"

    @model_validator(mode="after")
    def _bounds_fit(self) -> Self:
        if not len(self.low) == len(self.high) == self.size:
            raise ValueError(f"low and high should each hold {self.size} numbers")
        if np.greater(*self.bounds()).any():
            raise ValueError("low should not be above high")
        return self

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Flat `low` and `high`, infinite where unbounded."""
        low, high = np.array(self.low, float), np.array(self.high, float)
        return np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)

    def build(self) -> spaces.Space:
        # Without bounds, which play no part in flattening and may not fit the dtype.
        return spaces.Box(-np.inf, np.inf, self.shape, np.float64)


class Choices(_Shaped):
    """`Discrete` when the shape is (), otherwise `MultiDiscrete`. Counts and starts are flat."""

    kind: Literal["choices"] = "choices"
    counts: tuple[PositiveInt, ...]
    starts: tuple[int, ...]

    @model_validator(mode="after")
    def _counts_fit(self) -> Self:
        if not len(self.counts) == len(self.starts) == math.prod(self.shape):
            raise ValueError(f"counts and starts should each hold {math.prod(self.shape)} numbers")
        return self

    @property
    def size(self) -> int:
        return sum(self.counts)

    def build(self) -> spaces.Space:
        if not self.shape:
            return spaces.Discrete(self.counts[0], start=self.starts[0])
        return spaces.MultiDiscrete(np.reshape(self.counts, self.shape), start=np.reshape(self.starts, self.shape))


class Switches(_Shaped):
    """`MultiBinary`."""

    kind: Literal["switches"] = "switches"

    def build(self) -> spaces.Space:
        return spaces.MultiBinary(self.shape)


class Group(Model):
    """`Dict` when it has names, otherwise `Tuple`."""

    kind: Literal["group"] = "group"
    parts: tuple["Space", ...]
    names: tuple[str | int, ...] | None = None

    @model_validator(mode="after")
    def _names_fit(self) -> Self:
        if self.names is not None and len(set(self.names)) != len(self.parts):
            raise ValueError("each part should have its own name")
        return self

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    def build(self) -> spaces.Space:
        parts = [part.build() for part in self.parts]
        if self.names is None:
            return spaces.Tuple(parts)
        named: list[Any] = list(zip(self.names, parts, strict=True))
        return spaces.Dict(named)


Space = Annotated[Box | Choices | Switches | Group, Field(discriminator="kind")]
ActionSpace = Annotated[Box | Choices | Switches, Field(discriminator="kind")]


def describe(space: Any) -> Space:
    """A Gymnasium space as plain data."""
    if isinstance(space, spaces.Box):
        low, high = (plain(bound.astype(float).ravel()) for bound in (space.low, space.high))
        dtype: Any = np.dtype(space.dtype).name
        return Box(shape=space.shape, low=low, high=high, dtype=dtype)
    if isinstance(space, spaces.Discrete):
        return Choices(shape=(), counts=(int(space.n),), starts=(int(space.start),))
    if isinstance(space, spaces.MultiDiscrete):
        return Choices(shape=space.shape, counts=plain(space.nvec.ravel()), starts=plain(space.start.ravel()))
    if isinstance(space, spaces.MultiBinary):
        return Switches(shape=space.shape)
    if isinstance(space, spaces.Tuple):
        return Group(parts=tuple(map(describe, space.spaces)))
    if isinstance(space, spaces.Dict):
        return Group(parts=tuple(map(describe, space.spaces.values())), names=tuple(space.spaces))
    raise InputError(
        f"The space {space!r:.80} is not supported. "
        "Use Box, Discrete, MultiDiscrete or MultiBinary; observations may also be a Dict or Tuple of those."
    )


def describe_actions(space: Any) -> ActionSpace:
    described = describe(space)
    if isinstance(described, Group):
        raise InputError(f"Actions cannot be a {type(space).__name__}. Wrap the task so that they are one array.")
    return described
