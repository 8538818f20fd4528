"""The mutable objects that long lists hold, such as bullets or the cells of a grid.

All the objects of one form lie in one table, and a list holds their places in it as `Record`s. An object moves there
when it first enters a list in memory. From then on every read and write of it goes to the table, so all that hold it
see the same object.
"""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from toddle.lanes.memory import count_up, load, store, undefined_memory
from toddle.lanes.operations import BOOL, INT32, INT64
from toddle.lanes.values import Lane, lane
from toddle.tracing.errors import Untraceable
from toddle.tracing.paths.cells import Cells
from toddle.tracing.paths.heap import CONTENTS, MAPPINGS, SEQUENCES, SETS, Heap, Location, empty_like, form_of
from toddle.tracing.paths.merging import pick
from toddle.tracing.paths.templates import Columns, fits_columns, mapped, objects_in, parts_of, spelled_out, unknown
from toddle.tracing.paths.trace import LIST_LENGTH, LONG_LIST_LENGTH, Path, Trace
from toddle.tracing.paths.values import (
    ABSENT,
    LOST,
    Choice,
    Copy,
    Entries,
    Items,
    Marker,
    Record,
    Symbol,
    is_tuple,
    lane_of,
    number_of,
)

Form = tuple[Any, ...]
"""A record's form is what `form_of` gives, followed by the length of a list or else by None."""

_RECORD = "\0record"
"""Under this name the heap has an object's `Record`, on the paths where it has one."""
_LISTS_IN_A_TABLE, _LISTS_OF_ROWS = 16, 4
"""A table has room for the objects of so many full lists."""
_LONGEST_RECORD = 8
"""A longer list is a row. Its items lie side by side in its table, where the state may choose among them."""


def is_temporary(value: Any) -> bool:
    """Tell whether the value is of a kind that the interpreter makes without noting it, as a view of an array is."""
    is_view = type(value) is np.ndarray and isinstance(value.base, np.ndarray)
    return (
        is_view or type(value) in (MethodType, slice) or type(value).__module__.startswith(("toddle.tracing", "pandas"))
    )


def outlasts(heap: Heap, value: Any) -> bool:
    """Tell whether the object was there before the interpreter began. A view that it took was not."""
    return heap.was_read(value) if is_temporary(value) else id(value) not in heap.made


def record_form(form: Form, contents: Any) -> Form:
    return *form, contents.length if form == (list,) and type(contents) is Items and type(
        contents.length
    ) is int else None


def row_width(form: Form) -> int:
    """Return the length of a list that is a row, and otherwise 0."""
    length = form[-1][0] if type(form[-1]) is tuple else form[-1]
    return length if length and length > _LONGEST_RECORD else 0


def _cells_of(record: Record, contents: Any) -> list[tuple[Lane, Any]]:
    """List the places in its table that an object takes, each with what goes there."""
    if not (width := row_width(record.form)):
        return [(record.index, contents)]
    if type(contents) is not Items or contents.length != width:
        raise Untraceable("a long list holds other lists whose lengths vary")
    return [(record.index * width + place, item) for place, item in enumerate(contents.values[:width])]


def _has_contents(kind: type) -> bool:
    return kind in (*SEQUENCES, *MAPPINGS, np.ndarray)


@dataclass
class Lessons:
    """What one run of the interpreter leaves for the next, which spares it work."""

    templates: dict[Form, Any] = field(default_factory=dict)
    """What the objects in each table look like."""
    unrolled: set[Any] = field(default_factory=set)
    """The loops that could not stay loops."""
    long: dict[Any, float] = field(default_factory=dict)
    """The loops that were found too long to unroll, each with the work that this would take."""


class Holder(NamedTuple):
    """A record or a list of records that the state holds."""

    value: Record | Columns
    location: Location
    where: Lane


