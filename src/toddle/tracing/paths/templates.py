"""Templates: values whose varying numbers are inputs of the graph, so that each stands for all values of its shape.

The state of an episode, the variables of a loop and the items of a long list are each kept as a template's numbers.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from toddle.lanes.graph import Node, current_graph
from toddle.lanes.memory import constant_memory, count_up, load, store, tabulate, undefined_memory
from toddle.lanes.operations import BOOL, FLOAT32, FLOAT64, INT32, INT64
from toddle.lanes.values import Lane, lane
from toddle.tracing.errors import Untraceable
from toddle.tracing.paths.budget import charge
from toddle.tracing.paths.cells import Cells
from toddle.tracing.paths.merging import choose, has_either_precision, pick, structure
from toddle.tracing.paths.values import (
    ABSENT,
    NUMBER_KINDS,
    Choice,
    Copy,
    Entries,
    Items,
    LongItems,
    Marker,
    Record,
    Symbol,
    is_number,
    is_tuple,
    kinds_of,
    lane_of,
    number_of,
    same_tuple,
)

_MOST_COLUMNS = 128


class Misfit(Exception):
    """A value is not one that its template covers."""


def unknown(dtype: np.dtype) -> Lane:
    return Lane(current_graph().input(dtype))


def covering(*values: Any) -> Any:
    """Return a value that may be any of these."""
    return pick(values, unknown(BOOL if len(values) == 2 else INT32))


def parts_of(value: Any) -> list[Any]:
    kind = type(value)
    if kind is Items:
        return [value.length, *value.values]
    if kind is Columns:
        return [value.length, value.template]
    if kind in (Choice, Entries):
        return value.options if kind is Choice else list(value.values())
    return [value.contents] if kind is Copy else list(value) if is_tuple(value) else []


def objects_in(template: Any) -> Iterator[Any]:
    """List the objects in a template, with those that it holds by their identity."""
    yield template
    for part in parts_of(template):
        yield from objects_in(part)


def mapped(value: Any, function: Callable[[Any], Any]) -> Any:
    """Return the value with the function applied to each value that it directly holds."""
    kind = type(value)
    if kind is Choice:
        return Choice(list(map(function, value.options)), value.index)
    if kind is Items:
        return Items(tuple(map(function, value.values)), value.length)
    if kind is Copy:
        return Copy(value.form, function(value.contents))
    return (
        value.mapped(function)
        if kind is Entries
        else same_tuple(value, map(function, value))
        if is_tuple(value)
        else value
    )


def rebuilt(value: Any, replacing: Callable[[Lane], Lane], constants_too: bool = False) -> Any:
    """Return the value with each of its lane values replaced, and with `constants_too` each of its other numbers."""

    def part(inner: Any) -> Any:
        return rebuilt(inner, replacing, constants_too)

    def own(x: Lane) -> Lane:
        return replacing(x) if constants_too or x.constant is None else x

    kind = type(value)
    if kind is Symbol or (constants_too and kind in NUMBER_KINDS):
        return number_of(own(lane_of(value)), *kinds_of(value))
    if kind is Cells:
        if isinstance(value.held, Lane):
            return Cells(own(value.held))
        is_kept = value.held.dtype != object and not constants_too
        return value if is_kept else Cells(np.fromiter(map(own, value.lanes()), object, value.size))
    if kind is Record:
        return Record(value.form, own(value.index))
    if kind is Columns:
        return replace(value, memories=tuple(map(own, value.memories)), length=rebuilt(value.length, replacing))
    if kind is Choice:
        value = Choice(value.options, own(value.index))
    elif kind is Items:
        value = Items(value.values, rebuilt(value.length, replacing))
    return mapped(value, part)


def inputs_of(template: Any) -> Iterator[Node]:
    """List the template's lane values that vary, in the order in which `rebuilt` meets them."""
    kind, parts = type(template), parts_of(template)
    if kind is Cells:
        own = [template.held] if template.in_memory else template.held if template.held.dtype == object else []
    elif kind is Columns:
        own, parts = template.memories, [template.length]
    else:
        own = [template.lane] if kind is Symbol else [template.index] if kind in (Choice, Record) else []
    yield from (value.node for value in own if value.constant is None)
    for part in parts:
        yield from inputs_of(part)


