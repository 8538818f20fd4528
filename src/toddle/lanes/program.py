"""A finished graph: the operations that its outputs need, in order, with dead code left out."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from toddle.lanes.graph import Graph, Node
from toddle.lanes.operations import FLOAT32, OPERATIONS
from toddle.lanes.values import Lane, lane


class Instruction(NamedTuple):
    """A node whose operands are places in its program. An input's `detail` is its number."""

    operation: str
    dtype: np.dtype
    operands: tuple[int, ...]
    detail: Any


@dataclass(frozen=True, eq=False)
class InnerProgram:
    """The `detail` of a loop or a skippable block."""

    program: Program
    turns: int
    """The most times that it runs."""
    usual_turns: float
    """The number of turns that the count of operations assumes."""


@dataclass(frozen=True, eq=False)
class Program:
    input_types: tuple[np.dtype, ...]
    instructions: list[Instruction]
    outputs: list[int]

    @staticmethod
    def trace(
        function: Callable[..., Iterable[Any]], input_types: Iterable[Any], float_type: np.dtype = FLOAT32
    ) -> Program:
        """Run `function` once, on a lane value of each type. Plain numbers among its results become floats."""
        with Graph(float_type).recording() as graph:
            inputs = [graph.input(np.dtype(dtype)) for dtype in input_types]
            results = function(*map(Lane, inputs))
            return Program.closed(graph, inputs, [(x if isinstance(x, Lane) else lane(x)).node for x in results])

    @staticmethod
    def closed(graph: Graph, inputs: Sequence[Node], outputs: Sequence[Node]) -> Program:
        """The program of a graph that may use nothing but its inputs."""
        program, borrowed = Program.of(graph, inputs, outputs)
        if borrowed:
            raise TypeError("a lane value was kept after the call that made it. Keep it in the state instead")
        return program

    @staticmethod
    def of(graph: Graph, inputs: Sequence[Node], outputs: Sequence[Node]) -> tuple[Program, list[Node]]:
        """Return a graph's program, and the nodes that it takes from outer graphs, which are its last inputs."""
        numbers = {node: number for number, node in enumerate(inputs)}
        places: dict[Node, int] = {}
        instructions: list[Instruction] = []

        def place(node: Node) -> int:
            """An input or a constant is listed just before its first use, so that it is not loaded too early."""
            if node not in places:
                if node.operation != "constant" and (node in numbers or node.graph is not graph):
                    entry = Instruction("input", node.dtype, (), numbers.setdefault(node, len(numbers)))
                else:
                    entry = Instruction(node.operation, node.dtype, tuple(map(place, node.operands)), node.detail)
                places[node] = len(instructions)
                instructions.append(entry)
            return places[node]

        for node in needed_nodes(graph, outputs):
            if node.operation != "input":
                place(node)
        results = [place(node) for node in outputs]
        return Program(tuple(node.dtype for node in numbers), instructions, results), list(numbers)[len(inputs) :]

    @property
    def output_types(self) -> list[np.dtype]:
        return [self.instructions[place].dtype for place in self.outputs]

    @cached_property
    def size(self) -> int:
        """The number of its instructions, including those of its loops and blocks."""
        return sum(detail.program.size if isinstance(detail, InnerProgram) else 1 for *_, detail in self.instructions)

    @cached_property
    def operations(self) -> float:
        """About how many float32 multiply-adds take as long as this program."""
        return sum(
            detail.usual_turns * detail.program.operations
            if isinstance(detail, InnerProgram)
            else OPERATIONS[operation].cost * (2 if dtype.itemsize == 8 else 1)
            for operation, dtype, _, detail in self.instructions
        )

    def equals(self, other: Program) -> bool:
        """Whether both have the same instructions and constants. Tables are equal only if they are one table."""
        return self._outline == other._outline

    @cached_property
    def _outline(self) -> tuple[Any, ...]:
        def plain(detail: Any) -> Any:
            if isinstance(detail, InnerProgram):
                return detail.turns, detail.program._outline
            return detail.tobytes() if isinstance(detail, np.generic) else detail

        return self.outputs, [
            instruction._replace(detail=plain(instruction.detail)) for instruction in self.instructions
        ]

    def run[V](
        self,
        read: Callable[[int], V],
        perform: Callable[[Instruction, list[V]], V],
        write: Callable[[int, V], None] | None = None,
    ) -> list[V]:
        """Compute the outputs on any kind of value. `write` is told of each output as soon as it is known."""
        readers = defaultdict(list)
        for number, place in enumerate(self.outputs if write else ()):
            readers[place].append(number)
        values: list[Any] = []
        for place, instruction in enumerate(self.instructions):
            if instruction.operation == "input":
                values.append(read(instruction.detail))
            elif instruction.operation == "result":
                values.append(values[instruction.operands[0]][instruction.detail])
            else:
                values.append(perform(instruction, [values[operand] for operand in instruction.operands]))
            if write and place in readers:
                for number in readers[place]:
                    write(number, values[place])
        return [values[place] for place in self.outputs]


def needed_nodes(graph: Graph, outputs: Iterable[Node]) -> list[Node]:
    """The nodes of `graph` that the outputs depend on, in the order of their recording."""
    found: set[Node] = set()
    waiting = list(outputs)
    while waiting:
        if (node := waiting.pop()).graph is graph and node not in found:
            found.add(node)
            waiting += node.operands
    return sorted(found, key=lambda node: node.serial)
