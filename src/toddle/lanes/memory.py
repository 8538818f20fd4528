"""Memories: arrays of which each lane has its own, read and written at places that differ from lane to lane.

A memory is a lane value whose type is one of NumPy's subarray types. Like any value it never changes, and `store` gives
a new one. Machine code writes in place wherever the old one is not needed again.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from toddle.lanes.control import LookupTable, carried, lookup
from toddle.lanes.graph import Graph, Node, current_graph
from toddle.lanes.operations import BOOL, INT32, INT64, UINT32
from toddle.lanes.program import OpenLoop
from toddle.lanes.values import Lane, lane


def memory_type(element: np.dtype, size: int) -> np.dtype:
    return np.dtype((element, (size,)))


def numbers_in(dtype: np.dtype) -> int:
    return math.prod(dtype.shape)


def stored_type(element: np.dtype) -> np.dtype:
    """In a memory or a table, truths and narrow whole numbers take 32 bits."""
    return INT32 if element.itemsize < 4 else element


def table_of(entries: np.ndarray) -> LookupTable:
    """Equal tables become one object, so that equal look-ups become one node."""
    stored = entries.astype(stored_type(entries.dtype), copy=False)
    return _table(stored.tobytes(), stored.dtype)


@lru_cache(maxsize=256)
def _table(data: bytes, dtype: np.dtype) -> LookupTable:
    return LookupTable(np.frombuffer(data, dtype))


def read_table(entries: np.ndarray, index: Lane) -> Lane:
    """Return `entries[index]`, where the entries are a flat array of constants."""
    if all_alike(entries):
        return lane(entries[0], entries.dtype)
    return lookup(table_of(entries), index).astype(entries.dtype)


def all_alike(entries: np.ndarray) -> bool:
    bits = entries.view(f"u{entries.itemsize}")
    return bool((bits == bits[0]).all())


def undefined_memory(element: np.dtype, size: int) -> Lane:
    """Return a memory whose elements must be written before their values matter."""
    return Lane(Node("undefined", memory_type(element, size), (), None, current_graph().outermost))


def unknown_like(dtype: np.dtype) -> Lane:
    """Return a number or a memory of that type, for a place where its value does not matter."""
    return undefined_memory(dtype.base, *dtype.shape) if dtype.shape else lane(0, dtype)


def constant_memory(entries: np.ndarray) -> Lane:
    dtype = memory_type(entries.dtype, len(entries))
    return Lane(Node("entries", dtype, (), table_of(entries), current_graph().outermost))


def known_entries(memory: Lane) -> np.ndarray | None:
    """Return the memory's numbers, if they are constants."""
    return memory.node.detail.entries.astype(memory.type.base) if memory.node.operation == "entries" else None


def _place(memory: Lane, index: Any) -> Node:
    """An index is taken modulo 2**32. If it is then outside the memory, it stands for the last element."""
    place = (index if isinstance(index, Lane) else lane(index, INT64)).astype(UINT32)
    return (place if place.constant is None else lane(min(place.constant, memory.type.shape[0] - 1), UINT32)).node


def load(memory: Lane, index: Any) -> Lane:
    node, place, element = memory.node, _place(memory, index), memory.type.base
    if node.operation == "store" and node.operands[1] is place and node.operands[3].constant:
        return Lane(node.operands[2])
    if node.operation == "undefined":
        return lane(0, element)
    if node.operation == "entries":
        if place.constant is not None:
            return lane(node.detail.entries[place.constant].astype(element), element)
        return read_table(node.detail.entries, Lane(place)).astype(element)
    return Lane(current_graph().node("load", element, (node, place)))


def store(memory: Lane, index: Any, value: Any, where: Any = True) -> Lane:
    """Return the memory with the value at that index, in the lanes where `where` holds."""
    if (where := lane(where, BOOL)).constant is not None and not where.constant:
        return memory
    operands = memory.node, _place(memory, index), (new := lane(value, memory.type.base).node), where.node
    if new.operation == "load" and new.operands == operands[:2]:
        return memory
    return Lane(current_graph().node("store", memory.type, operands))


def each_number(values: Iterable[Lane]) -> Iterator[Lane]:
    """List the values, with the elements of each memory in its place."""
    for value in values:
        yield from (load(value, i) for i in range(*value.type.shape)) if value.type.shape else [value]


def memory_of(values: Sequence[Lane], element: np.dtype, size: int) -> Lane:
    """Return a memory that begins with these values. Its code grows only with the number of them that vary."""
    entries = np.zeros(size, element)
    entries[: len(values)] = [0 if value.constant is None else value.constant for value in values]
    varying = [place for place, value in enumerate(values) if value.constant is None]
    is_worth_filling = len(values) - len(varying) > size // 4 or (values and not varying)
    memory = constant_memory(entries) if is_worth_filling else undefined_memory(element, size)
    for place in varying if is_worth_filling else range(len(values)):
        memory = store(memory, place, values[place])
    return memory


def count_up(
    count: Any, body: Callable[..., Sequence[Any]], values: Sequence[Lane], where: Any = True, most: int = 0
) -> list[Lane]:
    """Do `values = body(i, *values)` for each int64 `i` below `count`, in the lanes where `where` holds.

    `most` bounds the count, and one that varies needs it. Memories are quickest at places that follow from `i` alone.
    """
    count = lane(count, INT64)
    with Graph(current_graph().float_type, current_graph()).recording() as graph:
        i, *inputs = (Lane(graph.input(dtype)) for dtype in (INT64, *(value.type for value in values)))
        following = [lane(value, own.type) for value, own in zip(body(i, *inputs), inputs, strict=True)]
        following, again = [i + 1, *following], (i + 1 < count if count.constant is None else lane(True, BOOL))
    turns = most if count.constant is None else min(int(count.constant), most or int(count.constant))
    rows = zip([i, *inputs], [lane(0, INT64), *values], following, strict=True)
    return carried(graph, list(rows), again, lane(where, BOOL) & (count > 0), turns)[1:]


def tabulate(size: int, element: np.dtype, formula: Callable[[Lane], Any]) -> Lane:
    """Return the memory whose element `i` is `formula(i)`."""
    filled = count_up(size, lambda i, memory: [store(memory, i, formula(i))], [undefined_memory(element, size)])[0]
    loop: OpenLoop = filled.node.detail[0]
    _, place, value, _ = loop.following[1].operands
    if value.constant is not None:
        return constant_memory(np.full(size, value.constant))
    is_copy = value.operation == "load" and value.operands[1] is place and value.operands[0].dtype == filled.type
    return Lane(value.operands[0]) if is_copy and value.operands[0].graph is not loop.graph else filled
