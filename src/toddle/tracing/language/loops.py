"""Keeping a loop as a loop: its body is traced for a turn of any number, from variables that cover every turn."""

import math
from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

from toddle.lanes.control import USUAL_TURNS, carried
from toddle.lanes.graph import Graph, Node, current_graph
from toddle.lanes.memory import unknown_like
from toddle.lanes.operations import BOOL, INT32, INT64
from toddle.lanes.values import Lane, any_of, lane
from toddle.tasks.events import Event
from toddle.tracing.errors import Untraceable
from toddle.tracing.objects.copies import Copier, remade
from toddle.tracing.objects.indexing import split_constant
from toddle.tracing.objects.records import Records, is_temporary
from toddle.tracing.objects.shapes import StateShape
from toddle.tracing.paths.heap import CONTENTS, Location
from toddle.tracing.paths.templates import Columns, Packing, fits_columns, inputs_of, objects_in, rebuilt, unknown
from toddle.tracing.paths.trace import Path, PathEnded, Undecided, without_absent
from toddle.tracing.paths.values import Copy, Entries, Items, Symbol, lane_of
from toddle.tracing.paths.versions import Versions

MOST_TURNS = 100_000
ENDLESS_LOOP = f"a loop took more than {MOST_TURNS:,} turns"
_MOST_PASSES, _CAREFUL_PASSES = 10, 1
_GOES_ON = -1
_LARGEST_FORESEEN_ROOM = 10_000


class NeverEnds(Untraceable):
    """A loop has no way out, so unrolling it would only spend the whole budget."""


class _Turn(NamedTuple):
    """What a pass through the body gave."""

    left: dict[Location, Any]
    again: Lane
    end: int | None
    """The turns' numbers stay below it. It is None if that is unknown, as when a loop lengthens its own list."""
    way: Lane
    """The number of the open exit that the turn left by."""
    exits: list[int]
    flags: dict[Event | None, Lane]
    """Where each event happened. None stands for the errors inside a `try`."""


