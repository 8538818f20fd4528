"""The user's lines as the interpreter ran them: those that it reached, and the line behind each node of the graph."""

import ast
import linecache
import re
import sys
import threading
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from types import CodeType
from typing import Any

from toddle.lanes.graph import Node, current_graph
from toddle.lanes.operations import BOOL
from toddle.tasks.events import Event, Place

_TOOL = 4
"""Python sets aside the other numbers, but for 3, for debuggers, coverage tools and profilers."""
_in_use = threading.RLock()
_MOST_NAMED_LINES, _MOST_SEARCHED_NODES = 2, 200


@contextmanager
def monitored(event: int, callback: Callable[..., None], codes: Collection[CodeType] | None = None) -> Iterator[None]:
    """Call back at each such event of this thread, in the given code or else in all code."""
    monitoring, thread = sys.monitoring, threading.get_ident()

    def in_this_thread(*details: Any) -> None:
        if threading.get_ident() == thread:
            callback(*details)

    with _in_use:
        monitoring.use_tool_id(_TOOL, "toddle")
        try:
            monitoring.register_callback(_TOOL, event, in_this_thread)
            if codes is None:
                monitoring.set_events(_TOOL, event)
            for code in codes or ():
                monitoring.set_local_events(_TOOL, code, event)
            yield
        finally:
            monitoring.free_tool_id(_TOOL)


def definition_of(owner: Any, name: str) -> Place | None:
    """Return the line that defines a method, if it is Python."""
    code = getattr(getattr(owner, name), "__code__", None)
    return Place(code.co_filename, code.co_firstlineno) if code else None


def own_line(statement: ast.stmt, file: str) -> Place | None:
    """Return the statement's place if it begins its line. Python then reports the line only when it runs."""
    # A condition that begins on a later line may leave none of its code on the first.
    if _has_no_code(statement) or getattr(statement, "test", statement).lineno != statement.lineno:
        return None
    before = linecache.getline(file, statement.lineno)[: statement.col_offset]
    return Place(file, statement.lineno) if before.isspace() else None


def _has_no_code(statement: ast.stmt) -> bool:
    is_annotation = isinstance(statement, ast.AnnAssign) and statement.value is None
    return is_annotation or isinstance(statement, ast.Global | ast.Nonlocal)


def _with_inner(codes: Iterable[Any]) -> list[CodeType]:
    """Add the code of each function that is defined inside these."""
    return [each for code in codes if type(code) is CodeType for each in (code, *_with_inner(code.co_consts))]


@dataclass
class Coverage:
    """What one run of `reset` or `step` in the interpreter reached, on any of its paths."""

    functions: dict[CodeType, ast.AST] = field(default_factory=dict)
    reached: set[Place] = field(default_factory=set)
    arms: dict[Event, Place | None] = field(default_factory=dict)
    """The first line of each branch of an `if`. It is None where that line can run without the event."""

    def first_lines(self) -> list[Place]:
        """Return the definition of the outermost function, if there is one."""
        return [Place(code.co_filename, code.co_firstlineno) for code in self.functions][:1]

    def unreached(self) -> set[Place]:
        """Return the statements of these functions that compiled code does not hold."""
        places = (
            own_line(node, code.co_filename)
            for code, definition in self.functions.items()
            for node in ast.walk(definition)
            if isinstance(node, ast.stmt) and node is not definition
        )
        return {place for place in places if place and place not in self.reached}

    @contextmanager
    def watching(self) -> Iterator[set[Place]]:
        """Yield a set that collects the lines of these functions which really run."""
        ran: set[Place] = set()
        codes = _with_inner(self.functions)
        with monitored(sys.monitoring.events.LINE, lambda code, line: ran.add(Place(code.co_filename, line)), codes):
            yield ran


class Origins:
    """Nodes are numbered as they are recorded, so it is enough to note the number whenever the line changes."""

    def __init__(self) -> None:
        self._serials: list[int] = []
        self._places: list[Place | None] = []
        self.functions: dict[CodeType, ast.AST] = {}
        """The user's functions that any pass has run."""
        self.seeding: Place | None = None
        """The last line that seeded a generator."""

    def mark(self, place: Place | None) -> None:
        """The nodes that are recorded from now on come from this line."""
        if not self._places or place != self._places[-1]:
            self._serials.append(current_graph().input(BOOL).serial)
            self._places.append(place)

    def behind(self, reason: str) -> Place | None:
        """Return the line that has most to do with a refusal of the whole environment."""
        if "seed" in reason:
            return self.seeding
        names = re.findall(r"(?:`|through )(\w+)", reason)
        uses = [
            (names.index(name), not isinstance(node.ctx, ast.Store), Place(code.co_filename, node.lineno))
            for code, definition in self.functions.items()
            for node in ast.walk(definition)
            if isinstance(node, ast.Attribute | ast.Name)
            and (name := node.attr if isinstance(node, ast.Attribute) else node.id) in set(names) - {"reset"}
        ]
        return min(uses)[-1] if uses else self._busiest()

    def _busiest(self) -> Place | None:
        """Return the line that recorded the most nodes."""
        counts = Counter[Place]()
        for place, (first, end) in zip(self._places, pairwise(self._serials), strict=False):
            if place:
                counts[place] += end - first
        return max(counts, key=counts.__getitem__, default=None)

    def of(self, node: Node) -> list[Place]:
        """Return the lines that compute a value or choose between its alternatives. The last to run come first."""
        places, nodes = dict[Place, None](), [node]
        for each in nodes:
            if each.operation in ("where", "convert") and len(nodes) < _MOST_SEARCHED_NODES:
                nodes += each.operands
            elif each.operands and (mark := bisect(self._serials, each.serial)) and (place := self._places[mark - 1]):
                places[place] = None
        return list(places)[:_MOST_NAMED_LINES]
