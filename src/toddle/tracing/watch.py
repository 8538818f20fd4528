"""Noticing what real resets change, among all that a traced step reads."""

from collections.abc import Callable, Iterable
from functools import partial
from operator import is_
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from toddle.tracing.errors import Untraceable
from toddle.tracing.generators import stand_in_for
from toddle.tracing.heap import CONTENTS, HEAP_TYPE, Location, real_value
from toddle.tracing.plain import is_pandas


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
        """`name` is for messages."""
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
        """Whether any more locations have changed."""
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
