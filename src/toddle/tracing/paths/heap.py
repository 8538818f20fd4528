"""The real objects as the interpreter sees them: under a store of its own writes, which leaves them as they were."""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable
from operator import is_
from types import CellType, FunctionType, MemberDescriptorType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from toddle.tracing.errors import Untraceable
from toddle.tracing.paths.budget import charge
from toddle.tracing.paths.cells import Cells, check_is_numeric
from toddle.tracing.paths.values import ABSENT, NUMBER_KINDS, Entries, Items

Location = tuple[int, str]
"""An object's `id`, and an attribute's name or `CONTENTS`. A module's variables belong to its `__dict__`."""
CONTENTS = "[]"
SETS = (set, frozenset)
SEQUENCES, MAPPINGS = (list, deque, *SETS), (dict, OrderedDict, defaultdict)
HEAP_TYPE = 1 << 9
"""The flag of a class that was made at run time, whose attributes may change."""
_FOREIGN = ("toddle.tracing", "pandas", "builtins")


class Heap:
    def __init__(self) -> None:
        self.store: dict[Location, Any] = {}
        self.owners: dict[int, Any] = {}
        """Keeps each object that has a location alive, so that its `id` stays its own."""
        self.made: set[int] = set()
        """The objects that the interpreter made."""
        self.read_only: dict[int, str] = {}
        """Arrays that stand for memory which a write would not reach, each with what that is."""
        self.snapshots: dict[int, list[tuple[np.ndarray, Any]]] = {}
        """Arrays that stand for views, each with the arrays that own the memory, and what those held at the time."""
        self.reads: set[Location] = set()
        self.names: dict[int, str] = {}
        """The names under which containers were found, for messages."""
        self.written: set[int] = set()
        self.copied: dict[int, Location] = {}
        """The objects that were made again from the state, each with the location that held it."""
        self.real_reads: dict[Location, None] = {}
        self._forbidden: dict[str, np.ndarray] = {}
        self._real_objects: set[int] = set()
        self._first: dict[Location, Any] = {}
        self.scratch = self.new(SimpleNamespace())
        """Holds what the interpreter itself keeps apart for each path."""

    def read(self, owner: Any, name: str = CONTENTS) -> Any:
        self.reads.add(location := (id(owner), name))
        if location in self.store:
            return self.store[location]
        self.owners[location[0]] = owner
        return self.first_value(location)

    def first_value(self, location: Location) -> Any:
        """Return what the location holds where no write has reached."""
        if location not in self._first:
            self._first[location] = real_value(self.owners[location[0]], location[1])
            self.note_read(location)
            if location[0] not in self.made:
                held = self._first[location]
                parts = held.values if type(held) is Items else held.values() if type(held) is Entries else [held]
                self.note_real(parts)
                if location[1] != CONTENTS:
                    self.names.setdefault(id(held), location[1])
        return self._first[location]

    def note_real(self, values: Iterable[Any]) -> None:
        self._real_objects.update(map(id, values))

    def was_read(self, value: Any) -> bool:
        """Return whether a real location holds this very object."""
        return id(value) in self._real_objects

    def note_read(self, location: Location) -> None:
        if location[0] not in self.made and location not in self.real_reads:
            self.real_reads[location] = None
            self._check_is_allowed(location)

    def forbid(self, memory: dict[str, np.ndarray]) -> None:
        """Refuse every read of these arrays, past or future, through any view. Each key is the reason."""
        self._forbidden |= memory
        for location in self.real_reads:
            self._check_is_allowed(location)

    def _check_is_allowed(self, location: Location) -> None:
        if type(array := self.owners.get(location[0])) is np.ndarray and array.base is not None:
            for reason, memory in self._forbidden.items():
                if np.may_share_memory(array, memory):
                    raise Untraceable(reason)

    def write(self, owner: Any, name: str, value: Any) -> None:
        if id(owner) in self.read_only:
            raise Untraceable(f"it writes to {self.read_only[id(owner)]}")
        self.owners[id(owner)] = owner
        self.written.add(id(owner))
        self.store[id(owner), name] = value

    def new(self, made: Any, contents: Any = None) -> Any:
        """Note an object as the interpreter's own. It starts with `contents`, if not with what it really holds."""
        self.owners[id(made)] = made
        self.made.add(id(made))
        if contents is not None:
            self._first[id(made), CONTENTS] = contents
        return made

    def new_instance(self, kind: Any, attributes: dict[str, Any]) -> Any:
        made = self.new(kind.__new__(kind))
        self._first.update({(id(made), name): value for name, value in attributes.items()})
        return made

    def attributes(self, instance: Any) -> Entries:
        names = [*getattr(instance, "__dict__", ()), *_slots(type(instance)), *fields_of(type(instance))]
        charge((len(self._first) + len(self.store)) / 200)
        names += [name for owner, name in (*self._first, *self.store) if owner == id(instance)]
        values = {name: self.read(instance, name) for name in sorted(set(names))}
        return Entries({name: value for name, value in values.items() if value is not ABSENT})

    def versions_of(self, owner: np.ndarray) -> list[Any]:
        """Return objects of which at least one is replaced whenever the array changes."""
        return [self.store.get((id(owner), CONTENTS))]

    def note_snapshot(self, copy: np.ndarray, owners: Iterable[np.ndarray]) -> None:
        """The copy stands for a view whose place depends on the state. It is right until that memory changes."""
        sources = {id(owner): owner for owner in owners}
        sources |= {id(source): source for key in sources for source, _ in self.snapshots.get(key, ())}
        self.snapshots[id(copy)] = [(owner, self.versions_of(owner)) for owner in sources.values()]
        self.read_only[id(copy)] = "a view of an array, whose place varies"

    def is_untouched(self, container: Any) -> bool:
        """Return whether a list, dict or array holds just what the real one does."""
        location = id(container), CONTENTS
        for owner, held in self.snapshots.get(id(container), ()):
            if len(now := self.versions_of(owner)) != len(held) or not all(map(is_, now, held, strict=True)):
                raise Untraceable("it changes an array while it uses a view of it whose place varies. Copy the view")
        if type(container) is np.ndarray and container.base is not None:
            self._check_is_not_aliased(container)
        if location in self.store or (location[0] in self.made and location in self._first):
            return False
        self.owners[location[0]] = container
        self.note_read(location)
        return True

    def _check_is_not_aliased(self, array: np.ndarray) -> None:
        """Arrays on a library's memory, such as MuJoCo's, can overlap though neither is a view of the other."""
        for key, _ in self.store:
            other = self.owners[key]
            is_sibling = type(other) is np.ndarray and other.base is array.base and other is not array
            if is_sibling and np.may_share_memory(array, other):
                names = " and ".join(f"`{self.names.get(id(x), 'an array')}`" for x in (array, other))
                raise Untraceable(f"{names} share their memory. Take the view anew each time that it is used")


