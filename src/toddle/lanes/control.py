"""Loops, skippable blocks, look-ups and calls. None lets a lane's result depend on its neighbours."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from toddle.lanes.folding import record
from toddle.lanes.graph import Graph, Node, constant, current_graph
from toddle.lanes.operations import BOOL, INT32
from toddle.lanes.program import InnerProgram, Instruction, OpenLoop, Program
from toddle.lanes.values import Lane, lane, select

_MOST_COMPARED_ENTRIES = 4
"""Up to this many entries, comparing the index with each is quicker than reading memory."""
USUAL_TURNS = 4


@dataclass(frozen=True, eq=False)
class LookupTable:
    """Constants to look up, of a type that has 32 or 64 bits. Look-ups in one `LookupTable` share its memory."""

    entries: np.ndarray

    @property
    def address(self) -> int:
        return self.entries.ctypes.data


def results_of(operation: str, operands: Sequence[Node], detail: Hashable, types: Sequence[np.dtype]) -> list[Lane]:
    """Record an operation that has several results."""
    graph = current_graph()
    whole = graph.node(operation, BOOL, tuple(operands), detail)
    return [Lane(graph.node("result", dtype, (whole,), number)) for number, dtype in enumerate(types)]


def when(condition: Any, body: Callable[[], Sequence[Any]], otherwise: Sequence[Any], rare: bool = False) -> list[Any]:
    """Return `body()` where the condition holds, and `otherwise` elsewhere. The body is skipped if no lane needs it."""
    if not isinstance(condition, Lane) or condition.constant is not None:
        return list(body() if condition else otherwise)
    defaults = _as_lanes(otherwise)
    with _inner_graph().recording() as graph:
        outputs = [lane(value, default.type).node for value, default in zip(body(), defaults, strict=True)]
    return _block(condition, graph, outputs, defaults, rare)


def only_where(condition: Any, body: Callable[[], Sequence[Any]], rare: bool = False) -> list[Any]:
    """Return `body()` where the condition holds, at no cost if it holds in no lane.

    The other lanes get undefined values, so whatever uses the results must discard those lanes by the same condition.
    """
    if not isinstance(condition, Lane) or condition.constant is not None:
        return list(body())
    with _inner_graph().recording() as graph:
        values = list(body())
    inner = [number for number, value in enumerate(values) if isinstance(value, Lane) and value.node.graph is graph]
    defaults = [Lane(current_graph().node("undefined", values[number].type, ())) for number in inner]
    results = _block(condition, graph, [values[number].node for number in inner], defaults, rare)
    for number, result in zip(inner, results, strict=True):
        values[number] = result
    return values


def _block(condition: Lane, graph: Graph, outputs: list[Node], defaults: list[Lane], rare: bool) -> list[Lane]:
    changed = [number for number, default in enumerate(defaults) if outputs[number] is not default.node]
    program, borrowed = Program.of(graph, [], [outputs[number] for number in changed])
    operands = [condition.astype(BOOL).node, *(defaults[number].node for number in changed), *borrowed]
    results = results_of("when", operands, InnerProgram(program, 1, 0 if rare else 1), program.output_types)
    for number, result in zip(changed, results, strict=True):
        defaults[number] = result
    return defaults


def loop(
    body: Callable[..., tuple[Sequence[Any], Any]], values: Sequence[Any], turns: int, usual_turns: float = USUAL_TURNS
) -> list[Lane]:
    """Repeat `values, again = body(*values)` at least once and at most `turns` times.

    A lane keeps the values of the turn in which its `again` was first false. With `again` True, the loop just counts.
    """
    return _loop(body, _as_lanes(values), lane(True, BOOL), turns, usual_turns)


def rarely(condition: Any, body: Callable[..., Sequence[Any]], values: Sequence[Any]) -> list[Lane]:
    """Return `body(*values)` where the condition holds, and `values` elsewhere. Unlike `when`, it takes memories."""
    return _loop(lambda *own: (body(*own), False), _as_lanes(values), lane(condition, BOOL), 1, 0)


def _loop(
    body: Callable[..., tuple[Sequence[Any], Any]], first: list[Lane], start: Lane, turns: int, usual_turns: float
) -> list[Lane]:
    with _inner_graph().recording() as graph:
        inputs = [Lane(graph.input(value.type)) for value in first]
        following, again = body(*inputs)
        following, again = [lane(x, own.type) for x, own in zip(following, inputs, strict=True)], lane(again, BOOL)
    return carried(graph, list(zip(inputs, first, following, strict=True)), again, start, turns, usual_turns)


def carried(
    graph: Graph,
    values: Sequence[tuple[Lane, Lane, Lane]],
    again: Lane,
    start: Lane,
    turns: int,
    usual_turns: float = USUAL_TURNS,
) -> list[Lane]:
    """Make a loop of a body that has been recorded, and return its results. Only the lanes that `start` take a turn.

    Each of the `values` is an input of the body, its value in the first turn, and its value in the following one.
    """
    inputs, first, following = ([row[column].node for row in values] for column in range(3))
    if start.constant is not None and not start.constant:
        return list(map(Lane, first))
    usual = turns if again.constant else min(turns, usual_turns)
    whole = OpenLoop(graph, inputs, first, following, start.node, again.node, turns, usual)
    return list(map(Lane, whole.results(current_graph())))


def lookup(entries: Any, index: Any) -> Any:
    """Return `entries[index]`, of numbers or lane values. An index outside the range takes the nearest end."""
    size = len(entries.entries if isinstance(entries, LookupTable) else entries)
    if not isinstance(index, Lane) or index.constant is not None:
        place = int(min(max(np.nan_to_num(float(index)), 0), size - 1))
        return (
            lane(entries.entries[place], entries.entries.dtype) if isinstance(entries, LookupTable) else entries[place]
        )
    if not isinstance(entries, LookupTable):
        if np.ndim(entries[0]):
            return [lookup(column, index) for column in zip(*entries, strict=True)]
        if size <= _MOST_COMPARED_ENTRIES or any(isinstance(entry, Lane) for entry in entries):
            return _search(list(entries), index, 0)
        entries = LookupTable(np.array(entries, current_graph().float_type))
    inside = select(index > 0, select(index < size - 1, index, size - 1), 0)
    return Lane(record("lookup", entries.entries.dtype, (inside.astype(INT32).node,), entries))


def _search(entries: list[Any], index: Lane, first: int) -> Any:
    if len(entries) == 1:
        return entries[0]
    half = len(entries) // 2
    return select(
        index >= first + half, _search(entries[half:], index, first + half), _search(entries[:half], index, first)
    )


def call(
    program: Program, arguments: Sequence[Any], replacements: Mapping[str, Callable[..., Lane | None]] | None = None
) -> list[Lane]:
    """Record a program's operations on these arguments.

    A replacement takes an operation's `detail` and operands, and may record something else in its place.
    """

    def perform(instruction: Instruction, operands: list[Any]) -> Any:
        operation, dtype, _, detail = instruction
        if operation == "constant":
            return constant(detail, dtype)
        if operation == "handwritten":
            return [value.node for value in results_of(operation, operands, detail, detail.types)]
        if isinstance(detail, InnerProgram):
            return [value.node for value in _again(operation, detail, list(map(Lane, operands)), replacements)]
        replace = replacements.get(operation) if replacements else None
        replaced = replace(detail, *map(Lane, operands)) if replace else None
        return record(operation, dtype, tuple(operands), detail) if replaced is None else replaced.node

    return list(map(Lane, program.run(lambda i: lane(arguments[i], program.input_types[i]).node, perform)))


def _again(operation: str, body: InnerProgram, operands: list[Lane], replacements: Any) -> list[Lane]:
    """Record a loop or a block anew, so that constants among its operands fold inside it too."""
    count = len(body.program.outputs)
    foldable = [operands[0], *operands[1 + count :]] if operation == "when" else operands[count:]
    if not replacements and all(operand.constant is None for operand in foldable):
        # With the same body, two calls on the same arguments are one node.
        types = body.program.output_types[: count - (operation == "loop")]
        return results_of(operation, [operand.node for operand in operands], body, types)
    if operation == "when":
        defaults, borrowed = operands[1 : 1 + count], operands[1 + count :]
        return when(operands[0], lambda: call(body.program, borrowed, replacements), defaults, not body.usual_turns)

    def turn(*values: Lane) -> tuple[list[Lane], Lane]:
        *following, again = call(body.program, [*values, *operands[count:]], replacements)
        return following, again

    return _loop(turn, operands[1:count], operands[0], body.turns, body.usual_turns)


def _inner_graph() -> Graph:
    outer = current_graph()
    return Graph(outer.float_type, outer)


def _as_lanes(values: Sequence[Any]) -> list[Lane]:
    truths = (bool, np.bool_)
    return [x if isinstance(x, Lane) else lane(x, BOOL if isinstance(x, truths) else None) for x in values]
