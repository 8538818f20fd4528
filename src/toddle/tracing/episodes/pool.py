"""A pool of initial states from real resets, for an environment whose `reset` cannot be traced."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from operator import is_
from types import FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium
import numpy as np

from toddle.core.spaces import Choices, Group, Space
from toddle.lanes.memory import numbers_in
from toddle.lanes.operations import BOOL, FLOAT32, INT32
from toddle.lanes.values import Lane, lane
from toddle.tracing import POOL_SIZE
from toddle.tracing.episodes.real import reset_for_pool
from toddle.tracing.episodes.seeding import FreshDraws
from toddle.tracing.episodes.starts import Keeper, Merger, Sighting, TooManyWays
from toddle.tracing.episodes.transitions import Ending, Transition, Transitions
from toddle.tracing.errors import Untraceable
from toddle.tracing.known.generators import stand_in_for, uniform_number
from toddle.tracing.objects.copies import Copier, name_of, reachable
from toddle.tracing.objects.plain import is_pandas
from toddle.tracing.paths.heap import CONTENTS, HEAP_TYPE, Heap, Location, real_value
from toddle.tracing.paths.templates import Packing, inputs_of, objects_in
from toddle.tracing.paths.values import LOST

_SURVEYED = 24
_MOST_ATTEMPTS = 8
_MOST_NUMBERS = 1000
_LONGEST_SILENT_SECONDS = 2


def pool_number(seed: Any) -> Any:
    """Return which of the pool's states an episode begins in. It takes a uint64 array or a lane value."""
    return (uniform_number(seed, seed * 0, seed * 0) * POOL_SIZE).astype(INT32)


class Pool:
    """The real resets of one environment. They are played once, and serve every later tracing of it.

    The state is what `step` writes, and what it reads that differs from one real reset to the next. Resets are played
    again only if a step comes to use a location that nobody watched while they ran.
    """

    def __init__(self, env: gymnasium.Env, space: Space, announce: Callable[[str], None]) -> None:
        self._env, self._space, self._announce = env, space, announce
        self._watch, self._before, self._keeper = Watch(), dict[int, Any](), Keeper(self._lasts)
        self._left: dict[Location, list[Any]] = {}
        """What each reset left in each location of the state."""
        self._observations: list[np.ndarray] = []
        self._sharings: dict[Hashable, list[Sighting]] = {}
        """An example of each way in which a reset left one object in several places, or a view of lasting memory."""
        self._fresh_draws: FreshDraws | None = None
        self._seconds = 0.0
        self._refusal: Untraceable | None = None
        """What a real reset showed. It holds however the step is traced."""

    def traced(self, transitions: Transitions) -> tuple[Ending, Transition]:
        """Return a reset that draws from the pool, and the step."""
        if self._refusal:
            raise self._refusal
        self._before = self._before or reachable(self._env)
        reset_for_pool(self._env, 0)
        if not self._observations:
            self._watch_step(transitions, transitions.step())
        step, attempts = None, 0
        while attempts < _MOST_ATTEMPTS:
            # A few resets show whether the step compiles, and whether the pool is worth filling.
            try:
                self._fill(POOL_SIZE if step or len(self._observations) == POOL_SIZE else min(_SURVEYED, POOL_SIZE))
            except Untraceable as refusal:
                self._refusal = refusal
                raise
            merger = Merger(count := len(self._observations), pool_number(transitions.whole_seed))
            left = {location: self._merged(merger, location) for location in self._left}
            if self._widen(transitions, left) or not step:
                step = self._settled_step(transitions)
                if self._watch_step(transitions, step):
                    step, attempts = None, attempts + 1
            if step and count == POOL_SIZE:
                return self._ending(transitions, step, merger, left), step
        raise Untraceable("its reset cannot be compiled, and each start leads its step to other variables")

    def _fill(self, count: int) -> None:
        """Play resets until the pool has so many."""
        if count == POOL_SIZE > (played := len(self._observations)) > 0:
            _announce_if_slow(self._seconds * POOL_SIZE / played, self._announce)
        began = time.perf_counter()
        for number in range(len(self._observations), count):
            self._observations.append(_flat(self._space, reset_for_pool(self._env, number)[0]))
            if self._fresh_draws:
                self._fresh_draws.check()
            for location, before in self._watch.look().items():
                self._left.setdefault(location, [before] * number)
            for location, values in self._left.items():
                values.append(self._keeper.keep(self._watch.owners[location[0]], location))
            self._note_sharing()
        self._seconds = time.perf_counter() - began

    def _note_sharing(self) -> None:
        sightings, self._keeper.sightings = self._keeper.sightings, []
        times = Counter(id(sighting.held) for sighting in sightings)
        groups: dict[int, list[Sighting]] = defaultdict(list)
        for sighting in sightings:
            if times[id(sighting.held)] > 1 or self._lasts(sighting.held):
                groups[id(sighting.held)].append(sighting)
        for key, group in groups.items():
            places = frozenset((sighting.location, sighting.kind) for sighting in group)
            self._sharings.setdefault((key if self._lasts(group[0].held) else None, places), group)

    def _lasts(self, value: Any) -> bool:
        is_known = id(value) in self._before or id(value) in self._watch.owners
        return is_known or callable(value) or type(value) is ModuleType

    def _name(self, location: Location) -> str:
        return f"`{self._watch.names[location]}`"

    def _merged(self, merger: Merger, location: Location) -> Any:
        try:
            return merger.merged(self._left[location])
        except TooManyWays:
            reason = f"sets {self._name(location)} in too many ways"
        except Untraceable as refusal:
            reason = f"changes {self._name(location)}: {refusal.reason}"
        raise Untraceable(f"its reset cannot be compiled, and {reason}")

    def _widen(self, transitions: Transitions, left: dict[Location, Any]) -> bool:
        """Make the state cover all that the resets left, and return whether that changed it."""
        state = transitions.state
        widened = [state.widen(place, self._watch.owners[place[0]], value) for place, value in left.items()]
        if (size := sum(1 for own in state.templates.values() for _ in inputs_of(own))) > _MOST_NUMBERS:
            raise Untraceable(f"its reset cannot be compiled, and sets {size:,} numbers. The limit is {_MOST_NUMBERS}")
        return any(widened)

    def _settled_step(self, transitions: Transitions) -> Transition:
        try:
            return transitions.settled(None)[1]
        except Untraceable as refusal:
            templates = transitions.state.templates
            if lost := [place for place in self._left if any(part is LOST for part in objects_in(templates[place]))]:
                names = " and ".join(dict.fromkeys(map(self._name, lost)))
                cause = f"its reset cannot be compiled, and makes {names} anew"
                raise Untraceable(f"{cause}: {refusal.reason}", refusal.place) from None
            raise

    def _watch_step(self, transitions: Transitions, step: Transition) -> bool:
        """Watch all that the step uses. If any of that is new, empty the pool and return True.

        No reset may come between a trace and this, or the trace could hold other constants than the watch.
        """
        trace, state, watch = step.trace, transitions.state, self._watch
        known = len(watch.names), len(self._left), bool(self._fresh_draws)
        for location, owner in transitions.real_reads.items():
            state.owners[location[0]] = trace.owners[location[0]] = owner
            watch.add(location, owner, name_of(location, trace))
        for location in step.left:
            watch.owners[location[0]] = trace.owners[location[0]]
            watch.names.setdefault(location, name_of(location, trace))
            self._left.setdefault(location, [])
        for location, template in state.templates.items():
            watch.add_constants(objects_in(template), name_of(location, trace))
        if known == (len(watch.names), len(self._left), bool(self._fresh_draws or trace.draws)):
            return False
        self._left, self._observations = {location: [] for location in self._left}, []
        self._fresh_draws = FreshDraws(self._env, trace) if trace.draws else None
        return True

    def _ending(self, transitions: Transitions, step: Transition, merger: Merger, left: dict[Location, Any]) -> Ending:
        packing, copier = Packing(), Copier(Heap(), self._lasts)
        for location, template in transitions.state.templates.items():
            packing.add(template, left[location])
        for group in self._sharings.values():
            copier.sightings[id(group[0].held)] += [(x.location, x.kind, lane(True, BOOL)) for x in group]
            copier.borrowed |= {id(x.held) for x in group if self._lasts(x.held)}
        ends = np.cumsum([numbers_in(like.type) for like in step.observation])[:-1]
        seen = zip(np.hsplit(np.array(self._observations), ends), step.observation, strict=True)
        return Ending(packing, [_seen(merger, *each) for each in seen], {}, copier)


