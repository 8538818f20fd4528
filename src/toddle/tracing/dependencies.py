"""Which of the state's numbers an episode's result depends on, and whether they begin anew in each episode."""

from collections.abc import Iterable, Mapping

from toddle.lanes.graph import Node
from toddle.lanes.values import Lane


class Dependencies:
    """Sets of the state's inputs are bits of one integer, in the order of `inputs`."""

    def __init__(self, inputs: list[Node], first: Mapping[Node, Lane], following: Mapping[Node, Lane]) -> None:
        """`first` and `following` give each input's value after a reset and after a step."""
        self.inputs, self._masks = inputs, {node: 1 << place for place, node in enumerate(inputs)}
        self._find([value.node for value in (*first.values(), *following.values())])
        self._sources = [self.of([following[node]]) if node in following else 0 for node in inputs]
        self.remembered = self.bits(node for node in inputs if node in first and self.of([first[node]]))
        """Those that a reset leaves with something of the episode before."""

    def bits(self, nodes: Iterable[Node]) -> int:
        return sum(self._masks[node] for node in set(nodes))

    def members(self, bits: int) -> list[Node]:
        return [node for place, node in enumerate(self.inputs) if bits >> place & 1]

    def of(self, values: Iterable[Lane]) -> int:
        """Those that the values use directly."""
        nodes, found = [value.node for value in values], 0
        self._find([node for node in nodes if node not in self._masks])
        for node in nodes:
            found |= self._masks.get(node, 0)
        return found

    def through_time(self, values: Iterable[Lane]) -> int:
        """Those that the values use, in this step or by way of earlier ones."""
        found, new = 0, self.of(values)
        while new:
            found, sources = found | new, 0
            while new:
                sources, new = sources | self._sources[(new & -new).bit_length() - 1], new & (new - 1)
            new = sources & ~found
        return found

    def _find(self, outputs: list[Node]) -> None:
        masks, waiting = self._masks, [node for node in outputs if node.operands]
        while waiting:
            if missing := [x for x in waiting[-1].operands if x.operands and x not in masks]:
                waiting += missing
            else:
                node, mask = waiting.pop(), 0
                for operand in node.operands:
                    mask |= masks.get(operand, 0)
                masks[node] = mask
