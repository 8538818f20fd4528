"""What real resets left, kept as plain data, and merged into values whose numbers are read from tables.

The data belong to no graph, so they serve every later tracing of the environment.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from toddle.lanes.memory import read_table, tabulate
from toddle.lanes.operations import INT32, INT64
from toddle.lanes.values import Lane
from toddle.tracing.errors import Untraceable
from toddle.tracing.known.generators import stand_in_for
from toddle.tracing.objects.arrays import memory_owner
from toddle.tracing.objects.plain import is_constant
from toddle.tracing.objects.tables import Row, row_entries
from toddle.tracing.paths.cells import MANY, Cells, constant_lanes, is_compact
from toddle.tracing.paths.heap import CONTENTS, MAPPINGS, SEQUENCES, Heap, Location, form_of, real_value
from toddle.tracing.paths.merging import pick, structure
from toddle.tracing.paths.values import (
    LOST,
    NUMBER_KINDS,
    Copy,
    Entries,
    Items,
    Marker,
    is_tuple,
    kinds_of,
    number_of,
    same_tuple,
)

_DEEPEST = 12
_MOST_OPTIONS, _FEWEST_TO_TELL = 64, 20
"""A place may hold so many different objects. If so few resets each leave another, there will be more."""


class Numbers(NamedTuple):
    """An array's numbers."""

    data: bytes
    dtype: np.dtype


class Sighting(NamedTuple):
    """An object that a reset left, and where."""

    held: Any
    location: Location
    kind: type


class Keeper:
    """Copies real values as a `Copier` does, but sooner, since it makes no lane values."""

    def __init__(self, lasts: Callable[[Any], bool]) -> None:
        self._lasts, self._numbers = lasts, dict[Numbers, Numbers]()
        self.sightings: list[Sighting] = []

    def keep(self, owner: Any, location: Location) -> Any:
        """Return what the location holds now."""
        if location[1] == CONTENTS and isinstance(owner, np.ndarray):
            return self._numbers_of(owner, "K")
        return self._copy(real_value(owner, location[1]), location, 0)

    def _numbers_of(self, array: np.ndarray, order: Any) -> Numbers:
        """Equal arrays are kept once."""
        numbers = Numbers(array.ravel(order).tobytes(), array.dtype)
        return self._numbers.setdefault(numbers, numbers)

    def _copy(self, value: Any, location: Location, depth: int) -> Any:
        if (kind := type(value)) in NUMBER_KINDS or kind is Marker or is_constant(value):
            return value
        if depth > _DEEPEST:
            raise Untraceable(f"the objects in {location[1]} refer to each other")

        def part(inner: Any) -> Any:
            return inner if type(inner) in NUMBER_KINDS else self._copy(inner, location, depth + 1)

        if kind is Items:
            return Items(tuple(map(part, value.values)), value.length)
        if kind is Entries:
            return value.mapped(part)
        if is_tuple(value):
            return same_tuple(value, map(part, value))
        if (stand_in := stand_in_for(value)) is not value or self._lasts(value):
            return stand_in
        if (form := form_of(value)) is None:
            return LOST if (entries := row_entries(None, value)) is None else Copy((Row,), entries)
        self.sightings.append(Sighting(memory_owner(value) if kind is np.ndarray else value, location, kind))
        if kind is np.ndarray:
            return Copy(form, self._numbers_of(value, "C"))
        is_container = kind in SEQUENCES + MAPPINGS
        return Copy(form, part(real_value(value, CONTENTS) if is_container else Heap().attributes(value)))