def _seen(merger: Merger, numbers: np.ndarray, like: Lane) -> Lane:
    """Return one of the lane values of a reset's observation. `numbers` has a row for each reset."""
    if not like.type.shape:
        return merger.table(numbers[:, 0].astype(like.type))
    same = numbers.astype(like.type.base)
    return merger.memory(same if np.array_equal(same, numbers) else numbers.astype(np.result_type(same, FLOAT32)))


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
        self.names: dict[Location, str] = {}
        """The name of each location, for messages."""
        self.changed: dict[Location, None] = {}
        self._unchanged: dict[Location, tuple[Callable[[], Any], Any, Any]] = {}
        """Each location's reader, what that first gave, and the same as a `Keeper` keeps it."""
        self._constants: dict[int, tuple[Callable[[], bool], str]] = {}
        """For each object that tracing takes for a constant, a test that it is unchanged, and its name."""
        self._classes: dict[type, dict[str, Any]] = {}
        """The methods of each class, and the attributes that would hide or replace one that the step reads."""

    def add(self, location: Location, owner: Any, name: str) -> None:
        self.owners[location[0]], self.names[location], attribute = owner, name, location[1]
        if location in self._unchanged or location in self.changed:
            return
        read = _reader(owner, attribute)
        self._unchanged[location] = read, (first := read()), Keeper(lambda _: True).keep(owner, location)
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

    def look(self) -> dict[Location, Any]:
        """Return the locations that have changed for the first time, each with what it held until now."""
        found = {place: kept for place, (read, first, kept) in self._unchanged.items() if not _same(first, read())}
        for location in found:
            del self._unchanged[location]
            self.changed[location] = None
        for is_unchanged, what in self._constants.values():
            if not is_unchanged():
                raise Untraceable(f"its reset cannot be compiled, and changes {what}")
        for kind, first in self._classes.items():
            if not all(map(is_, map(vars(kind).get, first), first.values(), strict=True)):
                self._check_class(kind)
        return found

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
