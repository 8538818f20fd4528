"""The variables of one call. They live in the heap, so that paths merge them as they merge everything else."""

import builtins
from dataclasses import dataclass, field
from types import CellType, FunctionType
from typing import Any

from toddle.tasks.events import Place
from toddle.tracing.known.generators import stand_in_for
from toddle.tracing.known.source import Parsed
from toddle.tracing.objects.attributes import read_variable
from toddle.tracing.paths.trace import Exits, Trace
from toddle.tracing.paths.values import ABSENT


@dataclass(eq=False)
class CallFrame:
    function: FunctionType
    """The real function, or the one that the lambda or comprehension stands in."""
    local_names: frozenset[str]
    global_names: frozenset[str] = frozenset()
    outer: CallFrame | None = None
    line: int = 0
    first_argument: Any = None
    returns: Exits = field(default_factory=Exits)
    loops: list[tuple[Exits, Exits]] = field(default_factory=list)
    """Where `break` and `continue` go, for each loop that is running."""
    captured: bool = False
    """Whether a function that was defined here may use its variables after it has returned."""

    @property
    def place(self) -> Place:
        return Place(self.function.__code__.co_filename, self.line)

    @property
    def is_toddles(self) -> bool:
        """Whether the function is one of the stand-ins that are written out in Python, or SciPy's part of one."""
        return (self.function.__module__ or "").startswith(("toddle.tracing.", "scipy."))

    def private(self, name: str) -> str:
        """Return an attribute's name as Python rewrites it inside a class."""
        classes = self.function.__qualname__.split(".<locals>")[-1].split(".")[:-1]
        return f"_{classes[-1].lstrip('_')}{name}" if classes and name[:2] == "__" != name[-2:] else name

    def home_of(self, name: str) -> tuple[Any, str]:
        """Return the owner and the name under which a variable is in the heap."""
        if name in self.global_names:
            return self.function.__globals__, name
        if name in self.local_names:
            return self, f"${name}"
        if self.outer:
            return self.outer.home_of(name)
        if name in (free := self.function.__code__.co_freevars):
            return (self.function.__closure__ or ())[free.index(name)], "cell_contents"
        return self.function.__globals__, name

    def read(self, trace: Trace, name: str) -> Any:
        owner, key = self.home_of(name)
        if type(owner) is CallFrame:
            trace.reads.add(location := (id(owner), key))
            value = trace.store.get(location, ABSENT)
        elif type(owner) is CellType:
            value = stand_in_for(trace.read(owner, key))
        elif (value := read_variable(trace, owner, key)) is ABSENT:
            value = getattr(builtins, name, ABSENT)
        return trace.present(value, f"{name} had no value")

    def write(self, trace: Trace, name: str, value: Any) -> None:
        trace.write(*self.home_of(name), value)

    def forget(self, trace: Trace) -> None:
        """Drop the frame's variables, so that later branches need not merge them."""
        for name in () if self.captured else self.local_names:
            trace.store.pop((id(self), f"${name}"), None)


@dataclass(frozen=True, eq=False)
class Closure:
    """A function or lambda that the interpreter defined."""

    parsed: Parsed
    frame: CallFrame
    defaults: dict[str, Any]

    def __call__(self) -> None:
        """Only the interpreter calls it. This makes `callable` true."""
        raise NotImplementedError
