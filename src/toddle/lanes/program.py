"""A finished graph: the operations that its outputs need, in order, with dead code left out."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import compress
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from toddle.lanes.graph import Graph, Node
from toddle.lanes.operations import BOOL, FLOAT32, OPERATIONS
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


@dataclass(eq=False)
class OpenLoop:
    """A loop whose results are nodes of their own, each with only the operands that it needs.

    `Program.of` makes one instruction of those that are used, so that dead code is left out of loops too.
    """

    graph: Graph
    inputs: list[Node]
    first: list[Node]
    following: list[Node]
    """These three lists have a node for each value that passes from turn to turn."""
    start: Node
    again: Node
    turns: int
    usual_turns: float

    def results(self, outer: Graph) -> list[Node]:
        return [
            first if following is own else Node("carried", own.dtype, self._operands(number), (self, number), outer)
            for number, (own, first, following) in enumerate(zip(self.inputs, self.first, self.following, strict=True))
        ]

    def closed(self, used: Iterable[int]) -> tuple[InnerProgram, list[Node], list[int]]:
        """Return the body and the operands that give the results of these numbers, and the numbers that it carries."""
        needed = reduce(or_, (self._needs[0][number] for number in used))
        numbers = [number for number in range(len(self.inputs)) if needed >> number & 1]
        # A value that no turn changes is borrowed, which spares a copy if it is a memory.
        kept = [number for number in numbers if self.following[number] is not self.inputs[number]]
        numbers = kept + [number for number in numbers if self.following[number] is self.inputs[number]]
        inputs, outputs = [self.inputs[i] for i in numbers], [*(self.following[i] for i in kept), self.again]
        program, borrowed = Program.of(self.graph, inputs, outputs)
        operands = [self.start, *(self.first[i] for i in numbers), *borrowed]
        return InnerProgram(program, self.turns, self.usual_turns), operands, kept

    def _operands(self, number: int) -> tuple[Node, ...]:
        needs, sources = self._needs
        return self.start, *compress(sources, map(int, reversed(f"{needs[number]:b}")))

    @cached_property
    def _needs(self) -> tuple[list[int], list[Node]]:
        """For each result, a bit for each outer node that it needs in any turn, and those nodes."""
        bits, sources = {node: 1 << number for number, node in enumerate(self.inputs)}, list(self.first)

        def bits_of(node: Node) -> int:
            if node.graph not in (None, self.graph) and node not in bits:
                bits[node] = 1 << len(sources)
                sources.append(node)
            return bits.get(node, 0)

        for node in needed_nodes(self.graph, [*self.following, self.again]):
            bits.setdefault(node, reduce(or_, map(bits_of, node.operands), 0))
        needs = [1 << number | bits_of(node) | bits_of(self.again) for number, node in enumerate(self.following)]
        for through in range(len(needs)):  # This is Warshall's transitive closure.
            needs = [own | needs[through] if own >> through & 1 else own for own in needs]
        return needs, sources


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
        needed, used = needed_nodes(graph, outputs), defaultdict(list)
        for node in needed:
            if node.operation == "carried":
                used[node.detail[0]].append(node.detail[1])
        loops: dict[OpenLoop, tuple[int, list[int]]] = {}

        def result(loop: OpenLoop, number: int) -> Instruction:
            if loop not in loops:
                body, operands, kept = loop.closed(used[loop])
                instructions.append(Instruction("loop", BOOL, tuple(map(place, operands)), body))
                loops[loop] = len(instructions) - 1, kept
            whole, kept = loops[loop]
            return Instruction("result", loop.inputs[number].dtype, (whole,), kept.index(number))

        def place(node: Node) -> int:
            """An input or a constant is listed just before its first use, so that it is not loaded too early."""
            if node not in places:
                if node.operation != "constant" and (node in numbers or node.graph is not graph):
                    entry = Instruction("input", node.dtype, (), numbers.setdefault(node, len(numbers)))
                elif node.operation == "carried":
                    entry = result(*node.detail)
                else:
                    entry = Instruction(node.operation, node.dtype, tuple(map(place, node.operands)), node.detail)
                places[node] = len(instructions)
                instructions.append(entry)
            return places[node]

        for node in needed:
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
    def has_memory(self) -> bool:
        return any(
            dtype.shape or (isinstance(detail, InnerProgram) and detail.program.has_memory)
            for _, dtype, _, detail in self.instructions
        )

    @cached_property
    def operations(self) -> float:
        """About how many float32 multiply-adds take as long as this program."""
        return sum(
            detail.usual_turns * detail.program.operations
            if isinstance(detail, InnerProgram)
            else OPERATIONS[operation].cost
            * (2 if dtype.base.itemsize == 8 else 1)
            * _elements_written(operation, dtype)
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


def _elements_written(operation: str, dtype: np.dtype) -> int:
    return dtype.shape[0] if dtype.shape and operation == "where" else 1


def needed_nodes(graph: Graph, outputs: Iterable[Node]) -> list[Node]:
    """The nodes of `graph` that the outputs depend on, in the order of their recording."""
    found: set[Node] = set()
    waiting = list(outputs)
    while waiting:
        if (node := waiting.pop()).graph is graph and node not in found:
            found.add(node)
            waiting += node.operands
    return sorted(found, key=lambda node: node.serial)