def outline(value: Any) -> Hashable:
    """Two templates have the same outline if they cover the same values, with their numbers in the same order."""
    kind = type(value)
    if is_number(value):
        return kinds_of(value), None if (own := lane_of(value)).constant is None else own.constant.tobytes()
    if kind is Cells:
        if value.in_memory:
            return value.size
        numbers = value.numbers()
        return numbers.tobytes() if numbers is not None else tuple(outline(number_of(x)) for x in value.lanes())
    if kind is Record:
        return structure(value), value.index.constant
    details = (*value, value.in_order) if kind is Entries else value.room if kind is Columns else ()
    return Choice if kind is Choice else structure(value), details, tuple(map(outline, parts_of(value)))


def fits_columns(item: Any) -> bool:
    """Tell whether a list in memory can hold such items. Each must be a fixed, small set of numbers."""
    parts = list(objects_in(item))
    count = sum(part.size if type(part) is Cells else is_number(part) for part in parts)
    is_open = (
        type(x) is Columns or (type(x) is Items and type(x.length) is Symbol) or (type(x) is Cells and x.in_memory)
        for x in parts
    )
    return count <= _MOST_COLUMNS and not any(is_open)


@dataclass(frozen=True, eq=False)
class Columns(LongItems):
    """What a long or growing list holds, as a memory for each number of an item.

    Items past the room are lost. That does no harm until one is read, so a list that is only counted may grow freely.
    """

    room: int
    length: Any = 0
    template: Any = ABSENT
    """It covers every item. It is `ABSENT` until there has been one."""
    memories: tuple[Lane, ...] = ()
    formula: tuple[tuple[Lane, ...], Callable[[Lane], Any]] | None = None
    """Memories, and a quicker way to the items for as long as those are the list's."""

    @classmethod
    def of(cls, items: Items, room: int) -> Columns:
        values = items.values if type(items.length) is Symbol else items.values[: items.length]
        empty = cls(room, items.length).widened(*values)
        packing = Packing()
        packing.add(empty, items)
        return replace(empty, memories=tuple(packing.values[memory.node] for memory in empty.memories))

    @cached_property
    def _outline(self) -> Hashable:
        return outline(self.template)

    def item(self, index: Any) -> Any:
        charge(1 + len(self.memories))
        if self.formula and all(a.node is b.node for a, b in zip(self.formula[0], self.memories, strict=True)):
            return self.formula[1](lane(index, INT64))
        memories = iter(self.memories)
        return rebuilt(self.template, lambda _: load(next(memories), index))

    def widened(self, *items: Any) -> Columns:
        """Return the same list, with columns that can hold these items too."""
        if not (items := tuple(item for item in (self.template, *items) if item is not ABSENT)):
            return self
        if not fits_columns(item := covering(*items)):
            raise Untraceable("a long list holds other long lists or arrays")
        return self.laid_out(rebuilt(item, lambda x: unknown(x.type), constants_too=True), self.room)

    def laid_out(self, template: Any, room: int) -> Columns:
        """Return the same list with another template, which covers its own."""
        if room == self.room and outline(template) == self._outline:
            return self

        def column(number: int, node: Node) -> Lane:
            if self.template is ABSENT or numbers_of(template, self.template)[number] is None:
                return undefined_memory(node.dtype, room)
            return tabulate(room, node.dtype, lambda i: numbers_of(template, self.item(i))[number])

        return Columns(room, self.length, template, tuple(column(*each) for each in enumerate(inputs_of(template))))

    def with_item(self, index: Lane, item: Any, where: Any) -> Columns:
        """Return the list with an item replaced, in the lanes where `where` holds."""
        own, where = self.widened(item), where & (index < self.room)
        numbers = zip(own.memories, numbers_of(own.template, item), strict=True)
        return replace(own, memories=tuple(x if new is None else store(x, index, new, where) for x, new in numbers))

    def with_items(
        self, count: Any, items: Callable[[Lane], list[tuple[Lane, Any]]], where: Any = True, most: int | None = None
    ) -> Columns:
        """Put each of `items(i)` in its place, for each `i` below `count`, and below `most` or the room."""
        own = self.widened(*(item for _, item in items(unknown(INT64))))

        def turn(i: Lane, *memories: Lane) -> Sequence[Lane]:
            changed = replace(own, memories=memories)
            for index, item in items(i):
                changed = changed.with_item(index, item, True)
            return changed.memories

        return replace(own, memories=tuple(count_up(count, turn, own.memories, where, most or self.room)))

    def shifted(self, place: Lane, is_opening: bool, where: Lane) -> Columns:
        """Move the items from `place` on, to open a gap there or to close one. The length stays as it was."""
        length, count = lane_of(self.length, INT64), len(self.memories)

        def closing(i: Lane, *memories: Lane) -> list[Lane]:
            return [store(memory, i, load(memory, i + 1), i >= place) for memory in memories]

        def opening(i: Lane, *values: Lane) -> list[Lane]:
            memories, before = values[:count], values[count:]
            here = [load(memory, i) for memory in memories]
            return [store(memory, i, x, i > place) for memory, x in zip(memories, before, strict=True)] + here

        # Every lane begins at the front, so that all of them read and write the same places.
        if is_opening:
            values = [*self.memories, *(lane(0, memory.type.base) for memory in self.memories)]
            moved = count_up(length + 1, opening, values, where & (place < length), self.room)[:count]
        else:
            moved = count_up(length - 1, closing, self.memories, where & (place < length - 1), self.room)
        return replace(self, memories=tuple(moved))

    def merged(self, alike: Sequence[Any], index: Lane) -> Columns:
        # More room must not seem to bring back the items that a list may have lost.
        long = [own for own in alike if type(own) is Columns]
        rooms = [own.room for own in long if type(own.length) is Symbol or own.length > own.room]
        sizes = (own.room if type(own) is Columns else len(own.values) for own in alike)
        room = min(rooms) if rooms else max(sizes)
        each = [own if type(own) is Columns else Columns.of(own, room) for own in alike]
        template = Columns(room).widened(*(own.template for own in each)).template
        columns = zip(*(own.laid_out(template, room).memories for own in each), strict=True)
        memories = tuple(choose(column, index, column[0].type) for column in columns)
        return Columns(room, pick([own.length for own in alike], index), template, memories)


