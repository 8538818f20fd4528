"""One run of `step` or `reset` in the interpreter: the paths that it takes, and how they part and meet again."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple, NoReturn

from toddle.lanes.graph import Node
from toddle.lanes.operations import BOOL
from toddle.lanes.values import Lane, lane
from toddle.tasks.events import Event, Place
from toddle.tracing.errors import Untraceable
from toddle.tracing.paths.budget import Budget
from toddle.tracing.paths.cells import FEW, is_compact
from toddle.tracing.paths.heap import CONTENTS, Heap, Location
from toddle.tracing.paths.merging import kinds_apart, pick
from toddle.tracing.paths.templates import Columns
from toddle.tracing.paths.values import ABSENT, WIDE_TYPES, Choice, Cropped, Record, dtype_of, may_be_absent
from toddle.tracing.paths.versions import Versions

FIRST_LIMIT = 4
"""A loop's turns or a list's length that compiled code first has room for. It grows when an episode needs more."""
_MOST_WAYS = 300


TYPES_MATTER = Event("limit", "a result depends on the type of a number that has no one type", None)


UNROLLED = Event("limit", "its loops and arrays cannot stay as they are", None)
SHARED_ITEM = Event("limit", "it changes an item of a long list in place, which is also held elsewhere", None)
"""Unrolled code knows better which objects are changed, so it is tried before the environment is refused."""
LIST_LENGTH, LONG_LIST_LENGTH = (Event("limit", f"a {kind}'s length", None) for kind in ("list", "long list"))
"""All the lists that are taken item by item share the first limit, and all those in memory the second."""
_ITEMS_IN_MEMORY = 16
"""A list in memory has this many times the room of its limit."""


class Rooms(NamedTuple):
    """How many items the lists that grow have room for."""

    unrolled: int
    in_memory: int

    @classmethod
    def under(cls, limits: Mapping[Event, int]) -> Rooms:
        return cls(limits.get(LIST_LENGTH, FIRST_LIMIT), _ITEMS_IN_MEMORY * limits.get(LONG_LIST_LENGTH, FIRST_LIMIT))

    def of(self, length: int, most: int | None) -> int:
        """Return the room in memory for a list that is known to reach `length`, and never passes `most`."""
        return most if most and most <= _ITEMS_IN_MEMORY * self.in_memory else max(length, self.in_memory)


class Path(NamedTuple):
    guard: Lane
    """The condition under which the path is taken."""
    store: dict[Location, Any]
    facts: dict[Node, Any]
    """The values of the conditions and indices that led to it."""


@dataclass
class Exits:
    """The paths that have left by `return`, `break` or `continue`, each with its value."""

    paths: list[tuple[Path, Any]] = field(default_factory=list)


class Effects(NamedTuple):
    """What making an iterator's items read, and whether it changed anything."""

    reads: set[Location]
    changes: bool


class PathEnded(Exception):
    """The current path has left by an exit or an error."""


class TypesNeeded(Exception):
    """Tracing must begin again with `TYPES_MATTER` among its limits, since nearly any episode would report it."""


class Undecided(Exception):
    """The nearest `deciding` must do its work for each value of an index."""

    def __init__(self, index: Lane, count: int) -> None:
        self.index, self.count = index, count


