"""What the interpreter computes with, besides ordinary Python objects."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from toddle.lanes.graph import Node, current_graph
from toddle.lanes.operations import BOOL, FLOAT64, INT64
from toddle.lanes.values import Lane, lane

PYTHON_KINDS = frozenset((bool, int, float))
TRUTH_KINDS = frozenset((bool, np.bool_))
NUMBER_KINDS = PYTHON_KINDS | {np.dtype(code).type for code in "?bhilqBHILQfd"}
WIDE_TYPES = frozenset((BOOL, INT64, FLOAT64))
"""These compute as Python's own numbers do. Narrow whole numbers wrap around, and float32 rounds."""
REFUSED = "refused"
"""The operation of a node that `refused` makes. No compiled program has one."""


class Marker(Enum):
    ABSENT = "no value"
    """It stands for a variable, attribute or key that is not set."""
    TEXT = "text that changes during an episode"
    """It stands for text that depends on the state, which may be passed around and printed, but not read."""
    MISSEEDED = "a generator that was seeded with something other than its episode's seed, or after drawing"
    """It stands for a generator whose numbers may repeat. It may be kept, as a space's often is, but not drawn from."""
    LOST = "an object that compiled code cannot keep from one step to the next"


ABSENT, TEXT, MISSEEDED, LOST = Marker


class Symbol:
    """A number that depends on the state. `kinds` holds each Python or NumPy type that it may have."""

    __slots__ = ("kinds", "lane")

    def __init__(self, lane: Lane, kinds: frozenset[type]) -> None:
        self.lane, self.kinds = lane, kinds


@dataclass(frozen=True, eq=False)
class Choice:
    """One of several values that no single `Symbol` can stand for. `index` is an int32 that says which."""

    options: list[Any]
    index: Lane


@dataclass(frozen=True, eq=False)
class Cropped:
    """An array whose shape the state decides: the first `lengths` elements of `whole`, along each axis."""

    whole: np.ndarray
    lengths: tuple[Lane, ...]
    """They are int64. One that is a constant is the whole's own."""
    views: dict[tuple[int, ...], np.ndarray] = field(default_factory=dict)

    def view(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return the real array that this is, on a path where it has that shape."""
        return self.views.setdefault(shape, self.whole[tuple(map(slice, shape))])


class Items(NamedTuple):
    """What a list, deque or set holds: the first `length` of `values`."""

    values: tuple[Any, ...]
    length: Any


class LongItems(ABC):
    """What a list holds in memory, in the place of `Items`."""

    @abstractmethod
    def merged(self, alike: Sequence[Any], index: Lane) -> LongItems:
        """Return `alike[index]`, of which this is one."""


class ForeignSequence(ABC):
    """It stands for a sequence of a compiled library, whose length the state decides."""

    @abstractmethod
    def length(self) -> Lane:
        """Return it as int64."""

    @abstractmethod
    def item(self, key: Any) -> Any: ...


class Entries(dict[Any, Any]):
    """What a dict holds, or an object's attributes. It is never changed, and a value may be `ABSENT`."""

    def __init__(self, entries: Any = (), in_order: bool = True) -> None:
        """`in_order` is false if the real order of the keys depends on the state."""
        super().__init__(entries)
        self.in_order = in_order

    def mapped(self, function: Callable[[Any], Any]) -> Entries:
        return Entries({key: function(value) for key, value in self.items()}, self.in_order)


@dataclass(frozen=True, eq=False)
class Record:
    """A mutable object that a long list holds. It is the one at `index` in the store of all objects of its `form`."""

    form: tuple[Any, ...]
    index: Lane


@dataclass(frozen=True, eq=False)
class Copy:
    """A mutable object by its value alone, as it passes from step to step. `form` says how to make it again."""

    form: tuple[Any, ...]
    contents: Any


def refused(reason: str) -> Lane:
    """Return a float that cannot be computed. The environment is refused for this reason only if something needs it."""
    return Lane(Node(REFUSED, FLOAT64, (), reason, current_graph().outermost))


def is_number(value: Any) -> bool:
    return type(value) is Symbol or type(value) in NUMBER_KINDS


def may_be_cropped(value: Any) -> bool:
    return type(value) is Cropped or (type(value) is Choice and any(type(x) is Cropped for x in value.options))


def may_be_absent(value: Any) -> bool:
    return value is ABSENT or (type(value) is Choice and any(option is ABSENT for option in value.options))


def is_tuple(value: Any) -> bool:
    return isinstance(value, tuple) and type(value) is not Items


def same_tuple(like: tuple[Any, ...], values: Any) -> tuple[Any, ...]:
    """Return `values` as a tuple with the field names of `like`, if it has any."""
    return tuple.__new__(type(like), values)


def kinds_of(number: Any) -> frozenset[type]:
    return number.kinds if type(number) is Symbol else frozenset((type(number),))


@cache
def dtype_of(kinds: frozenset[type]) -> np.dtype:
    """Return the type of a result by NumPy's rule, in which Python's own numbers take the type that they meet."""
    return np.result_type(*(kind(1) for kind in kinds))


def lane_of(number: Any, dtype: Any = None) -> Lane:
    value = number.lane if type(number) is Symbol else number
    return lane(value, dtype_of(kinds_of(number)) if dtype is None else dtype)


def number_of(value: Lane, *kinds: type) -> Any:
    """Return a `Symbol`, or a plain number for a constant of one kind. The kind is NumPy's unless one is given."""
    possible = frozenset(kinds or (value.type.type,))
    value = value.astype(dtype_of(possible))
    if value.constant is not None and len(possible) == 1:
        return next(iter(possible))(value.constant)
    return Symbol(value, possible)


def type_name(value: Any) -> str:
    if isinstance(value, Marker):
        return value.value
    return f"a value of type {(min(value.kinds, key=str) if type(value) is Symbol else type(value)).__name__}"
