"""What an array holds: constants, a lane value for each element, one memory, or a formula for any element."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from toddle.lanes.graph import Graph, current_graph
from toddle.lanes.memory import constant_memory, count_up, load, memory_of, read_table, store, tabulate
from toddle.lanes.operations import INT64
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
LONG = 1000
"""A longer array moves to memory as soon as any of its numbers varies."""
_COSTLIEST_FORMULA = 40
"""A formula of more operations is computed once, into a memory, and not again by each loop that reads it."""

is_compact = ContextVar("is_compact", default=True)
"""Whether loops stay loops and arrays stay in memory. What cannot be traced so is traced again, unrolled."""


class Formula(NamedTuple):
    """The elements of an array that has not been computed yet. Whichever loop reads them computes them as it goes."""

    element: Callable[[Lane], Lane]
    """It takes an int64 place, and must do no harm at one outside the array."""
    size: int
    dtype: np.dtype
    cost: int
    graph: Graph


class Cells:
    """A flat run of numbers of one type. It never changes."""

    __slots__ = ("_held", "_memory", "size")

    def __init__(self, held: np.ndarray | Lane | Formula) -> None:
        """`held` is an array of numbers, an object array of lane values, a memory, or a formula."""
        self._held, self._memory = held, held if isinstance(held, Lane) else None
        self.size: int = held.type.shape[0] if isinstance(held, Lane) else held.size
        _check_size(self.size, MOST_IN_MEMORY)

    @classmethod
    def computed(cls, size: int, dtype: np.dtype, element: Callable[[Lane], Lane], *sources: Cells) -> Cells:
        """Return the numbers `element(i)`, which reads the `sources`."""
        charge(2)
        cells = cls(Formula(element, size, dtype, 1 + sum(source._cost for source in sources), current_graph()))
        if size <= FEW:
            return cls(cells.lanes())
        return cls(cells.memory()) if cells._cost > _COSTLIEST_FORMULA else cells

    @property
    def held(self) -> np.ndarray | Lane:
        return self.memory() if isinstance(self._held, Formula) else self._held

    @property
    def is_formula(self) -> bool:
        return isinstance(self._held, Formula)

    @property
    def _cost(self) -> int:
        return self._held.cost if isinstance(self._held, Formula) else 1

    @property
    def in_memory(self) -> bool:
        """Whether it is a memory, or a formula that becomes one when that is needed."""
        return not isinstance(self._held, np.ndarray)

    @property
    def is_by_number(self) -> bool:
        return isinstance(self._held, np.ndarray) and self._held.dtype == object

    @property
    def wants_memory(self) -> bool:
        """Whether its numbers vary, and some code has needed them as a memory."""
        return self.is_formula or (self._memory is not None and self._memory.node.operation != "entries")

    @property
    def dtype(self) -> np.dtype:
        held = self._held
        return held.type.base if isinstance(held, Lane) else held[0].type if held.dtype == object else held.dtype  # type: ignore[union-attr]

    def numbers(self, places: Any = slice(None)) -> np.ndarray | None:
        """Return the numbers at these places, or None if any of them varies."""
        if not isinstance(self._held, np.ndarray):
            return None
        if (part := self._held[places]).dtype != object:
            return part
        numbers = [value.constant for value in part]
        return None if any(number is None for number in numbers) else np.array(numbers)

    def lanes(self, places: Any = slice(None)) -> np.ndarray:
        """Return an object array of the lane values at these places."""
        if isinstance(self._held, np.ndarray):
            return part if (part := self._held[places]).dtype == object else constant_lanes(part)
        places = np.arange(self.size)[places]
        _check_size(len(places), MOST_CELLS)
        charge(len(places) / 2)
        return np.fromiter((self.at(lane(place, INT64)) for place in places.tolist()), object, len(places))

    def memory(self) -> Lane:
        if isinstance(formula := self._held, Formula):
            charge(10)
            with formula.graph.recording():
                self._held = self._memory = tabulate(self.size, self.dtype, self.at)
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
        if isinstance(self._held, Formula):
            charge(0.5)
            return self._held.element(index.astype(INT64))
        if isinstance(self._held, np.ndarray) and (self.size == 1 or index.constant is not None):
            return self.lanes([min(max(int(index.constant or 0), 0), self.size - 1)])[0]
        return load(self.memory(), index)

    def moved(self, places: np.ndarray, offset: Any = 0) -> Cells:
        """Return the numbers at `places + offset`, with no code for each."""
        if not isinstance(offset, Lane):
            if len(places) == self.size and np.array_equal(places, np.arange(self.size)):
                return self
            if not self.is_by_number and (numbers := self.numbers(places)) is not None:
                return Cells(numbers)
        source = self.for_loops(len(places))
        return Cells.computed(len(places), self.dtype, lambda i: source.at(place_at(places, i) + offset), source)

    def for_loops(self, reads: int) -> Cells:
        """Return the same numbers, for a loop that reads so many. A short array itself stays out of memory."""
        if self.is_formula and reads > self.size:
            return Cells(self.memory())
        return Cells(self._held) if self.size <= FEW else self

    def taken(self, places: np.ndarray, offset: Lane | None = None) -> Cells:
        """Return the numbers at `places + offset`."""
        if offset is None:
            if len(places) == self.size and np.array_equal(places, np.arange(self.size)):
                return self
            if isinstance(self._held, np.ndarray) and not (len(places) > FEW and self.wants_memory):
                return Cells(self._held[places])
        shift = 0 if offset is None else offset
        if len(places) <= FEW:
            return Cells(np.fromiter((self.at(lane(place, places.dtype) + shift) for place in places), object))
        return self.moved(places, shift)

    def replaced(self, places: np.ndarray, new: Cells, where: Lane, offset: Lane | None = None) -> Cells:
        """Return these numbers with the new ones at `places + offset`. They need be right only where `where` holds."""
        if offset is None and np.array_equal(places, np.arange(self.size)):
            return new
        if offset is not None or isinstance(self.held, Lane):
            return Cells(self._stored(places, new, where, 0 if offset is None else offset))
        if self.held.dtype != object and (numbers := new.numbers()) is not None:
            held = self.held.copy()
        elif self.wants_memory or is_too_long(self.size) or (new.in_memory and new.size > FEW):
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


def is_too_long(size: int) -> bool:
    """Tell whether an array of this size is too long for code that takes its elements one by one."""
    return size > (LONG if is_compact.get() else MOST_CELLS)


def suits_a_loop(size: int, *operands: Cells) -> bool:
    """Tell whether work on so many elements of these arrays is better done by a loop than number by number."""
    if size <= FEW or not is_compact.get():
        return False
    singly = sum(cells.size for cells in operands if cells.is_by_number)
    return any(cells.wants_memory for cells in operands) or size > min(LONG, MANY + 2 * singly)


def place_at(places: np.ndarray, i: Lane) -> Lane:
    """Return `places[i]`. Evenly spaced places need no table."""
    if i.constant is not None:
        return lane(places[min(max(int(i.constant), 0), len(places) - 1)], INT64)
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
