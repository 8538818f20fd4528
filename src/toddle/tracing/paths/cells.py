"""What an array holds: constants, a lane value for each element, or one memory."""

from contextvars import ContextVar
from typing import Any

import numpy as np

from toddle.lanes.graph import current_graph
from toddle.lanes.memory import constant_memory, count_up, load, memory_of, read_table, store, tabulate
from toddle.lanes.values import Lane, lane
from toddle.tracing.errors import Untraceable
from toddle.tracing.paths.budget import charge

MOST_CELLS = 5000
"""Code takes the elements of an array one by one only up to this many."""
MOST_IN_MEMORY = 100_000
"""An array with more numbers can only be read, at a few places a step."""
FEW = 16
"""Up to this many elements or items, code for each is quicker than a loop or a memory."""
MANY = 256
"""An array of the state in which more numbers vary is kept in memory."""

is_compact = ContextVar("is_compact", default=True)
"""Whether loops stay loops and arrays stay in memory. What cannot be traced so is traced again, unrolled."""


class Cells:
    """A flat run of numbers of one type. It never changes."""

    __slots__ = ("_memory", "held", "size")

    def __init__(self, held: np.ndarray | Lane) -> None:
        """`held` is an array of numbers, an object array of lane values, or a memory."""
        self.held, self._memory = held, held if isinstance(held, Lane) else None
        self.size: int = held.type.shape[0] if isinstance(held, Lane) else len(held)
        _check_size(self.size, MOST_IN_MEMORY)

    @property
    def in_memory(self) -> bool:
        return isinstance(self.held, Lane)

    @property
    def wants_memory(self) -> bool:
        """Whether its numbers vary, and some code has needed them as a memory."""
        return self._memory is not None and self._memory.node.operation != "entries"

    @property
    def dtype(self) -> np.dtype:
        held = self.held
        return held.type.base if isinstance(held, Lane) else held[0].type if held.dtype == object else held.dtype

    def numbers(self, places: Any = slice(None)) -> np.ndarray | None:
        """Return the numbers at these places, or None if any of them varies."""
        if isinstance(self.held, Lane):
            return None
        if (part := self.held[places]).dtype != object:
            return part
        numbers = [value.constant for value in part]
        return None if any(number is None for number in numbers) else np.array(numbers)

    def lanes(self, places: Any = slice(None)) -> np.ndarray:
        """Return an object array of the lane values at these places."""
        if not isinstance(self.held, Lane):
            return part if (part := self.held[places]).dtype == object else constant_lanes(part)
        places = np.arange(self.size)[places]
        _check_size(len(places), MOST_CELLS)
        charge(len(places) / 2)
        return np.fromiter((load(self.held, place) for place in places.tolist()), object, len(places))

    def memory(self) -> Lane:
        if self._memory is None:
            assert not isinstance(self.held, Lane)
            if (numbers := self.numbers()) is not None:
                self._memory = constant_memory(numbers)
            else:
                charge(self.size / 2)
                # It is made outside every loop that it can be, and serves all later code there.
                graphs, graph = {value.node.graph for value in self.held}, current_graph()
                while graph not in graphs and graph.outer:
                    graph = graph.outer
                with graph.recording():
                    self._memory = memory_of(list(self.held), self.dtype, self.size)
        return self._memory

    def at(self, index: Lane) -> Lane:
        return load(self.memory(), index)

    def taken(self, places: np.ndarray, offset: Lane | None = None) -> Cells:
        """Return the numbers at `places + offset`."""
        if offset is None:
            if len(places) == self.size and np.array_equal(places, np.arange(self.size)):
                return self
            if not isinstance(self.held, Lane):
                return Cells(self.held[places])
        shift = 0 if offset is None else offset
        if len(places) <= FEW:
            return Cells(np.fromiter((self.at(lane(place, places.dtype) + shift) for place in places), object))
        return Cells(tabulate(len(places), self.dtype, lambda i: self.at(place_at(places, i) + shift)))

    def replaced(self, places: np.ndarray, new: Cells, where: Lane, offset: Lane | None = None) -> Cells:
        """Return these numbers with the new ones at `places + offset`. They need be right only where `where` holds."""
        if offset is None and np.array_equal(places, np.arange(self.size)):
            return new
        if offset is not None or isinstance(self.held, Lane):
            return Cells(self._stored(places, new, where, 0 if offset is None else offset))
        if self.held.dtype != object and (numbers := new.numbers()) is not None:
            held = self.held.copy()
        elif self.wants_memory or self.size > MOST_CELLS or (new.in_memory and new.size > FEW):
            return Cells(self._stored(places, new, where, 0))
        else:
            held, numbers = self.lanes().copy(), new.lanes()
        charge(self.size / 200)
        held[places] = numbers
        return Cells(held)

    def _stored(self, places: np.ndarray, new: Cells, where: Lane, shift: Any) -> Lane:
        memory = self.memory()
        if len(places) > FEW and (new.in_memory or new.numbers() is not None):

            def turn(i: Lane, memory: Lane) -> list[Lane]:
                return [store(memory, place_at(places, i) + shift, new.at(i))]

            return count_up(len(places), turn, [memory], where)[0]
        charge(len(places))
        for place, value in zip(places.tolist(), new.lanes(), strict=True):
            memory = store(memory, shift + place, value, where)
        return memory


def place_at(places: np.ndarray, i: Lane) -> Lane:
    """Return `places[i]`. Evenly spaced places need no table."""
    steps = np.diff(places)
    return i * int(steps[0]) + int(places[0]) if len(steps) and (steps == steps[0]).all() else read_table(places, i)


def constant_lanes(array: np.ndarray) -> np.ndarray:
    """Return an array's numbers as an object array of lane values."""
    check_is_numeric(array)
    _check_size(array.size, MOST_CELLS)
    charge(array.size / 8)
    return np.fromiter((lane(number, array.dtype) for number in array.flat), object, array.size).reshape(array.shape)


def check_is_numeric(array: np.ndarray) -> None:
    if array.dtype.char not in "?bhilqBHILQfd":
        raise Untraceable(f"it computes with an array of type {array.dtype}")


def _check_size(size: int, most: int) -> None:
    if size > most:
        raise Untraceable(f"it computes with an array of {size:,} numbers, and the limit is {most:,}")
