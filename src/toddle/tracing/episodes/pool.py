"""A pool of initial states from real resets, for an environment whose `reset` cannot be traced."""

import time
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from operator import is_
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from toddle.core.spaces import Choices, Group, Space
from toddle.lanes.operations import INT32
from toddle.tracing import POOL_SIZE
from toddle.tracing.episodes.real import copied_now, reset_for_pool
from toddle.tracing.episodes.seeding import FreshDraws
from toddle.tracing.episodes.state import Misfit, Packing, inputs_of, objects_in
from toddle.tracing.episodes.transitions import Ending, Transition, Transitions
from toddle.tracing.errors import Untraceable
from toddle.tracing.known.generators import stand_in_for, uniform_number
from toddle.tracing.objects.copies import Copier, name_of, reachable
from toddle.tracing.objects.plain import is_pandas
from toddle.tracing.paths.heap import CONTENTS, HEAP_TYPE, Location, real_value
from toddle.tracing.paths.merging import read_table
from toddle.tracing.paths.values import LOST, Entries, is_number, kinds_of

_SURVEYED = 24
_MOST_ATTEMPTS = 8
_MOST_NUMBERS = 1000
_LONGEST_SILENT_SECONDS = 2


def pool_number(seed: Any) -> Any:
    """Return which of the pool's states an episode begins in. It takes a uint64 array or a lane value."""
    return (uniform_number(seed, seed * 0, seed * 0) * POOL_SIZE).astype(INT32)


