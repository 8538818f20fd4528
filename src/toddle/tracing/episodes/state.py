"""Which numbers make up an environment's state.

Each location that an episode writes has a *template*: a value whose varying numbers are inputs of the graph. It is
widened until it covers all that `reset` and `step` can leave there.
"""

from collections import deque
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from toddle.lanes.graph import Node, current_graph
from toddle.lanes.operations import BOOL, FLOAT32, FLOAT64, INT32, INT64
from toddle.lanes.values import Lane
from toddle.tracing.objects.copies import form_of
from toddle.tracing.objects.simulations import is_mujocos
from toddle.tracing.paths.budget import charge
from toddle.tracing.paths.heap import SETS, Location
from toddle.tracing.paths.merging import choose, has_either_precision, pick, structure
from toddle.tracing.paths.values import (
    ABSENT,
    Cells,
    Choice,
    Copy,
    Entries,
    Items,
    Marker,
    Symbol,
    is_number,
    is_tuple,
    kinds_of,
    lane_of,
    number_of,
    same_tuple,
)

_MOST_DEQUE_ITEMS = 256
_PHYSICS_ROUNDING = 1e-5


class Misfit(Exception):
    """A value is not one that its template covers."""


def _unknown(dtype: np.dtype) -> Lane:
    return Lane(current_graph().input(dtype))


def _covering(*values: Any) -> Any:
    return pick(values, _unknown(BOOL if len(values) == 2 else INT32))


class StateShape:
    def __init__(self, list_room: int) -> None:
        self.templates: dict[Location, Any] = {}
        self.owners: dict[int, Any] = {}
        self._list_room = list_room
        self._longest: dict[tuple[Location, int], int] = {}
        """The longest list of a fixed length that each location has held, at each depth."""

    @property
    def rounding(self) -> float:
        """How far a constant of the state may be from the real one. Compiled physics computes even those in float32."""
        return _PHYSICS_ROUNDING if any(map(is_mujocos, self.owners.values())) else 0.0

    def widen(self, location: Location, owner: Any, value: Any, boldly: bool = False) -> bool:
        """Make the template cover the value, and return whether that changed it.

        `boldly` takes all the numbers of a sequence to vary if some do, as where they shift along it step by step.
        """
        self.owners[location[0]], old = owner, self.templates.get(location, value)
        value = self._renewed(value, location, 0, boldly=False)
        new = self._renewed(_covering(old, value) if location in self.templates else value, location, 0, boldly=False)
        if location in self.templates and _outline(new) == _outline(old):
            return False
        self.templates[location] = self._renewed(new, location, 0, boldly) if boldly else new
        return True

    def sets(self) -> Iterator[Items]:
        """Return the templates of the members of each set in the state."""
        for (owner, _), template in self.templates.items():
            if type(self.owners[owner]) in SETS and type(template) is Items:
                yield template
            for part in objects_in(template):
                if type(part) is Copy and part.form[0] in SETS and type(part.contents) is Items:
                    yield part.contents

    def _renewed(self, value: Any, location: Location, depth: int, boldly: bool, form: Any = None) -> Any:
        """Copy the value with a new input for each number that varies. `form` is that of the `Copy` that holds it."""

        def part(inner: Any) -> Any:
            return self._renewed(inner, location, depth + 1, boldly)

        charge(len(value.lanes) / 4 if type(value) is Cells else 0.5)
        kind = type(value)
        if kind is Symbol:
            return value if value.lane.constant is not None else Symbol(_unknown(value.lane.type), value.kinds)
        if kind is Cells:
            varies = [x.constant is None for x in value.lanes]
            lanes = (
                _unknown(x.type) if own or (boldly and any(varies)) else x
                for x, own in zip(value.lanes, varies, strict=True)
            )
            return Cells(np.fromiter(lanes, object, len(varies)))
        if kind is Choice:
            return Choice([self._renewed(option, location, depth, boldly) for option in value.options], _unknown(INT32))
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
            values = (_covering(*values),) * len(values) if alike else values
        elif values:
            room = details[0] if holder is deque else None
            size = room if room and room <= _MOST_DEQUE_ITEMS else max(longest, self._list_room)
            values = (_covering(*values) if len(values) > 1 else values[0],) * size
        return Items(tuple(map(part, values)), part(value.length))


def _parts(value: Any) -> list[Any]:
    kind = type(value)
    if kind is Items:
        return [value.length, *value.values]
    if kind in (Choice, Entries):
        return value.options if kind is Choice else list(value.values())
    return [value.contents] if kind is Copy else list(value) if is_tuple(value) else []


def _outline(value: Any) -> Hashable:
    if is_number(value):
        return kinds_of(value), None if (own := lane_of(value)).constant is None else own.constant.tobytes()
    if type(value) is Cells:
        return tuple(None if x.constant is None else x.constant.tobytes() for x in value.lanes)
    keys = (*value, value.in_order) if type(value) is Entries else ()
    return Choice if type(value) is Choice else structure(value), keys, tuple(map(_outline, _parts(value)))


def inputs_of(template: Any) -> Iterator[Node]:
    kind = type(template)
    lanes = (
        template.lanes
        if kind is Cells
        else [template.lane]
        if kind is Symbol
        else [template.index]
        if kind is Choice
        else []
    )
    yield from (value.node for value in lanes if value.constant is None)
    for part in _parts(template):
        yield from inputs_of(part)


def objects_in(template: Any) -> Iterator[Any]:
    """List the objects in a template, with those that it holds by their identity."""
    yield template
    for part in _parts(template):
        yield from objects_in(part)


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
            for own, number in zip(template.lanes, value.lanes, strict=True):
                self._add_number(own, number)
        elif kind is Entries:
            if not value.keys() <= template.keys():
                raise Misfit
            for key, own in template.items():
                self.add(own, value.get(key, ABSENT))
        else:
            if kind is Items and len(value.values) > len(template.values):
                beyond = lane_of(value.length, INT64) > len(template.values)
                self.overflows.append((beyond, [node for item in template.values for node in inputs_of(item)]))
            for own, part in zip(_parts(template), _parts(value), strict=False):
                self.add(own, part)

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
        self.values[template.index.node] = choose(chosen, index, INT32)
