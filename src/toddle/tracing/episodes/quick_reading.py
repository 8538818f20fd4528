"""Reading a real value's numbers by its template, with no graph. An audit does this after every real step.

It gives what `Copier` and `Packing` would, far sooner. It knows only the usual cases, and declines all others and
every value that does not fit, so that those two still decide what is a `Misfit`.
"""

from collections.abc import Callable, Collection, Hashable, Iterable
from enum import Enum
from itertools import compress, count, repeat
from operator import call, is_, is_not
from typing import Any

import numpy as np

from toddle.lanes.graph import Node
from toddle.lanes.operations import BOOL, FLOAT64, INT64
from toddle.tracing.paths.cells import Cells
from toddle.tracing.paths.heap import CONTENTS, MAPPINGS, SEQUENCES, form_of, real_value
from toddle.tracing.paths.merging import has_either_precision, structure
from toddle.tracing.paths.templates import Columns, inputs_of
from toddle.tracing.paths.values import (
    ABSENT,
    NUMBER_KINDS,
    Choice,
    Copy,
    Entries,
    Items,
    Marker,
    Symbol,
    is_number,
    is_tuple,
    kinds_of,
)

Numbers = dict[Node, Any]
"""The value of each input. That of a memory is a list, with None where an element is undefined.

The next reading may change such a list.
"""
Reader = Callable[[Any, Numbers], bool]
"""It adds a value's numbers, and tells whether it could."""
_PYTHON_TYPES: dict[np.dtype, type] = {BOOL: bool, INT64: int, FLOAT64: float}
"""Python's own numbers are quicker to make, and to put in a table."""


class QuickReader:
    """Looks at each template once, and makes a function that reads its values."""

    def __init__(self, lasting: Collection[int]) -> None:
        """`lasting` has the `id` of each object that the templates hold by its identity."""
        self._lasting = lasting
        self._readers: dict[int, Reader] = {}

    def read(self, template: Any, value: Any, numbers: Numbers) -> bool:
        """Add the value's numbers, and return True. After False, those that were added mean nothing."""
        if id(template) not in self._readers:
            self._readers[id(template)] = self._reader(template)
        return self._readers[id(template)](value, numbers)

    def _reader(self, template: Any) -> Reader:
        kind = type(template)
        if kind is Symbol:
            return _symbol(template)
        if kind in NUMBER_KINDS or kind is str:
            return lambda value, _: type(value) is kind and value == template
        if kind is Choice:
            return _choice(template, list(map(self._reader, template.options)))
        if kind is Copy:
            lasting, form, contents = self._lasting, template.form, self._reader(template.contents)
            return lambda x, numbers: id(x) not in lasting and form_of(x) == form and contents(_contents(x), numbers)
        if kind is Items or kind is Columns:
            length = self._reader(template.length)
            items = self._each(template.values) if kind is Items else _LongList(template, self._reader).read
            return lambda x, numbers: type(x) is Items and length(x.length, numbers) and items(x.values, numbers)
        if kind is Entries:
            keys, values = template.keys(), self._each(template.values())
            return lambda x, numbers: (
                type(x) is Entries and x.keys() <= keys and values([x.get(key, ABSENT) for key in keys], numbers)
            )
        if kind is Cells:
            return lambda x, numbers: type(x) is Cells and x.size == template.size and _cells(template, x.held, numbers)
        if is_tuple(template):
            parts = self._each(template)
            return lambda x, numbers: type(x) is kind and len(x) == len(template) and parts(x, numbers)
        return lambda value, _: value is template or (kind is Marker and template is not ABSENT)

    def _each(self, templates: Iterable[Any]) -> Reader:
        readers = list(map(self._reader, templates))
        return lambda values, numbers: all(map(call, readers, values, repeat(numbers), strict=False))


def _symbol(template: Symbol) -> Reader:
    kinds, node = template.kinds if template.lane.constant is None else (), template.lane.node
    convert = _PYTHON_TYPES.get(node.dtype, node.dtype.type)

    def read(value: Any, numbers: Numbers) -> bool:
        if fits := type(value) in kinds and abs(value) < 2**31:
            numbers[node] = convert(value)
        return fits

    return read