class Records(Trace):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.tables: dict[Form, list[Any]] = {}
        self.lessons = Lessons()
        self.shared_forms: set[Form] = set()
        """The forms whose objects are changed, or compared by identity, so that it matters which are one object."""
        self.compared: set[int] = set()
        """The objects that were compared by identity."""
        self._recorded: set[int] = set()
        self._moved: dict[Location, None] = {}

    @property
    @abstractmethod
    def resets(self) -> bool: ...

    def record_of(self, value: Any) -> Any:
        """Return the object's `Record`, or `ABSENT`, or a choice among those."""
        return super().read(value, _RECORD) if id(value) in self._recorded else ABSENT

    def one(self, value: Any) -> Any:
        if type(value := super().one(value)) is not Record:
            return value
        made = self.new(empty_like(value.form[:-1]))
        self._first[id(made), _RECORD] = value
        self._recorded.add(id(made))
        return made

    def read(self, owner: Any, name: str = CONTENTS) -> Any:
        if id(owner) not in self._recorded:
            return super().read(owner, name)

        def from_table(record: Any) -> Any:
            if record is ABSENT:
                return super(Records, self).read(owner, name)
            return self.contents_of(record) if name == CONTENTS else self.contents_of(record).get(name, ABSENT)

        return _for_each_option(self.record_of(owner), from_table)

    def write(self, owner: Any, name: str, value: Any) -> None:
        for record, where in options_of(self.record_of(owner), self.guard):
            if record is ABSENT:
                super().write(owner, name, value)
            else:
                new = self.as_item(value)
                self._put(record, new if name == CONTENTS else Entries(self.contents_of(record) | {name: new}), where)
                self.shared_forms.add(record.form)

    def attributes(self, instance: Any) -> Entries:
        def from_table(record: Any) -> Any:
            if record is not ABSENT:
                return self.contents_of(record)
            return Entries({k: x for k, x in super(Records, self).attributes(instance).items() if k != _RECORD})

        return _for_each_option(self.record_of(instance), from_table)

    def is_untouched(self, container: Any) -> bool:
        return id(container) not in self._recorded and super().is_untouched(container)

    def versions_of(self, owner: np.ndarray) -> list[Any]:
        tables: list[Any] = [
            own for form, own in self.tables.items() if form[0] is np.ndarray and id(owner) in self._recorded
        ]
        return [version for own in (owner, *tables) for version in super().versions_of(own)]

    def is_recorded(self, value: Any) -> bool:
        return id(value) in self._recorded

    def are_one_record(self, a: Any, b: Any) -> Lane | None:
        if any(one is LOST and other is not None for one, other in ((a, b), (b, a))):
            raise Untraceable(f"it uses {LOST.value}")
        if type(a) is not type(b):
            return None
        self.compared |= {id(a), id(b)}
        same = lane(False, BOOL)
        for one, here in options_of(self.record_of(a), lane(True, BOOL)):
            for other, there in options_of(self.record_of(b), here):
                if one is not ABSENT and other is not ABSENT and one.form == other.form:
                    same |= there & (one.index == other.index)
                    self.shared_forms.add(one.form)
        return same

    def contents_of(self, record: Record) -> Any:
        rows = self.read(self._table(record.form))
        if width := row_width(record.form):
            return Items(tuple(rows.item(record.index * width + place) for place in range(width)), width)
        return rows.item(record.index)

    def row_of(self, value: Any) -> Record | None:
        is_row = type(record := self.record_of(value)) is Record and row_width(record.form)
        return record if is_row else None

    def item_of_row(self, row: Record, place: Lane) -> Any:
        return self.read(self._table(row.form)).item(row.index * row_width(row.form) + place.astype(INT32))

    def replace_in_row(self, row: Record, place: Lane, value: Any) -> None:
        item, index = self.as_item(value), row.index * row_width(row.form) + place.astype(INT32)
        self._renew(row.form, self.read(self._table(row.form)).with_item(index, item, self.guard))
        self.shared_forms.add(row.form)

    def in_memory(self, target: Any) -> Columns:
        if isinstance(items := self.read(target), Items):
            values = items.values if type(items.length) is Symbol else items.values[: items.length]
            self.report(LIST_LENGTH, lane_of(items.length, INT64) > len(values))
            room = self.rooms.of(len(values), getattr(target, "maxlen", None))
            with self._unchanged(target):
                self.write(target, CONTENTS, items := Columns.of(self.as_item(Items(values, items.length)), room))
            self._moved[id(target), CONTENTS] = None
        return items

    def meet(self, ends: list[tuple[Lane, Path, Any]]) -> Any:
        """A list that one path has moved to memory moves there on all, so that its objects become records."""
        for location in list(self._moved):
            if any(type(path.store.get(location)) is Columns for _, path, _ in ends):
                facts = self.facts
                for _, (self.guard, self.store, self.facts), _ in ends:
                    self.in_memory(self.owners[location[0]])
                self.facts = facts
        return super().meet(ends)

    def as_item(self, value: Any) -> Any:
        if type(value) is Choice:
            return _for_each_option(value, self.as_item)
        if type(value) in (Items, Entries) or is_tuple(value):
            return mapped(value, self.as_item)
        if (
            type(value) in (Symbol, Record, Marker, Cells, Columns)
            or hasattr(value, "stands_for")
            or outlasts(self, value)
        ):
            return value
        return _for_each_option(self.record_of(value), lambda own: self._move(value) if own is ABSENT else own)

    def _move(self, value: Any) -> Any:
        """Move an object to its table. One that does not fit there is `LOST`, which matters only if it is used."""
        if not (form := form_of(value)) or type(value) in SETS or is_temporary(value) or id(value) in self.read_only:
            return LOST
        contents = spelled_out(self.read(value)) if _has_contents(type(value)) else self.attributes(value)
        if not fits_columns(contents) or (type(value) is np.ndarray and not value.flags.c_contiguous):
            return LOST
        record = self._reserve(record_form(form, contents), 1)
        before = self.record_of(value)
        with self._unchanged(value):
            super().write(value, _RECORD, _for_each_option(before, lambda own: record if own is ABSENT else own))
        self._recorded.add(id(value))
        self._put(record, self.as_item(contents), self.guard)
        # On this path its own attributes are not read again, so later branches need not carry them.
        if not self.is_older_than_the_turn(value):
            for name in [CONTENTS] if _has_contents(type(value)) else contents:
                self.store.pop((id(value), name), None)
        return record

    def _table(self, form: Form) -> list[Any]:
        if form not in self.tables:
            empty = Columns(self._room(form) * (row_width(form) or 1))
            self.tables[form] = self.new([], empty.widened(self.lessons.templates.get(form, ABSENT)))
        return self.tables[form]

    def _room(self, form: Form) -> int:
        return self.rooms.in_memory * (_LISTS_OF_ROWS if row_width(form) else _LISTS_IN_A_TABLE)

    def _reserve(self, form: Form, size: int) -> Record:
        """Return the first of so many new places in a table."""
        rows = self.read(self._table(form))
        first = lane_of(rows.length, INT64)
        self.report(LONG_LIST_LENGTH, first + size > self._room(form))
        self.write(self._table(form), CONTENTS, replace(rows, length=number_of(first + size, int)))
        return Record(form, first.astype(INT32))

    def _put(self, record: Record, contents: Any, where: Lane) -> None:
        rows = self.read(self._table(record.form))
        for index, item in _cells_of(record, contents):
            rows = rows.with_item(index, item, where)
        self._renew(record.form, rows)

    def _renew(self, form: Form, rows: Columns) -> None:
        self.lessons.templates[form] = rows.template
        self.write(self._table(form), CONTENTS, rows)

    def restored(self, items: Columns) -> Columns:
        """Return a list of the state, which holds its objects by value, with those objects moved to their tables."""
        forms = [record_form(part.form, part.contents) for part in objects_in(items.template) if type(part) is Copy]
        size = min(items.length, items.room) if type(items.length) is int else items.room
        # In a reset they have tables of their own, or its new objects would seem to depend on the episode before.
        firsts = [self._reserve((*form[:-1], (form[-1], "old")) if self.resets else form, size) for form in forms]

        def taken_apart(number: int, i: Lane) -> Any:
            """Return the contents of item `i`'s object of that number, or for -1 the item itself."""
            numbers, found = count(), {}

            def with_records(value: Any) -> Any:
                if type(value) is not Copy:
                    return mapped(value, with_records)
                own = next(numbers)
                found[own] = with_records(value.contents)
                return Record(firsts[own].form, firsts[own].index + i.astype(INT32))

            found[-1] = with_records(items.item(i))
            return found[number]

        def cells(number: int, i: Lane) -> list[tuple[Lane, Any]]:
            return _cells_of(
                Record(firsts[number].form, firsts[number].index + i.astype(INT32)), taken_apart(number, i)
            )

        if not forms:
            return items
        length = lane_of(items.length, INT64)
        for number, first in enumerate(firsts):
            rows = self.read(self._table(first.form))
            self._renew(first.form, rows.with_items(length, partial(cells, number), most=items.room))
        own = Columns(items.room, items.length).with_items(length, lambda i: [(i, taken_apart(-1, i))])
        return replace(own, formula=(own.memories, partial(taken_apart, -1)))

    def held_twice(self, form: Form, holders: list[Holder]) -> Lane:
        """Return where two places of the state hold the same object of this form."""
        tickets = count(0, _LISTS_IN_A_TABLE * self.rooms.in_memory)

        def held(holder: Holder, i: Lane) -> list[tuple[Record, Lane]]:
            value = holder.value.item(i) if type(holder.value) is Columns else holder.value
            return [(record, here) for record, here in self._records_in(value, holder.where) if record.form == form]

        # Each place writes its own ticket beside its object. A place that then finds another's is not the only one.
        def marking(holder: Holder, own: list[int], i: Lane, marks: Lane) -> list[Lane]:
            for (record, here), ticket in zip(held(holder, i), own, strict=True):
                marks = store(marks, record.index, i + ticket, here)
            return [marks]

        def checking(holder: Holder, own: list[int], i: Lane, found: Lane) -> list[Lane]:
            for (record, here), ticket in zip(held(holder, i), own, strict=True):
                found |= here & (load(marks, record.index) != i + ticket)
            return [found]

        def for_all(work: Any, value: Lane) -> Lane:
            for holder, own in zip(holders, owned, strict=True):
                if own and type(items := holder.value) is Columns:
                    (value,) = count_up(
                        lane_of(items.length, INT64), partial(work, holder, own), [value], most=items.room
                    )
                elif own:
                    (value,) = work(holder, own, lane(0, INT64), value)
            return value

        owned = [[next(tickets) for _ in held(holder, unknown(INT64))] for holder in holders]
        marks = for_all(marking, undefined_memory(INT64, self._room(form)))
        return for_all(checking, lane(False, BOOL))

    @contextmanager
    def _unchanged(self, owner: Any) -> Iterator[None]:
        """The writes inside only move what the object holds, so they do not count as changes."""
        was_written = id(owner) in self.written
        yield
        if not was_written:
            self.written.discard(id(owner))

    def _records_in(self, value: Any, where: Lane) -> Iterator[tuple[Record, Lane]]:
        for option, here in options_of(value, where):
            if type(option) is Record:
                yield option, here
            for part in [self.contents_of(option)] if type(option) is Record else parts_of(option):
                yield from self._records_in(part, here)


def options_of(value: Any, where: Lane) -> list[tuple[Any, Lane]]:
    """List what the value may be, each with the part of `where` in which it is that."""
    if type(value) is not Choice:
        return [(value, where)]
    return [(option, where & (value.index == number)) for number, option in enumerate(value.options)]


def _for_each_option(value: Any, function: Any) -> Any:
    return pick(list(map(function, value.options)), value.index) if type(value) is Choice else function(value)
