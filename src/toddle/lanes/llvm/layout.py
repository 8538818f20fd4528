"""Where values lie in the tables that machine code works on. Machine code and NumPy both take their places from here.

A row of a table has 32 bits for each lane. A value of 64 bits takes two rows, and any other value takes one, of which
it may fill only the start. A memory takes the rows of its elements, one after another.
"""

import ctypes
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import ArrayLike

from toddle.core.arrays import Floats
from toddle.lanes.llvm.buffers import Buffer, rows_of
from toddle.lanes.llvm.code import offset
from toddle.lanes.llvm.vectors import Vectors
from toddle.lanes.memory import stored_type
from toddle.lanes.operations import BOOL, FLOAT32, INT32

CACHE_LINE = 16
"""The size of a cache line, in floats."""
_TAKES_A_TABLE = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def padded(floats: int, multiple: int = CACHE_LINE) -> int:
    """Round a count of floats up, by default to whole cache lines."""
    return -(-floats // multiple) * multiple


def aligned_zeros(*shape: int) -> Floats:
    """Memory for machine code to write. It starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    memory = np.zeros(size + CACHE_LINE, FLOAT32)
    start = -memory.ctypes.data // FLOAT32.itemsize % CACHE_LINE
    return memory[start : start + size].reshape(shape)


@dataclass(frozen=True)
class Layout:
    """The rows of a table that holds values of these types, one after another."""

    types: tuple[np.dtype, ...]

    @cached_property
    def first_rows(self) -> list[int]:
        """The row where each value starts, and then the row after the last."""
        # A spare row keeps memories of round sizes from sharing the same few sets of the cache.
        return list(accumulate((rows_of(dtype) + bool(dtype.shape) for dtype in self.types), initial=0))

    @property
    def row_count(self) -> int:
        return self.first_rows[-1]

    def run(
        self, address: int, width: int, inputs: Sequence[ArrayLike], lanes: int | None
    ) -> Callable[[int], np.ndarray]:
        """Run code once on new tables that begin with the inputs. Return a reader of what it left, by number."""
        tables = Tables(self.row_count, width, *np.broadcast_shapes((lanes or 1,), *(np.shape(x)[-1:] for x in inputs)))
        for number, values in enumerate(inputs):
            tables.write(self, number, values)
        tables.run(address)
        return partial(tables.read, self)


class Tables:
    """Memory for any number of lanes, as tables of `width` lanes, on which machine code works in place."""

    def __init__(self, row_count: int, width: int, lanes: int) -> None:
        self.width, self._lanes = width, lanes
        self._floats = aligned_zeros(-(-lanes // width), row_count * width)

    @property
    def address(self) -> int:
        return self._floats.ctypes.data

    def write(self, layout: Layout, number: int, values: ArrayLike) -> None:
        """Spare lanes in the last table repeat the first ones, so that they too compute on sound numbers."""
        values, tables = np.atleast_1d(values), np.arange(len(self._floats) * self.width).reshape(-1, self.width)
        self._view(layout, number)[:] = values[..., tables % values.shape[-1]]

    def read(self, layout: Layout, number: int) -> np.ndarray:
        dtype = layout.types[number]
        return self._view(layout, number).reshape(*dtype.shape, -1)[..., : self._lanes].astype(dtype.base)

    def run(self, address: int) -> None:
        """Call `void f(float *table)` on each table."""
        function, first = _TAKES_A_TABLE(address), self.address
        for table in range(first, first + self._floats.nbytes, self._floats[0].nbytes):
            function(table)

    def _view(self, layout: Layout, number: int) -> np.ndarray:
        dtype, start = layout.types[number], layout.first_rows[number]
        rows = self._floats[:, start * self.width : (start + rows_of(dtype)) * self.width]
        if dtype.shape:
            return rows.view(stored_type(dtype.base)).reshape(len(rows), -1, self.width).swapaxes(0, 1)
        return rows.view(INT32 if dtype == BOOL else dtype)[:, : self.width]


@dataclass(frozen=True)
class Stored:
    """A layout at an address, for the code that is being written."""

    layout: Layout
    vectors: Vectors
    floats: ir.Value

    @classmethod
    def at_row(cls, layout: Layout, vectors: Vectors, table: ir.Value, row: int) -> Stored:
        return cls(layout, vectors, offset(vectors.builder, table, row * vectors.width))

    def buffer(self, number: int, changing: ir.Value | None = None) -> Buffer:
        floats = offset(self.vectors.builder, self.floats, self._place(number))
        return Buffer(floats, self.layout.types[number], changing=changing)

    def load(self, number: int) -> Any:
        if self.layout.types[number].shape:
            return replace(self.buffer(number), is_borrowed=True)
        return self.vectors.load(self.floats, self._place(number), self.layout.types[number])

    def store(self, number: int, value: ir.Value) -> None:
        assert value.type == self.vectors.type(self.layout.types[number]), "the layout has room for another type"
        self.vectors.store(value, self.floats, self._place(number))

    def update(
        self,
        changing: ir.Value,
        compute: Callable[[Callable[[int], ir.Value], Callable[[int, ir.Value], None]], object],
    ) -> None:
        """In the lanes that are `changing`, replace the values by those that `compute(old, write)` writes."""
        old = cache(self.load)

        def write(number: int, value: ir.Value) -> None:
            if value is not old(number):
                self.store(number, self.vectors.builder.select(changing, value, old(number)))

        compute(old, write)

    def _place(self, number: int) -> int:
        return self.layout.first_rows[number] * self.vectors.width
