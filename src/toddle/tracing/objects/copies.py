"""Turning the objects that a step leaves behind into values, and making objects of those values again."""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from toddle.core.objects import walk
from toddle.lanes.operations import BOOL, INT64
from toddle.lanes.values import Lane, lane
from toddle.tracing.errors import Untraceable
from toddle.tracing.known.generators import stand_in_for
from toddle.tracing.objects.arrays import elements, memory_owner, new_array
from toddle.tracing.objects.numpy_calls import make_array
from toddle.tracing.objects.plain import is_constant
from toddle.tracing.objects.tables import Row, row_entries
from toddle.tracing.paths.budget import charge
from toddle.tracing.paths.heap import CONTENTS, MAPPINGS, SEQUENCES, Heap, Location
from toddle.tracing.paths.merging import pick
from toddle.tracing.paths.trace import Trace
from toddle.tracing.paths.values import (
    LOST,
    NUMBER_KINDS,
    Cells,
    Choice,
    Copy,
    Entries,
    Items,
    Marker,
    Symbol,
    is_tuple,
    lane_of,
    same_tuple,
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

        if kind is Choice:
            return pick([part(option, value.index == i) for i, option in enumerate(value.options)], value.index)
        if kind is Items:
            if type(value.length) is not Symbol:
                return Items(tuple(map(part, value.values[: value.length][: self.most_items])), value.length)
            length = lane_of(value.length, INT64)
            return Items(tuple(part(item, length > i) for i, item in enumerate(value.values)), value.length)
        if kind is Entries:
            return value.mapped(part)
        if is_tuple(value):
            return same_tuple(value, map(part, value))
        if self.lasts(value) or hasattr(kind, "stands_for") or kind is ModuleType:
            return value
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
            return Copy(form, Cells(elements(self.heap, value).ravel()))
        return Copy(form, part(self.heap.read(value) if kind in SEQUENCES + MAPPINGS else self.heap.attributes(value)))


def form_of(value: Any) -> tuple[Any, ...] | None:
    """Return what it takes to make an object like this one, or None if that cannot be done."""
    kind = type(value)
    if kind is np.ndarray:
        return (kind, value.shape, value.dtype, _axes_in_memory(value)) if value.dtype.type in NUMBER_KINDS else None
    if kind in (deque, defaultdict):
        return kind, value.maxlen if kind is deque else value.default_factory
    ordinary = kind.__new__ is object.__new__ and kind not in (FunctionType, MethodType)
    if kind in (*SEQUENCES, *MAPPINGS, SimpleNamespace) or (
        ordinary and not getattr(kind, "__module__", "builtins").startswith(_FOREIGN)
    ):
        return (kind,)
    return None


def _axes_in_memory(array: np.ndarray) -> tuple[int, ...]:
    """Order the axes from the outermost in. Only floats keep their order, since that of their sums follows it."""
    if array.dtype.kind != "f" or array.flags.c_contiguous:
        return tuple(range(array.ndim))
    return tuple(np.argsort(np.negative(np.empty_like(array).strides), stable=True).tolist())


_FOREIGN = ("toddle.tracing", "pandas", "builtins")


def remade(heap: Heap, value: Any, location: Location) -> Any:
    """The value with a new object in the place of each `Copy`."""
    charge(0.25)
    kind = type(value)
    if kind is Choice:
        return Choice([remade(heap, option, location) for option in value.options], value.index)
    if kind is Items:
        return Items(tuple(remade(heap, item, location) for item in value.values), value.length)
    if kind is Entries:
        return value.mapped(lambda item: remade(heap, item, location))
    if is_tuple(value):
        return same_tuple(value, [remade(heap, item, location) for item in value])
    if kind is not Copy:
        return value
    (kind, *details), contents = value.form, remade(heap, value.contents, location)
    if kind is np.ndarray:
        shape, dtype, axes = details
        like = np.empty([shape[axis] for axis in axes]).transpose(np.argsort(axes))
        made = new_array(heap, contents.lanes.reshape(shape), dtype, like)
    elif kind is Row:
        made = heap.new(Row(contents))
    elif kind in SEQUENCES + MAPPINGS:
        made = heap.new(empty_like(value.form), contents)
    else:
        made = heap.new_instance(kind, contents)
    heap.copied[id(made)] = location
    return made


def empty_like(form: tuple[Any, ...]) -> Any:
    """An empty container of that form."""
    kind, *details = form
    return deque(maxlen=details[0]) if kind is deque else kind(*details)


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
        if type(part) is Items:
            return Items(tuple(map(copy, part.values)), part.length)
        if type(part) is Entries:
            return part.mapped(copy)
        if is_tuple(part):
            return same_tuple(part, map(copy, part))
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