class Trace(Heap, ABC):
    def __init__(self, limits: Mapping[Event, int], budget: Budget) -> None:
        super().__init__()
        self.guard, self.facts = lane(True, BOOL), dict[Node, Any]()
        self.limits, self.budget, self.rooms = limits, budget, Rooms.under(limits)
        is_compact.set(UNROLLED not in limits)
        self.versions = Versions()
        self.open_exits: list[Exits] = []
        self.turns: list[set[int]] = []
        """For each loop that stays a loop and is being traced, the objects that were made before its turn."""
        kinds_apart.set(TYPES_MATTER in limits)
        self.events: dict[Event, list[Lane]] = {}
        self.last_error: Event | None = None
        self.iterators: set[int] = set()
        """Lists and `Turns` that stand for iterators or a dict's views. They are right only if used at once."""
        self.lazy: dict[int, Effects] = {}
        """The effects of each such iterator whose items Python would compute one at a time."""
        self.open_tries = 0
        self.caught: list[Lane] = []
        """The conditions under which an error happens inside a `try`."""

    @property
    @abstractmethod
    def place(self) -> Place | None:
        """The user's line that is being run."""

    @abstractmethod
    def call(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        """Run any callable in the interpreter."""

    @abstractmethod
    def as_item(self, value: Any) -> Any:
        """Return the value as a list in memory holds it, with a `Record` for each object that the episode made."""

    @abstractmethod
    def in_memory(self, target: Any) -> Columns:
        """Move a list to memory, unless it is there, and return what it holds."""

    @abstractmethod
    def are_one_record(self, a: Any, b: Any) -> Lane | None:
        """Return where two objects are the same one, or None if they are of different types."""

    @abstractmethod
    def is_recorded(self, value: Any) -> bool:
        """Tell whether a list in memory has held the object, on any path."""

    @abstractmethod
    def row_of(self, value: Any) -> Record | None:
        """Return the list's record, if its items lie side by side in a table, as those of a board's row do."""

    @abstractmethod
    def item_of_row(self, row: Record, place: Lane) -> Any: ...

    @abstractmethod
    def replace_in_row(self, row: Record, place: Lane, value: Any) -> None: ...

    @abstractmethod
    def checkpoint(self) -> Callable[[], None]:
        """Return a function that forgets the lines which are reached from now on."""

    def is_older_than_the_turn(self, value: Any) -> bool:
        return bool(self.turns) and (id(value) in self.turns[-1] or id(value) not in self.made)

    def read(self, owner: Any, name: str = CONTENTS) -> Any:
        return self.versions.latest(super().read(owner, name), self.guard)

    def write(self, owner: Any, name: str, value: Any) -> None:
        super().write(owner, name, value)
        self.versions.note(value)

    def report(self, event: Event, happened: Any = True) -> None:
        if (guard := self.guard & happened).constant is None or guard.constant:
            self.events.setdefault(event, []).append(guard)
            if self.open_tries and event.kind == "error":
                self.caught.append(guard)

    def require(self, holds: Any, error: str) -> None:
        """Where it does not hold, the real environment would raise an error."""
        holds = self.known(lane(holds, BOOL))
        if holds.constant is not None and not holds.constant:
            self.fail(error)
        self.report(self._error(error), ~holds)

    def fail(self, error: str) -> NoReturn:
        self.last_error = self._error(error)
        self.report(self.last_error)
        raise PathEnded

    def _error(self, error: str) -> Event:
        what = f"{error}, inside a `try`. Compiled code cannot catch an error" if self.open_tries else error
        return Event("error", what, self.place)

    def limit(self, what: str, place: Place | None) -> tuple[int, Event]:
        """Return how much room compiled code has for something, and the event to report where that is too little."""
        event = Event("limit", what, place)
        return self.limits.get(event, FIRST_LIMIT), event

    def require_types(self, needed: Any = True) -> None:
        """Where it is `needed`, the result depends on a type that was lost when numbers merged.

        The first episode to get there has the environment traced again, with numbers of different types kept apart.
        """
        if kinds_apart.get():
            self.require(~lane(needed, BOOL), TYPES_MATTER.what)
        else:
            self.report(TYPES_MATTER, needed)

    def check_promotion(self, *kinds: frozenset[type]) -> None:
        """Check that the result's type is known. Python's numbers take a narrow type, and NumPy's widen it."""
        if any(len(own) > 1 for own in kinds):
            met = {dtype_of(frozenset(combination)) for combination in product(*kinds)}
            if len(met) > 1 and not met <= WIDE_TYPES:
                if not kinds_apart.get():
                    raise TypesNeeded
                self.require_types()

    def known(self, condition: Lane) -> Lane:
        """Return the condition, as a constant if the path decides it."""
        node = condition.node
        if node.operation == "invert" and node.operands[0] in self.facts:
            return lane(not self.facts[node.operands[0]], BOOL)
        return lane(self.facts[node], BOOL) if node in self.facts else condition

    def branch(self, condition: Lane, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        if (condition := self.known(condition)).constant is not None:
            return then() if condition.constant else otherwise()
        return self._fork([(condition, {}, then), (~condition, {}, otherwise)])

    def settle(self, index: Lane, count: int) -> int:
        """Return the value of an index below `count`. The nearest `deciding` runs its work again for each."""
        if index.constant is not None:
            return int(index.constant)
        if index.node in self.facts:
            return self.facts[index.node]
        if count > _MOST_WAYS:
            raise Untraceable(f"the state chooses among {count:,} different objects")
        raise Undecided(index, count)

    def one(self, value: Any) -> Any:
        """Return the value as this path settles on it: one option of a `Choice`, or one shape of a `Cropped`."""
        if type(value := self._option(value)) is not Cropped:
            return value
        return value.view(tuple(map(self._settle_length, value.lengths, value.whole.shape, strict=True)))

    def one_or_cropped(self, value: Any) -> Any:
        """Do what `one` does, but leave a `Cropped` as it is."""
        return value if type(value := self._option(value)) is Cropped else self.one(value)

    def _option(self, value: Any) -> Any:
        return value.options[self.settle(value.index, len(value.options))] if type(value) is Choice else value

    def _settle_length(self, length: Lane, most: int) -> int:
        if most > FEW and length.constant is None and length.node not in self.facts:
            room, event = self.limit("an array's length", self.place)
            self.report(event, length > (most := min(most, room)))
        return self.settle(length, most + 1)

    def deciding(self, work: Callable[[], Any]) -> Any:
        """Do work that may `settle` indices, which it must do before its first write."""
        try:
            return work()
        except Undecided as undecided:
            index, count = undecided.index, undecided.count
        return self._fork([(index == i, {index.node: i}, lambda: self.deciding(work)) for i in range(count)])

    def present(self, value: Any, error: str) -> Any:
        """Return the value, and report an error where it is `ABSENT`, as the real environment would raise one."""
        if value is ABSENT:
            self.fail(error)
        if not may_be_absent(value):
            return value
        self.require(~is_absent(value), error)
        return without_absent(value)

    def leave(self, exits: Exits, value: Any = None) -> NoReturn:
        exits.paths.append((Path(self.guard, self.store, self.facts), value))
        raise PathEnded

    def gather(self, exits: Exits, work: Callable[[], Any]) -> Any:
        """Do work whose paths may leave by `exits`, and go on with all of them and the one that reaches its end."""
        start, waiting = Path(self.guard, self.store, self.facts), self._waiting_paths()
        self.open_exits.append(exits)
        try:
            value = work()
            if not exits.paths:
                return value
            self.leave(exits, value)
        except PathEnded:
            self.facts = start.facts
        finally:
            self.open_exits.pop()
        return self._rejoin([(path.guard, path, value) for path, value in exits.paths], start, waiting)

    def _fork(self, ways: Iterable[tuple[Lane, dict[Node, Any], Callable[[], Any]]]) -> Any:
        start, ends, waiting = Path(self.guard, self.store, self.facts), [], self._waiting_paths()
        for condition, facts, work in ways:
            self.facts = start.facts
            if (condition := self.known(condition)).constant is not None and not condition.constant:
                continue
            self.budget.spend(4 + len(start.store) // 32)
            self.guard = start.guard & condition
            self.store, self.facts = dict(start.store), start.facts | facts | _implied(condition.node, True)
            with suppress(PathEnded):
                value = work()
                ends.append((condition, Path(self.guard, self.store, self.facts), value))
        self.facts = start.facts
        return self._rejoin(ends, start, waiting)

    def _waiting_paths(self) -> int:
        return sum([len(exits.paths) for exits in self.open_exits])

    def _rejoin(self, ends: list[tuple[Lane, Path, Any]], start: Path, waiting: int) -> Any:
        """If no path has left for an outer exit, all go on. One that met an error has reported it, and may too."""
        result = self.meet(ends)
        if self._waiting_paths() == waiting:
            self.guard = start.guard
        return result

    def meet(self, ends: list[tuple[Lane, Path, Any]]) -> Any:
        """Go on with the merger of these paths, of which each is taken where its condition holds."""
        if not ends:
            raise PathEnded
        _, (guard, store, facts), result = ends.pop()
        self.facts = self.facts if ends else facts
        for condition, path, value in reversed(ends):
            changed = [location for location, held in path.store.items() if store.get(location, ABSENT) is not held]
            for location in changed + [location for location in store if location not in path.store]:
                sides = [
                    side[location] if location in side else self.first_value(location) for side in (store, path.store)
                ]
                store[location] = pick(
                    list(map(self.versions.latest, sides, (guard, path.guard), strict=True)), condition
                )
            self.budget.spend(len(changed) + len(store) // 32)
            guard, result = guard | path.guard, pick([result, value], condition)
        self.guard, self.store = guard, store
        return result


def is_absent(value: Any) -> Lane:
    if type(value) is Choice:
        places = [place for place, option in enumerate(value.options) if option is ABSENT]
        return value.index == places[0] if places else lane(False, BOOL)
    return lane(value is ABSENT, BOOL)


def without_absent(value: Any) -> Any:
    """Return the value, for a use in which it is not `ABSENT`."""
    if type(value) is not Choice or not may_be_absent(value):
        return value
    other = next(option for option in value.options if option is not ABSENT)
    return pick([other if option is ABSENT else option for option in value.options], value.index)


def _implied(condition: Node, holds: bool) -> dict[Node, Any]:
    if condition.operation == "invert":
        return _implied(condition.operands[0], not holds)
    facts: dict[Node, Any] = {condition: holds}
    if condition.operation == ("bitwise_and" if holds else "bitwise_or"):
        facts |= dict.fromkeys(condition.operands, holds)
    return facts
