"""Reading a real value's numbers by its template, with no graph. An audit does this after every real step.

It gives what `Copier` and `Packing` would, ten times sooner. It knows only the usual cases, and declines all others and
every value that does not fit, so that those two still decide what is a `Misfit`.
"""

from collections.abc import Collection, Hashable
from enum import Enum
from operator import is_
from typing import Any

import numpy as np

from toddle.lanes.graph import Node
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
"""The value of each input. That of a memory is a list, with None where an element is undefined."""


class QuickReader:
    def __init__(self, lasting: Collection[int]) -> None:
        """`lasting` has the `id` of each object that the templates hold by its identity."""
        self._lasting = lasting
        self._options: dict[tuple[Choice, Hashable], int | None] = {}
        self._last: dict[Columns, tuple[tuple[Any, ...], Numbers]] = {}
        """What each long list held when it was last read, and its numbers."""

    def read(self, template: Any, value: Any, numbers: Numbers) -> bool:
        """Add the value's numbers, and return True. After False, those that were added mean nothing."""
        kind = type(template)
        if kind is Symbol:
            if fits := type(value) in template.kinds and template.lane.constant is None and abs(value) < 2**31:
                numbers[template.lane.node] = template.lane.type.type(value)
            return fits
        if kind in NUMBER_KINDS:
            return type(value) is kind and value == template
        if kind is Choice:
            if (place := self._option(template, value)) is None:
                return False
            numbers[template.index.node] = np.int32(place)
            return self.read(template.options[place], value, numbers)
        if kind is Copy:
            if id(value) in self._lasting or form_of(value) != template.form:
                return False
            return self.read(template.contents, _contents(value), numbers)
        if kind is Items or kind is Columns:
            if type(value) is not Items or not self.read(template.length, value.length, numbers):
                return False
            return (
                self._columns(template, value, numbers)
                if kind is Columns
                else self._each(template.values, value.values, numbers)
            )
        if kind is Entries:
            if type(value) is not Entries or not value.keys() <= template.keys():
                return False
            return self._each(template.values(), [value.get(key, ABSENT) for key in template], numbers)
        if kind is Cells:
            return type(value) is Cells and value.size == template.size and _cells(template, value.held, numbers)
        if is_tuple(template):
            return type(value) is kind and len(value) == len(template) and self._each(template, value, numbers)
        return (
            value is template
            or (kind is Marker and template is not ABSENT)
            or (kind is type(value) is str and value == template)
        )

    def _each(self, templates: Collection[Any], values: Collection[Any], numbers: Numbers) -> bool:
        return all(self.read(own, value, numbers) for own, value in zip(templates, values, strict=False))

    def _columns(self, template: Columns, items: Items, numbers: Numbers) -> bool:
        values, (last, columns) = items.values[: template.room], self._last.pop(template, ((), {}))
        # A history only grows, so the items that it began with need not be read again.
        first = len(last) if len(values) >= len(last) and all(map(is_, last, values, strict=False)) else 0
        rows: list[Numbers] = [{} for _ in values[first:]]
        if not all(self.read(template.template, item, row) for item, row in zip(values[first:], rows, strict=True)):
            return False
        spare, new = [None] * (template.room - len(values)), Numbers()
        for memory, node in zip(template.memories, inputs_of(template.template), strict=True):
            new[memory.node] = (columns[memory.node][:first] if first else []) + [row.get(node) for row in rows] + spare
        if all(map(_is_immutable, values[first:])):
            self._last[template] = values, new
        numbers |= new
        return True

    def _option(self, choice: Choice, value: Any) -> int | None:
        """Return the place of the option that a value takes. A number prefers the option of its very type."""
        kind = type(value)
        key: Any = kind if kind in NUMBER_KINDS else (Copy, form) if (form := form_of(value)) else structure(value)
        if (choice, key) not in self._options:
            places = {structure(option): place for place, option in enumerate(choice.options)}
            places |= {kinds_of(option): place for place, option in enumerate(choice.options) if is_number(option)}
            place = (
                places.get(kinds_of(value), places.get(structure(value))) if kind in NUMBER_KINDS else places.get(key)
            )
            self._options[choice, key] = None if any(map(has_either_precision, choice.options)) else place
        return self._options[choice, key]


def _is_immutable(value: Any) -> bool:
    if is_tuple(value):
        return all(map(_is_immutable, value))
    return type(value) in NUMBER_KINDS or value is None or isinstance(value, str | Enum)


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
