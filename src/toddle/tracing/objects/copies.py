"""Turning the objects that a step leaves behind into values, and making objects of those values again."""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np

from toddle.core.objects import walk
from toddle.lanes.operations import BOOL, INT64
from toddle.lanes.values import Lane, lane
from toddle.tracing.errors import Untraceable
from toddle.tracing.known.generators import stand_in_for
from toddle.tracing.objects.arrays import cells_of, filled, memory_owner
from toddle.tracing.objects.long_arrays import varying_lengths
from toddle.tracing.objects.numpy_calls import make_array
from toddle.tracing.objects.plain import is_constant
from toddle.tracing.objects.records import Holder, Records, options_of
from toddle.tracing.objects.tables import Row, row_entries
from toddle.tracing.paths.budget import charge
from toddle.tracing.paths.cells import FEW, Cells
from toddle.tracing.paths.heap import CONTENTS, MAPPINGS, SEQUENCES, Heap, Location, empty_like, form_of
from toddle.tracing.paths.merging import pick
from toddle.tracing.paths.templates import Columns, mapped, objects_in, spelled_out
from toddle.tracing.paths.trace import Trace
from toddle.tracing.paths.values import (
    ABSENT,
    LOST,
    NUMBER_KINDS,
    Choice,
    Copy,
    Cropped,
    Entries,
    Items,
    Marker,
    Record,
    Symbol,
    is_tuple,
    lane_of,
    number_of,
    type_name,
)

_DEEPEST = 12


@dataclass
class Copier:
    """Copies by value every object that does not outlast an episode, and notes where it met each."""

    heap: Heap
    lasts: Callable[[Any], bool]
    sightings: dict[int, list[tuple[Location, type, Lane]]] = field(default_factory=lambda: defaultdict(list))
    """For each object, the locations that hold it, each with its type and with where it is held."""
    borrowed: set[int] = field(default_factory=set)
    """The objects that are views of memory which outlasts the episode."""
    most_items: int | None = None
    """A longer list keeps its length, and loses its last items."""
    keeps_records: bool = False
    """Whether the objects in the tables stay there. Otherwise they too are copied."""
    holders: list[Holder] = field(default_factory=list)
    """The records and the lists of records that were copied."""

    def copy(self, value: Any, location: Location, held: Lane | None = None, depth: int = 0) -> Any:
        value, kind = stand_in_for(value), type(value)
        if kind in NUMBER_KINDS or kind in (Symbol, Cells, Marker) or is_constant(value):
            return value
        charge(1)
        if depth > _DEEPEST:
            raise Untraceable(f"the objects in {location[1]} refer to each other")
        held = lane(True, BOOL) if held is None else held

        def part(inner: Any, present: Any = True) -> Any:
            return self.copy(inner, location, held if present is True else held & present, depth + 1)

        if kind is Cropped and self.keeps_records:
            form = Cropped, value.whole.shape, value.whole.dtype, *varying_lengths(value)
            return Copy(form, (self._object(value.whole, location, held, depth), *map(number_of, value.lengths)))
        if kind is Cropped and value.whole.ndim == 1 and value.whole.size <= FEW and value.whole.base is None:
            # The state is compared with real arrays, so a short vector passes on as one of its shapes.
            own, cells = self._object(value.whole, location, held, depth), cells_of(self.heap, value.whole)
            forms = ((np.ndarray, (size,), *own.form[2:]) for size in range(cells.size + 1))
            return pick([Copy(form, Cells(cells.lanes(slice(n)))) for n, form in enumerate(forms)], value.lengths[0])
        if kind is Choice:
            return pick([part(option, value.index == i) for i, option in enumerate(value.options)], value.index)
        if kind is Items:
            if type(value.length) is not Symbol:
                values = map(part, value.values[: value.length][: self.most_items])
                # The rows of a board stay alike, though one of them may have moved to memory.
                return Items(tuple(mapped(x, spelled_out) if value.length > FEW else x for x in values), value.length)
            length = lane_of(value.length, INT64)
            return Items(tuple(part(item, length > i) for i, item in enumerate(value.values)), value.length)
        if kind is Entries or is_tuple(value):
            return mapped(value, part)
        if kind in (Record, Columns):
            if kind is Columns and any(form_of(x) and not self.lasts(x) for x in objects_in(value)):
                raise Untraceable("it chooses between a long list and a short one of new objects")
            if self.keeps_records or not any(type(x) is Record for x in objects_in(value)):
                return value
            self.holders.append(Holder(value, location, held))
            return self._by_value(value, location, depth)
        if self.lasts(value) or hasattr(kind, "stands_for") or kind is ModuleType:
            return value
        if isinstance(self.heap, Records) and (record := self.heap.record_of(value)) is not ABSENT:
            copies = [
                self._object(value, location, here, depth) if own is ABSENT else self.copy(own, location, here, depth)
                for own, here in options_of(record, held)
            ]
            return pick(copies, record.index) if type(record) is Choice else copies[0]
        return self._object(value, location, held, depth)

    def _by_value(self, value: Any, location: Location, depth: int) -> Any:
        assert isinstance(self.heap, Records)
        if depth > _DEEPEST:
            raise Untraceable(f"the objects in {location[1]} refer to each other")
        if type(value) is Columns:
            length, empty = lane_of(value.length, INT64), Columns(value.room, value.length)
            return empty.with_items(length, lambda i: [(i, self._by_value(value.item(i), location, depth))])
        if type(value) is Record:
            return Copy(value.form[:-1], self._by_value(self.heap.contents_of(value), location, depth + 1))
        value = mapped(value, lambda part: self._by_value(part, location, depth))
        return pick(value.options, value.index) if type(value) is Choice else value

    def _object(self, value: Any, location: Location, held: Lane, depth: int) -> Any:
        kind = type(value)
        if (entries := row_entries(self.heap, value)) is not None:
            return Copy((Row,), entries)
        if (form := form_of(value)) is None:
            return LOST
        owner = memory_owner(value) if kind is np.ndarray else value
        self.sightings[id(owner)].append((location, kind, held))
        if kind is np.ndarray:
            if id(owner) in self.heap.read_only or self.lasts(owner):
                self.borrowed.add(id(owner))
            for source, _ in self.heap.snapshots.get(id(owner), ()):
                self.sightings[id(source)].append((location, kind, held))
                if self.lasts(source):
                    self.borrowed.add(id(source))
            return Copy(form, cells_of(self.heap, value))
        contents = self.heap.read(value) if kind in SEQUENCES + MAPPINGS else self.heap.attributes(value)
        return Copy(form, self.copy(contents, location, held, depth + 1))


