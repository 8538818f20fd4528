"""The typed graph that lane values record. Equal subexpressions become one node as they are recorded."""

import math
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import Any
from weakref import ref

import numpy as np

from toddle.lanes.operations import COMMUTATIVE, FLOAT32

_serials = count()
_constants: dict[tuple[np.dtype, bytes], ref[Node]] = {}
"""The constants' nodes. A `WeakValueDictionary` would run Python callbacks, in which Ctrl-C is lost."""
_MOST_CONSTANTS = 100_000
"""Past this count, constants that nothing uses any more are forgotten as an outermost recording ends."""
_recording: ContextVar[Graph] = ContextVar("graph")


class Node:
    """One operation's value in each lane. `detail` is what else the operation needs: a constant's number, say."""

    __slots__ = ("__weakref__", "constant", "detail", "dtype", "graph", "operands", "operation", "serial")

    def __init__(
        self, operation: str, dtype: np.dtype, operands: tuple[Node, ...], detail: Any, graph: Graph | None
    ) -> None:
        self.operation, self.dtype, self.operands, self.detail, self.graph = operation, dtype, operands, detail, graph
        self.serial = next(_serials)
        self.constant = detail if operation == "constant" else None
        """The NumPy scalar that every lane holds, or None."""


def constant(number: Any, dtype: np.dtype) -> Node:
    """Return a constant's node. Constants belong to no graph, and equal ones are one node."""
    # Most numbers cannot overflow, and silencing NumPy would take longer than all the rest.
    # Comparing a NaN would raise a flag that an enclosing ufunc then warns of.
    if type(number) is dtype.type or _is_small(number):
        scalar = dtype.type(number)
    else:
        with np.errstate(over="ignore"):
            scalar = dtype.type(number)
    key = dtype, scalar.tobytes()
    if (known := _constants.get(key)) is None or (node := known()) is None:
        node = Node("constant", dtype, (), scalar, None)
        _constants[key] = ref(node)
    return node


def _is_small(number: Any) -> bool:
    return (type(number) in (int, bool) or (type(number) is float and math.isfinite(number))) and abs(number) < 1e4


class Graph:
    """The nodes of a function, or of a loop's or a block's body, which may also use those of the graphs around it."""

    def __init__(self, float_type: np.dtype = FLOAT32, outer: Graph | None = None) -> None:
        self.float_type = float_type
        """The type of a float that no operand decides."""
        self.outer = outer
        self.fast_math: bool = outer.fast_math if outer else False
        self._known: dict[Hashable, Node] = {}

    @property
    def outermost(self) -> Graph:
        return self.outer.outermost if self.outer else self

    def input(self, dtype: np.dtype) -> Node:
        return Node("input", dtype, (), None, self)

    def node(self, operation: str, dtype: np.dtype, operands: tuple[Node, ...], detail: Hashable = None) -> Node:
        """Return the node for this operation on these operands, which is new only if there is none yet."""
        key = operation, dtype, frozenset(operands) if operation in COMMUTATIVE else operands, detail
        graph: Graph | None = self
        while graph:
            if node := graph._known.get(key):
                return node
            graph = graph.outer
        node = self._known[key] = Node(operation, dtype, operands, detail, self)
        return node

    @contextmanager
    def recording(self) -> Iterator[Graph]:
        token = _recording.set(self)
        try:
            yield self
        finally:
            _recording.reset(token)
            if len(_constants) > _MOST_CONSTANTS and _recording.get(None) is None:
                for key in [key for key, known in list(_constants.items()) if known() is None]:
                    _constants.pop(key, None)


def current_graph() -> Graph:
    try:
        return _recording.get()
    except LookupError:
        raise TypeError("a lane value was kept after the call that made it. Keep it in the state instead") from None


@contextmanager
def fast_math(allowed: bool = True) -> Iterator[None]:
    """What is recorded inside may round otherwise than Python does, for speed.

    A product and a sum round once, a division by a constant becomes a product, zero times anything is zero, and `sin`,
    `cos` and `wrap_angle` hold only for angles up to 10,000. The result still depends on the lane's operands alone.
    """
    graph = current_graph()
    before, graph.fast_math = graph.fast_math, allowed
    try:
        yield
    finally:
        graph.fast_math = before
