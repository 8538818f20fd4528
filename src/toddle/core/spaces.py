"""Gymnasium's spaces as plain data, so that a stored policy is complete in itself."""

import json
import math
import shlex
from typing import Annotated, Any, Literal, Self

import numpy as np
from gymnasium import spaces
from pydantic import (
    Field,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from toddle.core.errors import InputError
from toddle.core.files import plain
from toddle.core.limits import MAX_PARAMETERS
from toddle.core.validation import Model, first_problem

WholeType = Literal["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
NumberType = Literal["float16", "float32", "float64", WholeType, "bool"]


def type_range(dtype: NumberType) -> tuple[float, float]:
    """Return a type's lowest and highest number. Networks compute in float32, so float64 has float32's range."""
    if dtype == "bool":
        return 0, 1
    limits = np.finfo("float32" if dtype == "float64" else dtype) if dtype.startswith("float") else np.iinfo(dtype)
    return float(limits.min), float(limits.max)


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
    """Bounds are flat, with None where there is none. A bound that all the numbers share is stored once."""

    kind: Literal["box"] = "box"
    low: tuple[float | None, ...]
    high: tuple[float | None, ...]
    dtype: NumberType = "float32"

    @field_validator("low", "high", mode="before")
    @classmethod
    def _spread_shared_bound(cls, bound: Any, info: ValidationInfo) -> Any:
        if bound is None or isinstance(bound, int | float):
            return (bound,) * min(math.prod(info.data.get("shape", ())), MAX_PARAMETERS)
        return bound

    @field_serializer("low", "high")
    def _shared_bound_once(self, bound: tuple[float | None, ...]) -> Any:
        return bound[0] if bound.count(bound[0]) == len(bound) else bound

    @model_validator(mode="after")
    def _bounds_fit(self) -> Self:
        if not len(self.low) == len(self.high) == self.size:
            raise ValueError(f"low and high should each hold {self.size} numbers")
        if np.greater(*self.bounds()).any():
            raise ValueError("low should not be above high")
        return self

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Return flat `low` and `high`, infinite where unbounded."""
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
    dtype: WholeType = "int64"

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
    parts: tuple[Space, ...]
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
    """Return a Gymnasium space as plain data."""
    try:
        return _described(space)
    except ValidationError as error:
        raise InputError(f"toddle cannot use this {type(space).__name__}: {first_problem(error)}.") from None


def _described(space: Any) -> Space:
    if isinstance(space, spaces.Box):
        _Shaped(shape=space.shape)  # The bounds of a box that is too large would take long to convert.
        low, high = (plain(bound.ravel()) for bound in _meant_bounds(space))
        return Box(shape=space.shape, low=low, high=high, dtype=_type_name(space))
    if isinstance(space, spaces.Discrete):
        return Choices(shape=(), counts=(int(space.n),), starts=(int(space.start),), dtype=_type_name(space))
    if isinstance(space, spaces.MultiDiscrete):
        counts, starts = plain(space.nvec.ravel()), plain(space.start.ravel())
        return Choices(shape=space.shape, counts=counts, starts=starts, dtype=_type_name(space))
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


def texts(space: Any) -> list[str]:
    """Return the names of the parts of a `Dict` that are text, such as an instruction in words."""
    parts = space.spaces.items() if isinstance(space, spaces.Dict) else ()
    return [name for name, part in parts if part.dtype is not None and np.dtype(part.dtype).kind == "U"]


def describe_observations(space: Any) -> Space:
    """Return the space as a network reads it, which is without any text beside its numbers."""
    if (left_out := texts(space)) and len(left_out) < len(space.spaces):
        space = spaces.Dict([(name, part) for name, part in space.spaces.items() if name not in left_out])
    try:
        return describe(space)
    except InputError as error:
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else ()
        remedy = "A wrapper can change the observations: give it with --wrapper module:Name."
        if usable := [name for name, part in parts if _is_supported(part)]:
            wrapper = f"gymnasium.wrappers:FilterObservation(filter_keys={json.dumps(usable)})"
            remedy = f"To leave that part out, add:\n  --wrapper {shlex.quote(wrapper)}"
        raise InputError(f"{error} {remedy}") from None


def describe_actions(space: Any) -> ActionSpace:
    remedy = "Wrap the task so that actions are one array, and give the wrapper with --wrapper module:Name."
    try:
        described = describe(space)
    except InputError as error:
        raise InputError(f"{error} {remedy}") from None
    if isinstance(described, Group):
        raise InputError(f"Actions cannot be a {type(space).__name__}. {remedy}")
    return described


def _is_supported(space: Any) -> bool:
    try:
        describe(space)
    except InputError:
        return False
    return True


def same_actions(first: ActionSpace, second: ActionSpace) -> bool:
    """Return whether a network's outputs mean the same action in both spaces. A choice's integer type plays no part."""
    if isinstance(first, Choices) and isinstance(second, Choices):
        return first.build() == second.build()
    return first == second


def differ_only_at_type_limits(first: ActionSpace, second: ActionSpace) -> bool:
    """Return whether two boxes would be equal if each missing bound were the limit of their type."""
    if not (isinstance(first, Box) and isinstance(second, Box)) or first.dtype != second.dtype:
        return False
    within_type = (np.clip(box.bounds(), *type_range(box.dtype)) for box in (first, second))
    return first.shape == second.shape and np.array_equal(*within_type)


def has_bound_at_type_limit(space: Any) -> bool:
    """Return whether a Gymnasium space has a finite bound that `describe` takes for none."""
    return isinstance(space, spaces.Box) and not np.array_equal(_meant_bounds(space), (space.low, space.high))


def _meant_bounds(space: spaces.Box) -> tuple[np.ndarray, np.ndarray]:
    """Return the bounds, with infinity for one at its type's limit, which is a way to write "unbounded".

    The range of a small integer type is meant as it stands, as in an image's 0 to 255. So is an unsigned type's 0.
    """
    low, high = space.low.astype(float), space.high.astype(float)
    lowest, highest = type_range(_type_name(space))
    wide = space.low.dtype.kind == "f" or space.low.itemsize >= 4
    no_low = ~space.bounded_below | (wide & (low <= lowest) & (low < 0))
    no_high = ~space.bounded_above | (wide & (high >= highest))
    return np.where(no_low, -np.inf, low), np.where(no_high, np.inf, high)


def _type_name(space: spaces.Space) -> Any:
    return np.dtype(space.dtype).name