def remade(trace: Records, value: Any, location: Location) -> Any:
    """Return the value with a new object in the place of each `Copy`."""
    charge(0.25)
    if type(value) is Columns:
        return trace.restored(value)
    value = mapped(value, lambda part: remade(trace, part, location))
    if type(value) is not Copy:
        return value
    kind, contents = value.form[0], value.contents
    if kind is np.ndarray:
        made = filled(trace, empty_like(value.form), contents)
    elif kind is Cropped:
        made = trace.new(Cropped(contents[0], tuple(map(lane_of, contents[1:]))))
    elif kind is Row:
        made = trace.new(Row(contents))
    elif kind in SEQUENCES + MAPPINGS:
        made = trace.new(empty_like(value.form), contents)
    else:
        made = trace.new_instance(kind, contents)
    trace.copied[id(made)] = location
    return made


def reachable(root: Any, most: int = 300_000) -> dict[int, Any]:
    """The objects that `root` holds, through containers and attributes, by their `id`."""
    found: dict[int, Any] = {}
    for _ in walk([root], _contents, found):
        if len(found) >= most:
            break
    return found


def _contents(key: Any, value: Any) -> Any:
    if is_constant(value):
        return None
    if isinstance(value, dict | list | tuple | deque):
        return value
    return getattr(value, "__dict__", ()) if form_of(value) and type(value) is not np.ndarray else ()


def name_of(location: Location, heap: Heap) -> str:
    if location[1] != CONTENTS:
        return location[1]
    return heap.names.get(location[0], f"a {type(heap.owners[location[0]]).__name__}")


_OWN_WAYS_TO_COPY = ("__copy__", "__deepcopy__", "__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")


def shallow_copy(trace: Trace, value: Any) -> Any:
    kind = type(value := trace.one(value))
    if kind in (Symbol, Marker) or is_constant(value) or is_tuple(value):
        return value
    if kind is np.ndarray:
        return make_array(trace, value)
    if (form := form_of(value)) and kind in SEQUENCES + MAPPINGS:
        return trace.new(empty_like(form), trace.read(value))
    # A copy of a generator would repeat its numbers.
    is_generator = hasattr(kind, "stands_for")
    if (
        not form
        or is_generator
        or any(getattr(kind, name, None) is not getattr(object, name, None) for name in _OWN_WAYS_TO_COPY)
    ):
        raise Untraceable(f"it copies {type_name(value)}")
    return trace.new_instance(kind, trace.attributes(value))


def deep_copy(trace: Trace, value: Any) -> Any:
    copies: dict[int, Any] = {}

    def copy(part: Any) -> Any:
        trace.budget.spend(1)
        if type(part) is Choice:
            return pick([copy(option) for option in part.options], part.index)
        if type(part) in (Items, Entries) or is_tuple(part):
            return mapped(part, copy)
        if type(part) in (Columns, Record):
            if any(type(x) is Record or form_of(x) for x in objects_in(part)):
                raise Untraceable("it copies the objects of a long list")
            return part
        # An object that is held twice is copied once.
        if id(part) not in copies:
            made = copies[id(part)] = shallow_copy(trace, part)
            if type(made) in SEQUENCES + MAPPINGS:
                trace.write(made, CONTENTS, copy(trace.read(made)))
            elif made is not part and type(made) is not np.ndarray:
                for name, held in trace.attributes(made).items():
                    trace.write(made, name, copy(held))
        return copies[id(part)]

    return copy(value)