def fields_of(kind: type) -> tuple[str, ...]:
    """Return the attributes that are the whole state of a compiled class whose methods are written out in Python."""
    return ("x", "y", "w", "h") if kind.__name__ == "Rect" and kind.__module__.startswith("pygame") else ()


def _slots(kind: type) -> list[str]:
    return [name for base in kind.__mro__[:-1] for name, x in vars(base).items() if _is_slot(name, x)]


def _is_slot(name: str, value: Any) -> bool:
    return type(value) is MemberDescriptorType and name not in ("__dict__", "__weakref__")


def real_value(owner: Any, name: str) -> Any:
    """Return what a location really holds now."""
    if name == CONTENTS:
        if isinstance(owner, np.ndarray):
            check_is_numeric(owner)
            return Cells(owner.flatten("K"))
        return Entries(owner) if isinstance(owner, dict) else Items(tuple(owner), len(owner))
    if type(owner) is dict:
        return owner.get(name, ABSENT)
    if type(owner) is CellType:
        return owner.cell_contents
    if not isinstance(owner, type) and isinstance(getattr(type(owner), name, None), MemberDescriptorType | property):
        return getattr(owner, name, ABSENT)
    return getattr(owner, name) if name in fields_of(type(owner)) else getattr(owner, "__dict__", {}).get(name, ABSENT)


def form_of(value: Any) -> tuple[Any, ...] | None:
    """Return what it takes to make an object like this one, or None if that cannot be done."""
    kind = type(value)
    if kind is np.ndarray:
        return (kind, value.shape, value.dtype, _axes_in_memory(value)) if value.dtype.type in NUMBER_KINDS else None
    if kind in (deque, defaultdict):
        return kind, value.maxlen if kind is deque else value.default_factory
    ordinary = kind.__new__ is object.__new__ and kind not in (FunctionType, MethodType)
    if (
        kind in (*SEQUENCES, *MAPPINGS, SimpleNamespace)
        or fields_of(kind)
        or (ordinary and not getattr(kind, "__module__", "builtins").startswith(_FOREIGN))
    ):
        return (kind,)
    return None


def _axes_in_memory(array: np.ndarray) -> tuple[int, ...]:
    """Order the axes from the outermost in. Only floats keep their order, since that of their sums follows it."""
    if array.dtype.kind != "f" or array.flags.c_contiguous:
        return tuple(range(array.ndim))
    return tuple(np.argsort(np.negative(np.empty_like(array).strides), stable=True).tolist())


def empty_like(form: tuple[Any, ...]) -> Any:
    """Return an object of that form that holds nothing, or zeros."""
    kind, *details = form
    if kind is np.ndarray:
        shape, dtype, axes = details
        return np.zeros_like(np.empty([shape[axis] for axis in axes], bool).transpose(np.argsort(axes)), dtype)
    return deque(maxlen=details[0]) if kind is deque else kind(*details) if details else kind.__new__(kind)