def _choice(template: Choice, options: list[Reader]) -> Reader:
    """A number prefers the option of its very type."""
    places = {structure(option): place for place, option in enumerate(template.options)}
    places |= {kinds_of(option): place for place, option in enumerate(template.options) if is_number(option)}
    known: dict[Hashable, int | None] = {}

    def read(value: Any, numbers: Numbers) -> bool:
        kind = type(value)
        key: Any = kind if kind in NUMBER_KINDS else (Copy, form) if (form := form_of(value)) else structure(value)
        if key not in known:
            is_numeric = kind in NUMBER_KINDS
            known[key] = places.get(kinds_of(value), places.get(structure(value))) if is_numeric else places.get(key)
        if (place := known[key]) is None:
            return False
        numbers[template.index.node] = place
        return options[place](value, numbers)

    return (lambda *_: False) if any(map(has_either_precision, template.options)) else read


class _LongList:
    """A step changes few items of a long list, so only those are read again."""

    def __init__(self, template: Columns, reader_of: Callable[[Any], Reader]) -> None:
        self._room, self._read_item = template.room, reader_of(template.template)
        self._columns: Numbers = {memory.node: [None] * template.room for memory in template.memories}
        self._nodes = list(zip(self._columns.values(), inputs_of(template.template), strict=True))
        self._items: tuple[Any, ...] = ()
        self._parts: dict[int, tuple[Any, ...] | None] = {}
        """What the mutable item in each place held when it was read. None means that it must be read each time."""

    def read(self, items: tuple[Any, ...], numbers: Numbers) -> bool:
        last, items = self._items, items[: self._room]
        self._items = items
        for place in range(len(items), len(last)):
            self._write(place, None, {})
        changed = {*compress(count(), map(is_not, last, items, strict=False)), *range(len(last), len(items))}
        changed |= {at for at, parts in self._parts.items() if at not in changed and not _holds(items[at], parts)}
        self._parts |= dict.fromkeys(changed)  # If one does not fit, the next reading begins with all of these.
        for place in changed:
            if not self._read_item(items[place], row := Numbers()):
                return False
            self._write(place, items[place], row)
        numbers |= self._columns
        return True

    def _write(self, place: int, item: Any, row: Numbers) -> None:
        for column, node in self._nodes:
            column[place] = row.get(node)
        if _is_immutable(item):
            self._parts.pop(place, None)
        else:
            self._parts[place] = _parts(item) if _is_flat(item) else None


def _is_immutable(value: Any) -> bool:
    if type(value) in NUMBER_KINDS or value is None:
        return True
    return all(map(_is_immutable, value)) if is_tuple(value) else isinstance(value, str | Enum)


def _is_flat(value: Any) -> bool:
    """Tell whether a list or an object holds only immutable values, so that it cannot change while its parts stay."""
    if type(value) is list:
        return all(map(_is_immutable, value))
    if isinstance(value, (*SEQUENCES, *MAPPINGS)) or is_tuple(value) or not hasattr(value, "__dict__"):
        return False
    has_property = any(isinstance(getattr(type(value), name, None), property) for name in vars(value))
    return not has_property and all(map(_is_immutable, vars(value).values()))


def _parts(value: Any) -> tuple[Any, ...]:
    return tuple(value) if type(value) is list else (type(value), *value.__dict__, *value.__dict__.values())


def _holds(value: Any, parts: tuple[Any, ...] | None) -> bool:
    return parts is not None and len(now := _parts(value)) == len(parts) and all(map(is_, now, parts, strict=True))


def _contents(value: Any) -> Any:
    """Return what an object holds, or None if that takes more care."""
    kind = type(value)
    if kind in SEQUENCES + MAPPINGS or (kind is np.ndarray and value.flags.c_contiguous):
        return real_value(value, CONTENTS)
    if kind is np.ndarray or hasattr(kind, "__slots__") or not hasattr(value, "__dict__"):
        return None
    return Entries({name: real_value(value, name) for name in vars(value)})


def _cells(template: Cells, real: Any, numbers: Numbers) -> bool:
    if real.dtype != template.dtype:
        return False
    if not isinstance(held := template.held, np.ndarray):
        numbers[held.node] = real.tolist()
        return True
    if held.dtype != object:
        return np.array_equal(held, real)
    for own, number in zip(held, real, strict=True):
        if own.constant is None:
            numbers[own.node] = number
        elif own.constant != number:
            return False
    return True