def pool_of(transitions: Transitions, space: Space, announce: Callable[[str], None]) -> tuple[Ending, Transition]:
    """Return a reset that draws from the pool, and the step.

    The state is what `step` writes, and what it reads that differs from one real reset to the next.
    """
    resets = _Resets(transitions)
    for number in range(_SURVEYED):
        reset_for_pool(transitions.env, number)
        resets.cover(boldly=number > _SURVEYED // 2)
    if (size := sum(1 for own in transitions.state.templates.values() for _ in inputs_of(own))) > _MOST_NUMBERS:
        raise Untraceable(f"its reset cannot be compiled, and sets {size:,} numbers. The limit is {_MOST_NUMBERS}")
    for _ in range(_MOST_ATTEMPTS):
        step = resets.settled_step()
        if (filled := resets.fill(space, announce)) is not None:
            return _drawn_from(transitions, *filled, step), step
        widened = resets.cover(boldly=True)
    raise Untraceable(f"its reset cannot be compiled, and sets {resets.names(widened)} in too many ways")


def _drawn_from(
    transitions: Transitions, states: list[Packing], observations: np.ndarray, copier: Copier, step: Transition
) -> Ending:
    number, first = pool_number(transitions.whole_seed), Packing()
    for node in (node for template in transitions.state.templates.values() for node in inputs_of(template)):
        column = [state.values[node].constant if node in state.values else 0 for state in states]
        first.values[node] = read_table(np.array(column, node.dtype), number)
    first.overflows = [overflow for state in states for overflow in state.overflows]
    columns = zip(observations.T, step.observation, strict=True)
    return Ending(first, [read_table(column.astype(like.type), number) for column, like in columns], {}, copier)


class _Resets:
    """Keeps the state wide enough for all that real resets change and the step reads."""

    def __init__(self, transitions: Transitions) -> None:
        self._transitions, self._state, self._watch = transitions, transitions.state, Watch()
        self._before = reachable(transitions.env)
        reset_for_pool(transitions.env, 0)
        self._trace = transitions.step().trace
        self._watch_reads()

    def names(self, locations: Iterable[Location]) -> str:
        return " and ".join(dict.fromkeys(f"`{name_of(location, self._trace)}`" for location in locations))

    def cover(self, boldly: bool) -> list[Location]:
        """Widen the state for the reset that has just run, and return the locations that needed it."""
        self._watch.look()
        widened = []
        for location in dict.fromkeys([*self._state.templates, *self._watch.changed]):
            try:
                value = copied_now(self._state, [location], self._lasts)[0][location]
            except Untraceable as refusal:
                changes = f"its reset cannot be compiled, and changes {self.names([location])}"
                raise Untraceable(f"{changes}: {refusal.reason}") from None
            if self._state.widen(location, self._state.owners[location[0]], value, boldly):
                widened.append(location)
        return widened

    def settled_step(self) -> Transition:
        try:
            step = self._transitions.settled(None)[1]
        except Untraceable as refusal:
            templates = self._state.templates.items()
            if lost := [place for place, own in templates if any(part is LOST for part in objects_in(own))]:
                cause = f"its reset cannot be compiled, and makes {self.names(lost)} anew"
                raise Untraceable(f"{cause}: {refusal.reason}", refusal.place) from None
            raise
        self._trace = step.trace
        self._watch_reads()
        return step

    def fill(self, space: Space, announce: Callable[[str], None]) -> tuple[list[Packing], np.ndarray, Copier] | None:
        """Fill the pool, or return None at the first reset that the state does not cover, and stay in that reset."""
        state, packings, observations = self._state, list[Packing](), []
        copiers: dict[Hashable, Copier] = {}
        start, fresh_draws = time.perf_counter(), FreshDraws(self._transitions.env, self._trace)
        for number in range(POOL_SIZE):
            if number == _SURVEYED:
                _announce_if_slow((time.perf_counter() - start) * POOL_SIZE / number, announce)
            observations.append(_flat(space, reset_for_pool(self._transitions.env, number)))
            if self._trace.draws:
                fresh_draws.check()
            if self._watch.look() and not self._watch.changed.keys() <= state.templates.keys():
                return None
            packings.append(packing := _ExactPacking())
            values, copier = copied_now(state, state.templates, self._lasts)
            copiers.setdefault(_sharing(copier), copier)
            try:
                for location, value in values.items():
                    packing.add(state.templates[location], value)
            except Misfit:
                return None
        return packings, np.array(observations, float), _merged(list(copiers.values()))

    def _lasts(self, value: Any) -> bool:
        return id(value) in self._before or id(value) in self._watch.owners or callable(value)

    def _watch_reads(self) -> None:
        """No reset may come between a trace and this, or the trace could hold other constants than the watch."""
        for location, owner in self._transitions.real_reads.items():
            self._state.owners[location[0]] = self._trace.owners[location[0]] = owner
            self._watch.add(location, owner, name_of(location, self._trace))
        for location, template in self._state.templates.items():
            self._watch.add_constants(objects_in(template), name_of(location, self._trace))


class _ExactPacking(Packing):
    """The template must also cover each number's type and each dict's order, which a rare reset may change."""

    def add(self, template: Any, value: Any) -> None:
        if is_number(template) and is_number(value) and not kinds_of(value) <= kinds_of(template):
            raise Misfit
        is_ordered = type(template) is Entries and type(value) is Entries and template.in_order
        if is_ordered and list(value) != [key for key in template if key in value]:
            raise Misfit
        super().add(template, value)


def _sharing(copier: Copier) -> Hashable:
    """Return which locations hold the same object, or a view of memory that lasts."""
    return frozenset(
        (key if key in copier.borrowed else None, frozenset(place for place, _, _ in sightings))
        for key, sightings in copier.sightings.items()
        if len(sightings) > 1 or key in copier.borrowed
    )


def _merged(copiers: list[Copier]) -> Copier:
    """Each copier keeps its objects alive, so no two objects have one `id`."""
    first, *others = copiers
    for other in others:
        first.sightings |= other.sightings
        first.borrowed |= other.borrowed
    return first


def _announce_if_slow(seconds: float, announce: Callable[[str], None]) -> None:
    if seconds > _LONGEST_SILENT_SECONDS:
        announce(
            f"Its reset cannot be compiled, so toddle runs it {POOL_SIZE:,} times for initial states. "
            f"That takes about {seconds:,.0f} s. `--engine gym` skips it."
        )


def _flat(space: Space, observation: Any) -> np.ndarray:
    if isinstance(space, Group):
        parts = zip(space.names or range(len(space.parts)), space.parts, strict=True)
        return np.concatenate([_flat(part, observation[key]) for key, part in parts])
    return np.array(observation, float).ravel() - (space.starts if isinstance(space, Choices) else 0)


class Watch:
    """Compares each location with what it held when it was added. A change that no state can carry is refused."""

    def __init__(self) -> None:
        self.owners: dict[int, Any] = {}
        self.changed: dict[Location, None] = {}
        self._unchanged: dict[Location, tuple[Callable[[], Any], Any]] = {}
        """Each location's reader, and what that first gave."""
        self._constants: dict[int, tuple[Callable[[], bool], str]] = {}
        """For each object that tracing takes for a constant, a test that it is unchanged, and its name."""
        self._classes: dict[type, dict[str, Any]] = {}
        """The methods of each class, and the attributes that would hide or replace one that the step reads."""

    def add(self, location: Location, owner: Any, name: str) -> None:
        """Watch a location. `name` is for messages."""
        self.owners[location[0]], attribute = owner, location[1]
        if location in self._unchanged or location in self.changed:
            return
        read = _reader(owner, attribute)
        self._unchanged[location] = read, (first := read())
        if attribute != CONTENTS:
            self._add_classes(owner, attribute)
        held = first if type(first) is _Members else [first]
        self.add_constants([*held, owner] if isinstance(owner, np.ndarray) else held, name)

    def add_constants(self, values: Iterable[Any], name: str) -> None:
        """Tables, and the arguments that a function holds, have no locations that a state could carry."""
        for value in values:
            kind = type(value)
            if is_pandas(value):
                table = value.obj if kind.__name__.endswith("Indexer") else value
                if hasattr(table, "equals") and id(table) not in self._constants:
                    self._constants[id(table)] = partial(table.equals, table.copy()), f"the table in `{name}`"
            elif isinstance(value, tuple) or (kind is np.ndarray and value.dtype == object):
                self.add_constants(value.flat if kind is np.ndarray else value, name)
            elif kind is MethodType:
                self.add_constants((value.__self__, value.__func__), name)
            elif kind in (partial, FunctionType) and id(value) not in self._constants:
                first = _held_arguments(value)
                self._constants[id(value)] = partial(_holds, value, first), f"the arguments of `{name}`"
                self.add_constants(first, name)

    def look(self) -> bool:
        """Return whether any more locations have changed."""
        found = [place for place, (read, first) in self._unchanged.items() if not _same(first, read())]
        for location in found:
            del self._unchanged[location]
            self.changed[location] = None
        for is_unchanged, what in self._constants.values():
            if not is_unchanged():
                raise Untraceable(f"its reset cannot be compiled, and changes {what}")
        for kind, first in self._classes.items():
            if not all(map(is_, map(vars(kind).get, first), first.values(), strict=True)):
                self._check_class(kind)
        return bool(found)

    def _add_classes(self, owner: Any, attribute: str) -> None:
        own = type(owner)
        if own is not FunctionType:
            self._constants.setdefault(id(owner), (lambda: type(owner) is own, f"the class of a {own.__name__}"))
        for kind in (owner if isinstance(owner, type) else type(owner)).__mro__:
            if kind.__flags__ & HEAP_TYPE:
                if kind not in self._classes:
                    self._classes[kind] = {name: x for name, x in vars(kind).items() if hasattr(type(x), "__get__")}
                self._classes[kind].setdefault(attribute, vars(kind).get(attribute))

    def _check_class(self, kind: type) -> None:
        for name, first in self._classes[kind].items():
            is_carried = (id(kind), name) in self.changed or (id(kind), name) in self._unchanged
            if not (is_carried or _same(first, vars(kind).get(name))):
                raise Untraceable(f"its reset cannot be compiled, and sets `{name}` of the class {kind.__name__}")


class _Members(list[Any]):
    """What a container held at one time."""


def _reader(owner: Any, name: str) -> Callable[[], Any]:
    if name != CONTENTS:
        return partial(real_value, owner, name)
    if isinstance(owner, np.ndarray):
        return owner.tobytes
    return (lambda: _Members([*owner, *owner.values()])) if isinstance(owner, dict) else partial(_Members, owner)


def _same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if type(a) is _Members:
        return len(a) == len(b) and (all(map(is_, a, b, strict=True)) or all(map(_same, a, b, strict=True)))
    if isinstance(a, bytes | float | int | str | np.generic):
        return type(a) is type(b) and bool(a == b)
    return stand_in_for(a) is stand_in_for(b)


def _held_arguments(function: Any) -> _Members:
    if type(function) is partial:
        return _Members([function.func, *function.args, *function.keywords.values()])
    return _Members([*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()])


def _holds(function: Any, arguments: _Members) -> bool:
    return _same(arguments, _held_arguments(function))
