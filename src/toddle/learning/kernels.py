"""A network's forward pass, loss, backward pass and Adam step, as machine code that runs without the GIL.

Samples go through all the layers a tile at a time, so that their activations stay in the cache. In the layers, vectors
run across units. In a *head*, which turns the outputs into a result or a loss, they run across samples.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from toddle.core.arrays import Integers
from toddle.engines.compiled.network import ACTIVATIONS
from toddle.lanes import minimum, sqrt, where
from toddle.lanes.llvm.code import FLOATS, INDEX, each, fold, in_blocks, index, offset
from toddle.lanes.llvm.crew import Part
from toddle.lanes.llvm.layout import CACHE_LINE, padded
from toddle.lanes.llvm.lowering import inline, lower
from toddle.lanes.llvm.machine import Function, MachineCode, register_floats
from toddle.lanes.llvm.vectors import Vectors
from toddle.lanes.operations import FLOAT32, INT64
from toddle.lanes.program import Program
from toddle.lanes.values import Lane
from toddle.policy.architecture import Architecture

TILE = 64
MOMENTUM, SQUARES, EPSILON = 0.9, 0.999, 1e-8
"""Adam's constants (Kingma and Ba 2015)."""
_BLOCK_ROWS = 6
"""A block of a matrix product has so many rows. Their sums fill three quarters of the CPU's registers."""
_NEGLIGIBLE = 1e-30
"""Adam's averages become zero below this, since arithmetic on denormal numbers is slow."""
_SLOPES: dict[str, Callable[[Lane, Lane], Lane]] = {
    "tanh": lambda gradient, output: gradient * (1 - output * output),
    "relu": lambda gradient, output: where(output > 0, gradient, 0.0),
    "linear": lambda gradient, _: gradient,
}
"""Each takes the gradient of an activation's output, and that output, and gives the gradient of its input."""


class Head(NamedTuple):
    """A function of one sample, written on lane values."""

    function: Callable[[list[Lane], list[Lane], list[Lane]], list[Any]]
    """It takes the network's outputs, its free parameters and the sample's own numbers.

    A loss gives its gradient for each output and free parameter, and then one statistic to be summed.
    """
    given: int
    """How many numbers of its own a sample has."""
    results: int


def _stride(floats: int) -> int:
    """Return the length of a row. With an odd number of cache lines, a column is spread over the whole cache."""
    return padded(floats) | CACHE_LINE


class Dense(NamedTuple):
    """A layer's shape, and where in memory its arrays begin."""

    fan_in: int
    units: int
    weights: int
    biases: int
    transposed: int