def spelled_out(items: Any) -> Any:
    """Return what a list holds with a value for each item, if it is in memory and could be a long list's item."""
    if type(items) is Columns and type(items.length) is int and items.length <= min(items.room, _MOST_COLUMNS):
        return Items(tuple(map(items.item, range(items.length))), items.length)
    return items


def numbers_of(template: Any, value: Any) -> list[Lane | None]:
    """Return the value of each of the template's inputs, or None for one that the value does not use."""
    packing = Packing()
    packing.add(template, value)
    return list(map(packing.values.get, inputs_of(template)))


def _in_float64(value: Any) -> Any:
    if type(value) is Choice:
        return pick([_in_float64(option) for option in value.options], value.index)
    return number_of(lane_of(value, FLOAT64)) if structure(value) == FLOAT32 else value


class Packing:
    """The value of each of the templates' inputs, for values that they cover."""

    def __init__(self, rounding: float = 0.0) -> None:
        """A float may differ from a template's constant by `rounding`, or by that share of its size."""
        self._rounding = rounding
        self.values: dict[Node, Lane] = {}
        self.overflows: list[tuple[Lane, list[Node]]] = []
        """Where a list is longer than its template, with the inputs that are then incomplete."""
        self.unused: dict[Node, np.ndarray] = {}
        """For each memory of a list whose items were given one by one, the elements that they leave undefined."""

    def add(self, template: Any, value: Any) -> None:
        kind = type(template)
        if any(map(has_either_precision, template.options if kind is Choice else [template])):
            value = _in_float64(value)
        if kind is Choice:
            self._add_choice(template, value)
        elif kind is Marker and template is not ABSENT:
            return
        elif structure(template) != structure(value):
            raise Misfit
        elif is_number(template):
            self._add_number(lane_of(template), lane_of(value))
        elif kind is Cells:
            self._add_cells(template, value)
        elif kind is Columns:
            self._add_columns(template, value)
        elif kind is Record:
            self._add_number(template.index, value.index)
        elif kind is Entries:
            if not value.keys() <= template.keys():
                raise Misfit
            for key, own in template.items():
                self.add(own, value.get(key, ABSENT))
        else:
            if kind is Items and len(value.values) > len(template.values):
                beyond = lane_of(value.length, INT64) > len(template.values)
                self.overflows.append((beyond, [node for item in template.values for node in inputs_of(item)]))
            for own, part in zip(parts_of(template), parts_of(value), strict=False):
                self.add(own, part)

    def _add_cells(self, template: Cells, cells: Cells) -> None:
        if isinstance(template.held, Lane):
            self.values[template.held.node] = cells.memory()
        elif (known := template.numbers()) is None or not np.array_equal(known, cells.numbers()):  # type: ignore[arg-type]
            for own, number in zip(template.lanes(), cells.lanes(), strict=True):
                self._add_number(own, number)

    def _add_columns(self, template: Columns, items: Columns | Items) -> None:
        self.add(template.length, items.length)
        if isinstance(items, Columns):
            memories = items.laid_out(template.template, template.room).memories
            self.values |= {own.node: memory for own, memory in zip(template.memories, memories, strict=True)}
            return
        values = items.values[: template.room if type(items.length) is Symbol else min(items.length, template.room)]
        rows = list(map(partial(self._numbers_of, template.template), values))
        for number, own in enumerate(template.memories):
            self.values[own.node], self.unused[own.node] = _column([row[number] for row in rows], own.type)

    def _numbers_of(self, template: Any, item: Any) -> Sequence[Any]:
        """Return an item's numbers, as lane values or as they are."""
        if type(template) is Symbol and type(item) in template.kinds:
            return [item]
        packing = type(self)(self._rounding)
        packing.add(template, item)
        return list(map(packing.values.get, inputs_of(template)))

    def _add_number(self, own: Lane, number: Lane) -> None:
        if own.constant is None:
            self.values[own.node] = number.astype(own.type)
        elif number.astype(own.type).node is not own.node and not own.constant == number.constant:  # noqa: SIM201
            is_rounded = self._rounding and own.type.kind == "f" and number.constant is not None
            if not (is_rounded and np.isclose(number.constant, own.constant, self._rounding, self._rounding)):
                raise Misfit

    def _add_choice(self, template: Choice, value: Any) -> None:
        places = {structure(option): place for place, option in enumerate(template.options)}
        places |= {kinds_of(option): place for place, option in enumerate(template.options) if is_number(option)}
        unread = next(
            (place for place, x in enumerate(template.options) if type(x) is Marker and x is not ABSENT), None
        )
        chosen = []
        for option in value.options if type(value) is Choice else [value]:
            alike = places.get(structure(option), unread)
            if (place := places.get(kinds_of(option), alike) if is_number(option) else alike) is None:
                raise Misfit
            self.add(template.options[place], option)
            chosen.append(place)
        index = value.index if type(value) is Choice else lane_of(0, INT32)
        is_in_order = chosen == list(range(len(chosen)))
        self.values[template.index.node] = lane(index, INT32) if is_in_order else choose(chosen, index, INT32)


def _column(numbers: list[Any], dtype: np.dtype) -> tuple[Lane, np.ndarray]:
    """Return a memory that begins with these numbers, and which of its elements are undefined, as None's are."""
    unused = np.ones(dtype.shape, bool)
    unused[: len(numbers)] = [number is None for number in numbers]
    used = {place: number for place, number in enumerate(numbers) if number is not None}
    known = [number.constant if type(number) is Lane else number for number in used.values()]
    if used and all(number is not None for number in known):
        entries = np.zeros(dtype.shape, dtype.base)
        entries[~unused] = known
        return constant_memory(entries), unused
    memory = undefined_memory(dtype.base, *dtype.shape)
    for place, number in used.items():
        memory = store(memory, place, number)
    return memory, unused
