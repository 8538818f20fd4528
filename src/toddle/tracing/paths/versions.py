"""Keeping each memory on one chain of writes, so that paths which meet again need not copy it.

A write changes only the lanes of its own path. So another path may go on from the written memory as well as from the
one before, and both then end on the same chain.
"""

from dataclasses import dataclass, field, replace
from typing import Any

from toddle.lanes.graph import Node
from toddle.lanes.values import Lane
from toddle.tracing.paths.cells import Cells
from toddle.tracing.paths.templates import Columns

_DEEPEST_PROOF = 100
_LOGIC = "bitwise_and", "bitwise_or", "invert"
_Truths = dict[Node, bool | None]


@dataclass
class Versions:
    following: dict[Node, tuple[Node, _Truths]] = field(default_factory=dict)
    """The write that follows each memory, with what is known of the conditions wherever that write changes anything."""
    implied: dict[tuple[Node, bool], _Truths] = field(default_factory=dict)

    def note(self, value: Any) -> None:
        """Learn of the writes that led to the memories in a location's value."""
        for memory in value.memories if type(value) is Columns else [value.held] if _is_memory(value) else ():
            node = memory.node
            while (write := _write_of(node)) and self.following.get(write[0], (None,))[0] is not node:
                self.following[write[0]], node = (
                    (node, dict(_implied(write[1], True, self.implied, _DEEPEST_PROOF))),
                    write[0],
                )

    def latest(self, value: Any, guard: Lane) -> Any:
        """Return a location's value, after all the writes that cannot have changed it where the guard holds."""
        if type(value) is Columns:
            memories = tuple(self._latest(memory, guard.node) for memory in value.memories)
            is_same = all(new is old for new, old in zip(memories, value.memories, strict=True))
            return value if is_same else replace(value, memories=memories)
        if _is_memory(value) and (memory := self._latest(value.held, guard.node)) is not value.held:
            return Cells(memory)
        return value

    def _latest(self, memory: Lane, guard: Node) -> Lane:
        while (write := self.following.get(memory.node)) and _truth(guard, write[1], _DEEPEST_PROOF) is False:
            memory = Lane(write[0])
        return memory


def _is_memory(value: Any) -> bool:
    return type(value) is Cells and value.in_memory and not value.is_formula


def _write_of(node: Node) -> tuple[Node, Node] | None:
    """Return the memory that this one was made of, and the condition without which they are the same."""
    if node.operation == "store":
        return node.operands[0], node.operands[3]
    if node.operation == "carried":
        loop, number = node.detail
        return loop.first[number], loop.start
    return None


def _implied(condition: Node, holds: bool, found: dict[tuple[Node, bool], _Truths], depth: int) -> _Truths:
    """Return the truths that follow plainly from the condition. `found` keeps those of the conditions met so far."""
    if (condition, holds) not in found:
        operation, known = condition.operation, dict[Node, Any]()
        if depth and operation in _LOGIC:
            first, *others = (
                _implied(x, holds != (operation == "invert"), found, depth - 1) for x in condition.operands
            )
            is_either = operation == ("bitwise_or" if holds else "bitwise_and")
            known = dict(first.items() & others[0].items()) if is_either else first | (others[0] if others else {})
        found[condition, holds] = known | {condition: holds}
    return found[condition, holds]


def _truth(node: Node, known: _Truths, depth: int) -> bool | None:
    """Work out a condition from the known ones, and add it to them. None means that they do not decide it."""
    if node in known or not depth:
        return known.get(node)
    truth = None
    if node.operation in _LOGIC:
        parts, decisive = (
            [_truth(operand, known, depth - 1) for operand in node.operands],
            node.operation != "bitwise_and",
        )
        truth = decisive if decisive in parts else None if None in parts else not decisive
        truth = not truth if node.operation == "invert" and truth is not None else truth
    elif node.operation == "equal" and node.operands[0].dtype.kind in "iu" and node.operands[1].constant is not None:
        # A whole number that equals one constant equals no other.
        rivals = (other.operands for other, holds in known.items() if holds and other.operation == "equal")
        truth = False if any(a is node.operands[0] and b.constant is not None for a, b in rivals) else None
    known[node] = truth
    return truth
