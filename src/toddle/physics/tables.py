"""Records at places that differ from lane to lane, so that many things can share one copy of their code."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from toddle.lanes import where
from toddle.lanes.graph import current_graph
from toddle.lanes.memory import load, memory_of, read_table, store, undefined_memory
from toddle.lanes.operations import INT32
from toddle.lanes.values import Lane, lane
from toddle.physics.algebra import Scalar, Vector, known
from toddle.physics.blocks import leaves, rebuilt


class Table[T]:
    """Nested records of one shape. What they all have in common stays as it is, and so stays a constant."""

    def __init__(self, rows: Sequence[T]) -> None:
        self._shape = rows[0]
        self._columns = [_column(values) for values in zip(*map(leaves, rows), strict=True)]

    def __getitem__(self, place: Lane) -> T:
        return rebuilt(self._shape, (read(place) for read in self._columns))


def _column(values: Sequence[Any]) -> Callable[[Lane], Any]:
    keys = list(map(_key, values))
    if len(distinct := dict(zip(keys, values, strict=True))) == 1:
        return lambda _: values[0]
    element = next((x.type for x in values if known(x) is None), None)
    if element is None:
        is_whole = all(isinstance(key, int) for key in keys)
        return partial(read_table, np.array(keys, INT32 if is_whole else current_graph().float_type))
    memory = memory_of([lane(x, element) for x in distinct.values()], element, len(distinct))
    numbers = {key: number for number, key in enumerate(distinct)}
    places = np.array([numbers[key] for key in keys], INT32)
    return lambda place: load(memory, read_table(places, place))


def _key(value: Any) -> Any:
    return value.node if isinstance(value, Lane) and value.constant is None else known(value)


class Lists[T]:
    """A list of nested records of floats for each lane. Its state, which loops carry, is a length and memories."""

    def __init__(self, shape: T, room: int) -> None:
        self._shape, self._written = shape, [set[Any]() for _ in leaves(shape)]
        self.empty = [lane(0.0), *(undefined_memory(current_graph().float_type, room) for _ in self._written)]

    def appended(self, record: T, length: Scalar, *memories: Lane) -> list[Scalar]:
        for written, value in zip(self._written, leaves(record), strict=True):
            written.add(known(value))
        return [length + 1, *(store(x, length, value) for x, value in zip(memories, leaves(record), strict=True))]

    def record(self, place: Scalar, _: Scalar, *memories: Lane) -> T:
        """A number that is the same constant in every record stays a constant."""
        values = (
            load(memory, place) if None in written or len(written) > 1 else next(iter(written))
            for memory, written in zip(memories, self._written, strict=True)
        )
        return rebuilt(self._shape, values)


class Rows(NamedTuple):
    """A list of vectors for each lane, as one record that loops can carry and read. It drops what has no room."""

    length: Scalar
    columns: list[Lane]

    @staticmethod
    def empty(width: int, room: int) -> Rows:
        return Rows(0.0, [undefined_memory(current_graph().float_type, room) for _ in range(width)])

    def row(self, place: Scalar) -> Vector:
        return Vector(load(column, place) for column in self.columns)

    def written(self, place: Scalar, row: Sequence[Scalar], condition: Any = True) -> Rows:
        return Rows(
            self.length, [store(x, place, value, condition) for x, value in zip(self.columns, row, strict=True)]
        )

    def appended(self, row: Sequence[Scalar], condition: Any = True) -> Rows:
        fits = condition & (self.length < self.columns[0].type.shape[0])
        return Rows(where(fits, self.length + 1, self.length), self.written(self.length, row, fits).columns)