class RolledLoop:
    def __init__(
        self, trace: Records, turn: Callable[[Lane], None], first: int, end: int | None, dead: Collection[Location]
    ) -> None:
        """`turn(number)` leaves by an open exit, or returns to go on. Nothing reads what it leaves at `dead`.

        The turns' numbers run from `first`. Before the loop, they seem to stay below `end`.
        """
        self._trace, self._turn, self._first, self._end, self._dead = trace, turn, first, end, dead
        self._graph, self._shape = Graph(current_graph().float_type, current_graph()), StateShape(trace.rooms)
        self._results = id(trace.scratch), f"the results of loop {len(trace.turns)}"

    def settle(self) -> None:
        """Trace the body until its variables' templates cover what it leaves. `Untraceable` changes no result."""
        before = dict(self._trace.store)
        try:
            self._settle()
        except Untraceable:
            self._trace.store = before  # A list may have been half moved to memory.
            raise

    def _settle(self) -> None:
        trace = self._trace
        with self._graph.recording():
            self._number = unknown(INT64)
        for number in range(_MOST_PASSES):
            self._made, forget = set(trace.made), trace.checkpoint()
            try:
                with self._graph.recording():
                    self._last = self._pass()
                    if not (self._widen(boldly=number > _CAREFUL_PASSES) or self._cramped()):
                        if not self._last.exits:
                            raise NeverEnds("a loop never ends. Give it a condition or a `break` that ends it")
                        return
            except Untraceable:
                forget()
                raise
            forget()
            self._move_lists()
        raise Untraceable("the lists, dicts or arrays that a loop keeps change their shapes in too many ways")

    def run(self) -> NoReturn:
        """Record the loop, and leave by the exits that it leaves by."""
        trace, templates, last, first, end = self._trace, self._shape.templates, self._last, self._first, self._last.end
        before, after = Packing(), Packing()
        for location, template in templates.items():
            before.add(template, self._at_first(location))
        with self._graph.recording():
            for location, template in templates.items():
                after.add(template, last.left[location])
            own = [Lane(node) for template in templates.values() for node in inputs_of(template)]
            rows = [(x, before.values.get(x.node, unknown_like(x.type)), after.values.get(x.node, x)) for x in own]
            rows += [(self._number, lane(first, INT64), self._number + 1)]
            rows += [(unknown(x.type), lane(0, x.type), x) for x in (last.again, last.way)]
            rows += [(flag := unknown(BOOL), lane(False, BOOL), flag | x) for x in last.flags.values()]
            is_counted = end is not None and last.again.node is (trace.guard & (self._number + 1 < end)).node
        most = MOST_TURNS if end is None else end - first
        finals = carried(self._graph, rows, last.again, trace.guard, most, most if is_counted else USUAL_TURNS)
        results = (_after(most if is_counted else 0, *row, final) for row, final in zip(rows, finals, strict=True))
        for location, template in templates.items():
            trace.store[location] = value = remade(trace, rebuilt(template, lambda _: next(results)), location)
            trace.versions.note(value)
        _, again, way, *flags = results
        for event, flag in zip(last.flags, flags, strict=True):
            (trace.events.setdefault(event, []) if event else trace.caught).append(flag)
        trace.report(Event("error", ENDLESS_LOOP, trace.place), end is None and again)
        values = trace.store.pop(self._results, Entries())
        for number in last.exits:

            def leave(number: int = number) -> None:
                trace.leave(trace.open_exits[number], without_absent(values[number]))

            # A lane whose turn met an error has reported it, and may go either way.
            trace.branch(lane(True, BOOL) if number == last.exits[-1] else way == number, leave, lambda: None)
        raise PathEnded

    def _pass(self) -> _Turn:
        trace = self._trace
        outer = trace.guard, trace.store, trace.facts, trace.events, trace.caught, trace.versions
        waiting = [exits.paths for exits in trace.open_exits]
        trace.store, trace.events, trace.caught = dict(trace.store), {}, []
        trace.facts, trace.versions = (
            trace.facts | {(self._number < 0).node: False},
            Versions(dict(outer[-1].following), outer[-1].implied),
        )
        trace.turns.append(self._made)
        for exits in trace.open_exits:
            exits.paths = []
        try:
            return self._follow_body()
        except Undecided:
            raise Untraceable("a loop's items are chosen by the state") from None
        finally:
            trace.guard, trace.store, trace.facts, trace.events, trace.caught, trace.versions = outer
            trace.turns.pop()
            for exits, paths in zip(trace.open_exits, waiting, strict=True):
                exits.paths = paths

    def _follow_body(self) -> _Turn:
        trace, self._entry = self._trace, self._trace.store.copy()
        for location, template in self._shape.templates.items():
            trace.store[location] = remade(trace, template, location)
        start, ends, end = dict(trace.store), list[tuple[Path, Any]](), self._end
        try:
            self._turn(self._number)
            ends.append((Path(trace.guard, trace.store, trace.facts), (_GOES_ON, Entries())))
            end = end if end and trace.known(self._number + 1 < end).constant else None
        except PathEnded:
            pass
        again = ends[0][0].guard if ends else lane(False, BOOL)
        exits = [number for number, own in enumerate(trace.open_exits) if own.paths]
        ends += [(path, (n, Entries({n: value}))) for n in exits for path, value in trace.open_exits[n].paths]
        if not ends:
            raise Untraceable("every turn of a loop meets an error")
        for path, _ in ends:
            for location in self._dead:
                path.store.pop(location, None)
        way, results = trace.meet([(path.guard, path, value) for path, value in ends])
        trace.store[self._results] = results
        anywhere = {event: any_of(x) for event, x in [*trace.events.items(), (None, trace.caught)] if x}
        return _Turn(self._copies(start), again, end, lane_of(way, INT32), exits, anywhere)

    def _copies(self, start: dict[Location, Any]) -> dict[Location, Any]:
        """Return what the turn left in the objects that outlast it. Those that it made pass on by value."""
        trace, templates = self._trace, self._shape.templates
        own = trace.made - self._made - set(map(id, trace.tables.values()))

        def lasts(value: Any) -> bool:
            return trace.was_read(value) or id(value) in self._held if is_temporary(value) else id(value) not in own

        copier = Copier(trace, lasts, keeps_records=True)
        left = {
            location: copier.copy(value, location)
            for location, value in trace.store.items()
            if location[0] not in own and (location in templates or value is not start.get(location, start))
        }
        if copier.borrowed or any(len(sightings) > 1 for sightings in copier.sightings.values()):
            raise Untraceable("a loop keeps a view of an array, or one new object under two names")
        return left

    @cached_property
    def _held(self) -> set[int]:
        return {id(part) for value in self._entry.values() for part in objects_in(value)}

    def _at_first(self, location: Location) -> Any:
        trace = self._trace
        if location == self._results:
            return Entries()
        value = trace.store[location] if location in trace.store else trace.first_value(location)
        return trace.versions.latest(value, trace.guard)

    def _widen(self, boldly: bool) -> bool:
        shape, changed = self._shape, False
        for location, value in self._last.left.items():
            owner = self._trace.owners[location[0]]
            if location not in shape.templates:
                # What the exits give is not read by the next turn.
                changed |= shape.widen(location, owner, self._at_first(location)) and location != self._results
            changed |= shape.widen(location, owner, value, boldly) and location != self._results
        for template in shape.templates.values():
            for part in objects_in(template):
                if type(part) is Columns and any(type(x) is Copy for x in objects_in(part.template)):
                    raise Untraceable("a loop makes lists of new objects")
                if type(part) is Items and type(part.length) is Symbol and not all(map(fits_columns, part.values)):
                    raise Untraceable("a loop makes lists of long lists")  # Such a template may drop items.
        return changed

    def _cramped(self) -> dict[Location, int]:
        """Find the lists that may outgrow their room in a bounded number of turns, with the room that is enough."""
        rooms = {}
        for location, template in self._shape.templates.items() if self._last.end else ():
            if type(template) is Columns and type(template.length) is Symbol:
                before = _most_above(lane_of(self._at_first(location).length).node, None, {})
                growth = _most_above(lane_of(self._last.left[location].length).node, template.length.lane.node, {})
                needed = before + max(growth, 0) * ((self._last.end or 0) - self._first)
                if before <= template.room < needed <= _LARGEST_FORESEEN_ROOM:
                    rooms[location] = int(needed)
        return rooms

    def _move_lists(self) -> None:
        """A list that the body moves to memory moves there before the loop, so that its objects become records once."""
        trace, templates = self._trace, self._shape.templates
        for location, room in self._cramped().items():
            items = trace.in_memory(owner := trace.owners[location[0]])
            trace.write(owner, CONTENTS, items.laid_out(items.template, room))
            del templates[location]
        for location, template in list(templates.items()):
            if type(template) is Columns and type(items := self._at_first(location)) is Items:
                before = set(trace.store)
                trace.in_memory(trace.owners[location[0]])
                if items.values and set(trace.store) != before | {location}:
                    templates.clear()


def _after(turns: int, own: Lane, first: Lane, following: Lane, final: Lane) -> Lane:
    """Return a value's result. That of a count, such as a list's length, is known if the number of turns is."""
    if turns and own.type == INT64 and (split := split_constant(following.node))[0] is own.node:
        return first + turns * split[1]
    return final


def _most_above(count: Node, base: Node | None, found: dict[Node, float]) -> float:
    """Return a bound on how far a count lies above another, or above zero. It is infinite if none is plain."""
    rest, shift = split_constant(count)
    if rest is base or rest is None:
        return shift if rest is base else math.inf
    if rest not in found:
        found[rest] = math.inf
        if rest.operation == "where":
            found[rest] = max(_most_above(arm, base, found) for arm in rest.operands[1:])
        elif rest.operation == "carried":
            loop, number = rest.detail
            growth = max(0, _most_above(loop.following[number], loop.inputs[number], {}))
            found[rest] = _most_above(loop.first[number], base, found) + growth * loop.turns
    return found[rest] + shift