class Memory:
    """Where a network's numbers lie. Rows are padded with zeros, whose gradients are zero too.

    The first `size` floats are the layers' parameters, and then the free ones, which belong to no layer. A gradient has
    the same layout, and then a line for the loss's statistic. The parameters are followed by the transposed weights.
    """

    def __init__(self, architecture: Architecture, free: int) -> None:
        self.architecture, self.free = architecture, free
        layers, places, end = [], np.empty(architecture.size + free, np.int64), 0
        for layer in architecture.layers:
            rows = end + _stride(layer.units) * np.arange(layer.fan_in + 1)[:, None] + np.arange(layer.units)
            places[layer.weights], places[layer.biases] = rows[:-1].ravel(), rows[-1, : layer.units * architecture.bias]
            layers.append(Dense(layer.fan_in, layer.units, end, int(rows[-1, 0]), 0))
            end = layers[-1].biases + _stride(layer.units)
        places[architecture.size :] = end + np.arange(free)
        self.places: Integers = places
        """The place of each gene, and then of each free parameter."""
        self.first_free, self.size = end, end + padded(free)
        self.gradient_size, self.total_size = self.size + CACHE_LINE, self.size
        self.layers = layers[:1]
        for dense in layers[1:]:
            self.layers.append(dense._replace(transposed=self.total_size))
            self.total_size += dense.units * _stride(dense.fan_in)

    def transposes(self, parameters: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return, for each layer after the first, a view of its transposed weights and a view to copy them from."""

        def matrix(start: int, rows: int, columns: int) -> np.ndarray:
            return parameters[start : start + rows * _stride(columns)].reshape(rows, -1)[:, :columns]

        return [
            (matrix(layer.transposed, layer.units, layer.fan_in), matrix(layer.weights, layer.fan_in, layer.units).T)
            for layer in self.layers[1:]
        ]


class PassContext[T](NamedTuple):
    """What a pass is told. The first seven are addresses."""

    scaling: T
    """The means, and then the gains."""
    observations: T
    given: T
    parameters: T
    results: T
    """A row for each sample. A pass that learns adds to a gradient for each `shard` positions of the order instead."""
    scratch: T
    """A row of zeroed memory for each ticket, which nothing else may use."""
    order: T
    """The numbers of the `count` samples. Each ticket takes `span` of them."""
    observation_floats: T
    scratch_floats: T
    count: T  # type: ignore[assignment]
    span: T
    shard: T
    """In a pass that learns, this and `span` are multiples of `TILE`."""


class Pass(NamedTuple):
    code: MachineCode
    scratch_floats: int


class _Matrix(NamedTuple):
    """Its entry in a row and a column lies `row * down + column * across` floats after `start`."""

    start: ir.Value
    down: int
    across: int = 1

    def transposed(self) -> _Matrix:
        return _Matrix(self.start, self.across, self.down)

    def at(self, builder: ir.IRBuilder, row: ir.Value, column: ir.Value | int = 0) -> _Matrix:
        """Return the part of the matrix that begins at this entry."""
        column = index(column) if isinstance(column, int) else column
        distance = builder.add(builder.mul(row, index(self.down)), builder.mul(column, index(self.across)))
        return self._replace(start=offset(builder, self.start, distance))


def _halves(largest: int) -> list[int]:
    return [largest >> shift for shift in range(largest.bit_length())]


def _copy_row(builder: ir.IRBuilder, source: _Matrix, target: _Matrix, columns: int) -> None:
    def copy(first: ir.Value, count: int) -> None:
        scalars, starts = Vectors(builder, 1), [x.at(builder, index(0), first).start for x in (source, target)]
        for i in range(count):
            scalars.store(scalars.load(starts[0], i * source.across), starts[1], i * target.across)

    in_blocks(builder, columns, [8], copy)


def _multiply(
    builder: ir.IRBuilder,
    shape: tuple[int, int, int],
    left: _Matrix | None,
    right: _Matrix,
    target: _Matrix,
    plus: _Matrix | None = None,
    finish: Callable[..., Lane] | None = None,
    beside: Sequence[_Matrix] = (),
) -> None:
    """Write `target = finish(plus + left @ right, *beside)`, where `shape` is its rows, its terms and its columns.

    Without `left`, that is all ones. The columns are rounded up to whole registers.
    """
    rows, terms, columns = shape
    width, scalars = register_floats(), Vectors(builder, 1)

    def block(row: ir.Value, height: int, column: ir.Value, vectors: Vectors) -> None:
        def read(matrix: _Matrix) -> list[ir.Value]:
            start = matrix.at(builder, row, column).start
            return [vectors.load(start, i * matrix.down) for i in range(height)]

        def add_term(term: ir.Value, sums: list[ir.Value]) -> list[ir.Value]:
            factors = vectors.load(right.at(builder, term, column).start)
            if left is None:
                return [builder.fadd(total, factors) for total in sums]
            start = left.at(builder, row, term).start
            return [
                vectors.intrinsic("fmuladd", vectors.splat(scalars.load(start, i * left.down)), factors, total)
                for i, total in enumerate(sums)
            ]

        sums = fold(builder, range(terms), read(plus) if plus else [vectors.constant(0.0)] * height, add_term)
        start = target.at(builder, row, column).start
        for i, total in enumerate(sums):
            vectors.store(total, start, i * target.down)

    def panel(column: ir.Value, span: int) -> None:
        vectors = Vectors(builder, span)

        def finish_row(row: ir.Value) -> None:
            starts = [matrix.at(builder, row, column).start for matrix in (target, *beside)]
            vectors.store(inline(vectors, lambda *values: [finish(*values)], *map(vectors.load, starts))[0], starts[0])  # type: ignore[misc]

        most = _BLOCK_ROWS if span > width else 8
        in_blocks(builder, rows, [most], lambda row, height: block(row, height, column, vectors))
        if finish:
            each(builder, range(rows), finish_row)

    spans = _halves(width * (4 if width == 16 else 2))
    in_blocks(builder, padded(columns, width), [span for span in spans if span >= width], panel)


class _PassWriter:
    def __init__(self, memory: Memory, head: Head, learns: bool) -> None:
        self.part = part = Part()
        self._memory, self._head, self._learns, self._builder = memory, head, learns, (builder := part.builder)
        words = part.words(part.context, len(PassContext._fields))
        self._context = context = PassContext(*(builder.inttoptr(word, FLOATS) for word in words[:7]), *words[7:])
        self._first, samples = part.share(context.span, context.count)
        self._stop = builder.add(self._first, samples)
        self._scratch = offset(builder, context.scratch, builder.mul(part.ticket, context.scratch_floats))
        self.scratch_floats = 0
        sizes = [memory.architecture.inputs, *(layer.units for layer in memory.layers)]
        self._signals = list(map(self._tile, sizes))
        # The outputs' gradients are followed by those of the free parameters and by the statistic, as in a gradient.
        self._tail = memory.gradient_size - memory.layers[-1].biases
        self._gradients = list(map(self._tile, [*sizes[1:-1], self._tail])) if learns else []
        each(builder, builder.sdiv(builder.add(samples, index(TILE - 1)), index(TILE)), self._write_tile)

    def _tile(self, columns: int) -> _Matrix:
        start = offset(self._builder, self._scratch, self.scratch_floats)
        self.scratch_floats += TILE * _stride(columns)
        return _Matrix(start, _stride(columns))

    def _columns(self, count: int) -> _Matrix:
        """Reserve a tile that is stored column by column, as a head reads and writes its numbers."""
        return self._tile(count)._replace(down=1, across=TILE)

    def _write_tile(self, tile: ir.Value) -> None:
        builder, memory, head = self._builder, self._memory, self._head
        first, outputs = builder.add(self._first, builder.mul(tile, index(TILE))), memory.layers[-1].units
        reads = self._columns(outputs + head.given)
        writes = self._columns(outputs + memory.free + 1 if self._learns else head.results)

        def read_row(row: ir.Value) -> None:
            given = _Matrix(self._context.given, head.given).at(builder, self._sample(first, row))
            _copy_row(builder, self._signals[-1].at(builder, row), reads.at(builder, row), outputs)
            _copy_row(builder, given, reads.at(builder, row, outputs), head.given)

        def write_results(row: ir.Value) -> None:
            results = _Matrix(self._context.results, head.results).at(builder, self._sample(first, row))
            _copy_row(builder, writes.at(builder, row), results, head.results)

        def write_gradients(row: ir.Value) -> None:
            first_free = memory.first_free - memory.layers[-1].biases
            parts = (
                (0, 0, outputs),
                (outputs, first_free, memory.free),
                (outputs + memory.free, self._tail - CACHE_LINE, 1),
            )
            for source, target, count in parts:
                _copy_row(builder, writes.at(builder, row, source), self._gradients[-1].at(builder, row, target), count)

        each(builder, range(TILE), lambda row: self._read_observation(first, row))
        self._forward()
        each(builder, range(TILE), read_row)
        each(builder, range(0, TILE, register_floats()), lambda row: self._apply_head(first, row, reads, writes))
        each(builder, range(TILE), write_gradients if self._learns else write_results)
        if self._learns:
            shard = builder.sdiv(first, self._context.shard)
            self._backward(offset(builder, self._context.results, builder.mul(shard, index(memory.gradient_size))))

    def _sample(self, first: ir.Value, row: ir.Value) -> ir.Value:
        """Return the number of the sample in a row of the tile. The last sample fills up its tile."""
        builder = self._builder
        position, last = builder.add(first, row), builder.sub(self._stop, index(1))
        position = builder.select(builder.icmp_signed("<", position, last), position, last)
        return Vectors(builder, 1).load(self._context.order, builder.mul(position, index(2)), INT64)

    def _read_observation(self, first: ir.Value, row: ir.Value) -> None:
        builder, inputs = self._builder, self._memory.architecture.inputs
        start, means = builder.mul(self._sample(first, row), self._context.observation_floats), self._context.scaling
        observation, gains = offset(builder, self._context.observations, start), offset(builder, means, inputs)
        target = self._signals[0].at(builder, row).start

        def scale(at: ir.Value, span: int) -> None:
            vectors = Vectors(builder, span)
            centred = builder.fsub(vectors.load(observation, at), vectors.load(means, at))
            vectors.store(builder.fmul(centred, vectors.load(gains, at)), target, at)

        in_blocks(builder, inputs, _halves(register_floats()), scale)

    def _forward(self) -> None:
        network, layers = self._memory.architecture, self._memory.layers
        for layer, source, target in zip(layers, self._signals, self._signals[1:], strict=False):
            weights = self._matrix(self._context.parameters, layer.weights, _stride(layer.units))
            biases = self._matrix(self._context.parameters, layer.biases, 0)
            activate = None if layer is layers[-1] else ACTIVATIONS[network.activation]
            _multiply(self._builder, (TILE, layer.fan_in, layer.units), source, weights, target, biases, activate)

    def _apply_head(self, first: ir.Value, row: ir.Value, reads: _Matrix, writes: _Matrix) -> None:
        """Take as many rows as a register holds. Those that only fill up the tile get no gradient."""
        builder, memory, outputs = self._builder, self._memory, self._memory.layers[-1].units
        vectors, scalars, count = Vectors(builder, register_floats()), Vectors(builder, 1), outputs + self._head.given
        source, target = reads.at(builder, row).start, writes.at(builder, row).start
        lanes = ir.Constant(vectors.type(INT64), list(range(vectors.width)))
        real = builder.icmp_signed("<", lanes, vectors.splat(builder.sub(self._stop, builder.add(first, row))))

        def function(*values: Lane) -> list[Any]:
            return self._head.function(list(values[:outputs]), list(values[count:]), list(values[outputs:count]))

        def read(i: int) -> ir.Value:
            if i < count:
                return vectors.load(source, i * TILE)
            return vectors.splat(scalars.load(self._context.parameters, memory.first_free + i - count))

        def write(i: int, value: ir.Value) -> None:
            kept = builder.select(real, vectors.splat(value), vectors.constant(0.0)) if self._learns else value
            vectors.store(vectors.splat(kept), target, i * TILE)

        lower(vectors, Program.trace(function, [FLOAT32] * (count + memory.free)), read, write)

    def _backward(self, gradient: ir.Value) -> None:
        builder, network, layers = self._builder, self._memory.architecture, self._memory.layers
        for depth, layer in reversed(list(enumerate(layers))):
            source, above = self._signals[depth], self._gradients[depth]
            weights = self._matrix(gradient, layer.weights, _stride(layer.units))
            _multiply(builder, (layer.fan_in, TILE, layer.units), source.transposed(), above, weights, weights)
            skipped = 0 if network.bias else _stride(layer.units)
            if summed := max(0, (self._tail if layer is layers[-1] else layer.units) - skipped):
                sums = self._matrix(gradient, layer.biases + skipped, 0)
                _multiply(builder, (1, TILE, summed), None, self._matrix(above.start, skipped, above.down), sums, sums)
            if depth:
                transposed = self._matrix(self._context.parameters, layer.transposed, _stride(layer.fan_in))
                shape, slope = (TILE, layer.units, layer.fan_in), _SLOPES[network.activation]
                _multiply(builder, shape, above, transposed, self._gradients[depth - 1], None, slope, [source])

    def _matrix(self, floats: ir.Value, start: int, down: int) -> _Matrix:
        return _Matrix(offset(self._builder, floats, start), down)


@lru_cache(maxsize=32)
def compile_pass(architecture: Architecture, free: int, head: Head, learns: bool) -> Pass:
    """Compile a `Part` that takes a `PassContext`. It gives the head's results or, if it `learns`, the gradient."""
    writer = _PassWriter(Memory(architecture, free), head, learns)
    writer.part.builder.ret_void()
    return Pass(writer.part.compile(), writer.scratch_floats)


@lru_cache(maxsize=16)
def compile_adam(size: int) -> MachineCode:
    """Compile `f(parameters, averages, gradients, numbers, shards)`, which takes one step and zeroes the gradients.

    The shards' gradients are summed in order. `averages` is Adam's two, each of `size` floats. `numbers` holds the
    factor on the summed gradient, the largest norm of the result, the learning rate over the first average's bias
    correction, and the inverse of the second's. The statistic is added to a fifth number.
    """
    function = Function(ir.VoidType(), [FLOATS] * 4 + [INDEX])
    builder, (parameters, averages, gradients, numbers, shards) = function.builder, function.arguments
    vectors, scalars = Vectors(builder, CACHE_LINE), Vectors(builder, 1)
    zero = vectors.constant(0.0)

    def take_sum(at: ir.Value) -> ir.Value:
        def add(shard: ir.Value, total: list[ir.Value]) -> list[ir.Value]:
            place = builder.add(builder.mul(shard, index(size + CACHE_LINE)), at)
            part = vectors.load(gradients, place)
            vectors.store(zero, gradients, place)
            return [builder.fadd(total[0], part)]

        return fold(builder, shards, [zero], add)[0]

    def gather(at: ir.Value, squares: list[ir.Value]) -> list[ir.Value]:
        gradient = builder.fmul(take_sum(at), vectors.splat(factor))
        vectors.store(gradient, gradients, at)
        return [vectors.intrinsic("fmuladd", gradient, gradient, squares[0])]

    def step(at: ir.Value) -> None:
        homes = [parameters, averages, offset(builder, averages, size), gradients]
        values = [*(vectors.load(home, at) for home in homes), *map(vectors.splat, (shrink, rate, correction))]
        for value, home in zip([*inline(vectors, _adam, *values), zero], homes, strict=True):
            vectors.store(value, home, at)

    factor, largest, rate, correction, statistic = (scalars.load(numbers, i) for i in range(5))
    scalars.store(builder.fadd(statistic, builder.extract_element(take_sum(index(size)), index(0))), numbers, 4)
    (squares,) = fold(builder, range(0, size, CACHE_LINE), [zero], gather)
    parts = [builder.extract_element(squares, index(lane)) for lane in range(CACHE_LINE)]
    (shrink,) = inline(scalars, lambda most, *parts: [minimum(1.0, most / (sqrt(sum(parts)) + 1e-6))], largest, *parts)
    each(builder, range(0, size, CACHE_LINE), step)
    builder.ret_void()
    return function.compile()


def _adam(
    parameter: Lane, momentum: Lane, squares: Lane, gradient: Lane, shrink: Lane, rate: Lane, correction: Lane
) -> list[Lane]:
    gradient = gradient * shrink
    momentum = momentum + (1 - MOMENTUM) * (gradient - momentum)
    squares = squares + (1 - SQUARES) * (gradient * gradient - squares)
    parameter = parameter - rate * momentum / (sqrt(squares * correction) + EPSILON)
    return [parameter, *(where(abs(average) < _NEGLIGIBLE, 0.0, average) for average in (momentum, squares))]
