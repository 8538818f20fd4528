"""Which numbers pass from step to step of an episode, or from turn to turn of a loop.

Each location that is written has a template, which is widened until it covers all that can be left there.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from toddle.lanes.graph import Node
from toddle.lanes.memory import memory_type
from toddle.lanes.operations import INT32
from toddle.tracing.objects.indexing import split_constant
from toddle.tracing.objects.simulations import is_mujocos
from toddle.tracing.paths.budget import charge
from toddle.tracing.paths.cells import FEW, MANY, Cells, is_compact
from toddle.tracing.paths.heap import SETS, Location, form_of
from toddle.tracing.paths.merging import structure
from toddle.tracing.paths.templates import (
    Columns,
    covering,
    fits_columns,
    inputs_of,
    objects_in,
    outline,
    rebuilt,
    unknown,
)
from toddle.tracing.paths.trace import Rooms
from toddle.tracing.paths.values import Choice, Copy, Entries, Items, Record, Symbol, is_tuple, same_tuple

_MOST_DEQUE_ITEMS = 256
_MOST_BOUNDED_ITEMS = 8
"""A list that takes only a few short lengths, and does not grow from one to the next, needs no memory."""
_PHYSICS_ROUNDING = 1e-5


class StateShape:
    def __init__(self, rooms: Rooms) -> None:
        self.templates: dict[Location, Any] = {}
        self.owners: dict[int, Any] = {}
        self._rooms = rooms
        self._longest: dict[tuple[Location, int], int] = {}
        """The longest list of a fixed length that each location has held, at each depth."""

    @property
    def rounding(self) -> float:
        """How far a constant of the state may be from the real one. Compiled physics computes even those in float32."""
        return _PHYSICS_ROUNDING if self._has_physics else 0.0

    @property
    def _has_physics(self) -> bool:
        return any(map(is_mujocos, self.owners.values()))

    def widen(self, location: Location, owner: Any, value: Any, boldly: bool = False) -> bool:
        """Make the template cover the value, and return whether that changed it.

        `boldly` takes all the numbers of a sequence to vary if some do, as where they shift along it step by step.
        """
        self.owners[location[0]], old = owner, self.templates.get(location, value)
        value = self._renewed(value, location, 0, boldly=False)
        new = self._renewed(covering(old, value) if location in self.templates else value, location, 0, boldly=False)
        if location in self.templates and outline(new) == outline(old):
            return False
        self.templates[location] = self._renewed(new, location, 0, boldly) if boldly else new
        return True

    def sets(self) -> Iterator[Items | Columns]:
        """Return the templates of the members of each set in the state."""
        for (owner, _), template in self.templates.items():
            if type(self.owners[owner]) in SETS and type(template) in (Items, Columns):
                yield template
            for part in objects_in(template):
                if type(part) is Copy and part.form[0] in SETS and type(part.contents) in (Items, Columns):
                    yield part.contents

    def _renewed(self, value: Any, location: Location, depth: int, boldly: bool, form: Any = None) -> Any:
        """Copy the value with a new input for each number that varies. `form` is that of the `Copy` that holds it."""

        def part(inner: Any) -> Any:
            return self._renewed(inner, location, depth + 1, boldly)

        charge(0.5)
        kind = type(value)
        if kind in (Symbol, Record, Columns):
            return rebuilt(value, lambda x: unknown(x.type))
        if kind is Cells:
            return self._renewed_cells(value, boldly)
        if kind is Choice:
            return Choice([self._renewed(option, location, depth, boldly) for option in value.options], unknown(INT32))
        if kind is Copy:
            return Copy(value.form, self._renewed(value.contents, location, depth, boldly, value.form))
        if kind is Entries:
            return value.mapped(part)
        if kind is not Items:
            return same_tuple(value, map(part, value)) if is_tuple(value) else value
        values, longest = value.values, self._longest.get((location, depth), 0)
        holder, *details = form or (None if depth else form_of(self.owners[location[0]])) or (None,)
        if type(value.length) is not Symbol:
            self._longest[location, depth] = max(longest, value.length)
            # A real set keeps its members in an order of its own, so any of them may be in any place.
            unordered = holder in SETS and next(inputs_of(value), None) is not None
            alike = len(values) > 1 and (unordered or (boldly and len(set(map(structure, values))) == 1))
            values = (covering(*values),) * len(values) if alike else values
        elif values:
            most, item = details[0] if holder is deque else None, covering(*values)
            is_bounded = not (boldly or _grows(value.length.lane.node) or len(values) > _MOST_BOUNDED_ITEMS)
            if most and most <= FEW:
                size = most
            elif is_compact.get() and is_bounded:
                size = len(values)
            elif is_compact.get() and fits_columns(item):
                return part(replace(Columns(self._rooms.of(longest, most)).widened(item), length=value.length))
            else:
                size = most if most and most <= _MOST_DEQUE_ITEMS else max(longest, self._rooms.unrolled)
            values = (item,) * size
        return Items(tuple(map(part, values)), part(value.length))

    def _renewed_cells(self, cells: Cells, boldly: bool) -> Cells:
        if not cells.wants_memory:
            if cells.numbers() is not None:
                return cells
            charge(cells.size / 4)
            varies = [x.constant is None or boldly for x in cells.lanes()]
            # Most of what MuJoCo computes is never read, which shows only number by number.
            if sum(varies) <= MANY or self._has_physics or not is_compact.get():
                lanes = (unknown(x.type) if own else x for x, own in zip(cells.lanes(), varies, strict=True))
                return Cells(np.fromiter(lanes, object, cells.size))
        return Cells(unknown(memory_type(cells.dtype, cells.size)))


def _grows(length: Node) -> bool:
    """Tell whether a list's length may be more than one that varies."""
    seen, waiting = set[Node](), [length]
    while waiting:
        rest, shift = split_constant(waiting.pop())
        if rest and shift > 0:
            return True
        if rest and rest.operation == "where" and rest not in seen:
            seen.add(rest)
            waiting += rest.operands[1:]
    return False