class Merger:
    """Merges what each of `count` resets left into one value, which is that of the reset with the number `number`."""

    def __init__(self, count: int, number: Lane) -> None:
        self._count, self._number = count, number

    def merged(self, values: Sequence[Any], rows: Sequence[int] | None = None) -> Any:
        """`rows` are the numbers of the resets that left these values, if not all of them did."""
        rows = range(self._count) if rows is None else rows
        groups: dict[Hashable, list[int]] = defaultdict(list)
        if len(kinds := set(map(type, values))) == 1 and kinds <= NUMBER_KINDS:
            return self._alike(values, rows)
        for place, value in enumerate(values):
            groups[_group(value)].append(place)
        if len(groups) == 1:
            return self._alike(values, rows)
        if len(groups) > _MOST_OPTIONS or len(groups) == self._count >= _FEWEST_TO_TELL:
            raise TooManyWays
        options, chosen = [], np.zeros(len(values), INT32)
        for option, places in enumerate(groups.values()):
            options.append(self._alike([values[place] for place in places], [rows[place] for place in places]))
            chosen[places] = option
        return pick(options, self.table(chosen, rows))

    def table(self, column: np.ndarray, rows: Sequence[int] | None = None) -> Lane:
        """Return the column's number for this reset. What it gives for other resets than `rows` is never used."""
        if rows is not None and len(rows) < self._count:
            column, given = np.full(self._count, column[0]), column
            column[rows] = given
        return read_table(column, self._number)

    def _alike(self, values: Sequence[Any], rows: Sequence[int]) -> Any:
        first = values[0]
        if (kind := type(first)) in NUMBER_KINDS:
            return number_of(self.table(np.array(values, kind), rows), kind)
        if kind is Numbers:
            return self._cells(values, rows)
        if kind is Copy:
            return Copy(first.form, self.merged([value.contents for value in values], rows))
        if kind is Items:
            lengths = [items.length for items in values]
            return Items(tuple(self._items(values, lengths, rows)), self._alike(lengths, rows))
        if kind is Entries:
            orders = dict.fromkeys(map(tuple, values))
            keys = dict.fromkeys(key for order in orders for key in order)
            in_order = all(order == tuple(key for key in keys if key in order) for order in orders)
            columns = {key: self.merged([own.get(key, Marker.ABSENT) for own in values], rows) for key in keys}
            return Entries(columns, in_order)
        if is_tuple(first):
            return same_tuple(first, (self.merged(column, rows) for column in zip(*values, strict=True)))
        return first

    def _items(self, lists: Sequence[Items], lengths: list[int], rows: Sequence[int]) -> list[Any]:
        """Merge the items at each place, of the lists that are long enough to have one."""
        merged = [self.merged(column, rows) for column in zip(*(items.values for items in lists), strict=False)]
        for place in range(len(merged), max(lengths)):
            longer = [number for number, length in enumerate(lengths) if length > place]
            merged.append(self.merged([lists[x].values[place] for x in longer], [rows[x] for x in longer]))
        return merged

    def memory(self, arrays: np.ndarray, rows: Sequence[int] | None = None) -> Lane:
        """Return this reset's row of the arrays, in memory. Equal rows are kept once."""
        places: dict[bytes, int] = {}
        chosen = np.array([places.setdefault(row.tobytes(), len(places)) for row in arrays], INT64)
        distinct, size = np.frombuffer(b"".join(places), arrays.dtype), arrays.shape[1]
        first = self.table(chosen * size, rows)
        return tabulate(size, arrays.dtype, lambda i: read_table(distinct, first + i))

    def _cells(self, arrays: Sequence[Numbers], rows: Sequence[int]) -> Cells:
        places = {numbers: place for place, numbers in enumerate(dict.fromkeys(arrays))}
        distinct = np.stack([np.frombuffer(*numbers) for numbers in places])
        chosen, bits = np.array([places[numbers] for numbers in arrays]), distinct.view(f"u{distinct.itemsize}")
        if not len(varying := np.flatnonzero((bits != bits[0]).any(axis=0))):
            return Cells(distinct[0])
        if len(varying) > MANY and is_compact.get():
            return Cells(self.memory(distinct[chosen], rows))
        lanes = constant_lanes(distinct[0])
        for column in varying:
            lanes[column] = self.table(distinct[chosen, column], rows)
        return Cells(lanes)


class TooManyWays(Exception):
    """Resets leave too many different objects in one place."""


def _group(value: Any) -> Hashable:
    """Values of one group merge into one. Numbers keep their types."""
    if type(value) is Numbers:
        return Numbers, len(value.data), value.dtype
    return kinds_of(value) if type(value) in NUMBER_KINDS else structure(value)
