"""The forward pass of a wide network on a GPU. The 32 threads of a warp share one genome, and hold it in registers.

Each thread plays its own episode, but computes its few units of each hidden layer for all the episodes that are alive.
Their numbers pass through shared memory, a row for each. Sums are taken in the order of `network.forward`.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import accumulate, pairwise
from typing import NamedTuple

from llvmlite import ir

from toddle.engines.compiled.episode import Forward
from toddle.engines.compiled.network import ACTIVATIONS, add_rows, dense
from toddle.lanes.llvm.code import FLOAT, INDEX, WORD, index, offset, repeat
from toddle.lanes.llvm.lowering import Handwritten, lower
from toddle.lanes.llvm.vectors import Vectors
from toddle.lanes.operations import FLOAT32
from toddle.lanes.program import Program
from toddle.lanes.values import Lane
from toddle.policy.architecture import Architecture, Layer

THREADS = 32
QUAD = 4
"""A thread loads so many floats at once."""
_MOST_LONE_GENES = 1000
"""Past this, the genomes of threads that work alone outgrow the first-level cache."""
_MOST_SHARED_FLOATS = 48 * 1024 // 4
_MOST_REGISTERS = 160
"""Weights and memory may take so many of a thread's 255 registers."""
_TILE_UNITS, _TILE_SOURCES = 2 * THREADS, 64
_TEAM = 4
"""So many episodes are computed side by side, so that a thread need not wait for its last multiply-add."""


class Warp(NamedTuple):
    """What a device provides."""

    thread: ir.Value
    shared: ir.Value
    """Points to `shared_floats` floats, aligned to a quad."""
    meet: Callable[[ir.Value], ir.Value]
    """Waits for all threads and their stores. Gives their truths, a bit each."""


def quad_reader(builder: ir.IRBuilder, floats: ir.Value) -> Callable[[int], ir.Value]:
    """Return a reader of `floats[i]`, which loads each aligned four only once."""
    kind = ir.VectorType(FLOAT, QUAD)

    @cache
    def quad(first: int) -> ir.Value:
        return builder.load(builder.bitcast(offset(builder, floats, first), kind.as_pointer()), align=16, typ=kind)

    return lambda i: builder.extract_element(quad(i - i % QUAD), WORD(i % QUAD))


def shared_floats(architecture: Architecture) -> int:
    """How much shared memory a warp needs for this network, or 0 if its threads should work alone."""
    floats = THREADS * _row_starts(architecture)[-1]
    return (
        floats if architecture.hidden and architecture.size > _MOST_LONE_GENES and floats <= _MOST_SHARED_FLOATS else 0
    )


def _row_starts(architecture: Architecture) -> list[int]:
    """A row is the inputs and memory, then each hidden layer. Gives where those layers start, then the row's length."""
    # An odd number of quads a row lets every thread read its own without a bank conflict.
    head = (-(-(architecture.inputs + architecture.memory_size) // QUAD) | 1) * QUAD
    return list(accumulate((units + -units % THREADS for units in architecture.hidden), initial=head))


class _Tile(NamedTuple):
    """As much of a hidden layer as a warp holds at once. Thread `t` computes unit `t` of each column."""

    layer: Layer
    columns: range
    sources: range


class _Genes(NamedTuple):
    """One thread's part of a tile."""

    biases: list[ir.Value]
    weights: list[ir.Value]
    """The weights come row by row."""


def _tiles(layer: Layer) -> list[_Tile]:
    return [
        _Tile(
            layer, range(layer.units)[unit : unit + _TILE_UNITS : THREADS], range(layer.fan_in)[i : i + _TILE_SOURCES]
        )
        for unit in range(0, layer.units, _TILE_UNITS)
        for i in range(0, layer.fan_in, _TILE_SOURCES)
    ]


class WarpNetwork:
    """A network on a warp. It is made before the loop over steps, where it loads the hidden weights if they fit."""

    def __init__(self, architecture: Architecture, vectors: Vectors, genome: ir.Value, warp: Warp) -> None:
        self._architecture, self._vectors, self._builder = architecture, vectors, vectors.builder
        self._genome, self._warp = genome, warp
        *self._starts, self._row_floats = _row_starts(architecture)
        self._tiles = [_tiles(layer) for layer in architecture.layers[:-1]]
        tiles = [tile for layer in self._tiles for tile in layer]
        registers = architecture.memory_size + sum(len(tile.columns) * (len(tile.sources) + 1) for tile in tiles)
        self._held = {id(tile): self._load(tile) for tile in tiles} if registers <= _MOST_REGISTERS else {}

    def forward(self, alive: ir.Value, alive_bits: ir.Value) -> Forward:
        """A thread whose episode has ended gets junk."""
        architecture = self._architecture
        hidden = sum(architecture.hidden) * (architecture.recurrent == "elman")
        network = Handwritten(partial(self._write, alive, alive_bits), [FLOAT32] * (architecture.outputs + hidden))

        def forward(_: object, inputs: Sequence[Lane], memory: Sequence[Lane]) -> tuple[list[Lane], list[Lane]]:
            results = network(*inputs, *memory)
            return results[: architecture.outputs], results[architecture.outputs :]

        return forward

    def _write(self, alive: ir.Value, alive_bits: ir.Value, given: list[ir.Value]) -> list[ir.Value]:
        """Write the pass from inputs and memory to raw outputs and, for an Elman network, hidden activations."""
        architecture, vectors, builder = self._architecture, self._vectors, self._builder
        # The episodes that are alive take the first rows, so the work shrinks as they end.
        earlier = builder.and_(alive_bits, builder.sub(builder.shl(WORD(1), self._warp.thread), WORD(1)))
        own_row = self._row(builder.zext(builder.ctpop(builder.select(alive, earlier, WORD(0))), INDEX))
        row_count = builder.zext(builder.ctpop(alive_bits), INDEX)
        with builder.if_then(alive):
            for i, value in enumerate(given):
                vectors.store(value, own_row, i)
        self._warp.meet(alive)

        signal, remembered, hidden = range(architecture.inputs), range(architecture.inputs, len(given)), list[int]()
        for layer, tiles, start in zip(architecture.layers, self._tiles, self._starts, strict=False):
            for tile in tiles:
                self._apply(tile, [*signal, *remembered[layer.recalls]], start, row_count)
            self._warp.meet(alive)
            signal = range(start, start + layer.units)
            hidden += signal

        # Outputs are too few to spread over a warp, so each thread sums its own.
        own, gene, last = quad_reader(builder, own_row), quad_reader(builder, self._genome), architecture.layers[-1]
        genes = range(architecture.size)
        parts = [(gene, genes[last.biases]), (gene, genes[last.weights]), (own, signal)]
        raw = self._inline(partial(dense, last), *([partial(read, i) for i in places] for read, places in parts))
        return raw + [own(i) for i in hidden if architecture.recurrent == "elman"]

    def _inline(self, function: Callable[..., list[Lane]], *groups: Sequence[Callable[[], ir.Value]]) -> list[ir.Value]:
        """Write a function of lists of floats. Each float is fetched just before its first use."""
        edges, fetchers = list(accumulate(map(len, groups), initial=0)), [fetch for group in groups for fetch in group]
        program = Program.trace(
            lambda *floats: function(*(list(floats[a:b]) for a, b in pairwise(edges))), [FLOAT32] * len(fetchers)
        )
        return lower(self._vectors, program, lambda i: fetchers[i]())

    def _row(self, number: ir.Value) -> ir.Value:
        return offset(self._builder, self._warp.shared, self._builder.mul(number, index(self._row_floats)))

    def _at(self, floats: ir.Value, unit: ir.Value) -> ir.Value:
        return offset(self._builder, floats, self._builder.zext(unit, INDEX))

    def _load(self, tile: _Tile) -> _Genes:
        """Threads past a layer's last unit compute that unit again, into the row's padding."""
        layer, builder, load = tile.layer, self._builder, self._vectors.load
        units, last = [builder.add(self._warp.thread, WORD(column)) for column in tile.columns], WORD(layer.units - 1)
        genomes = [self._at(self._genome, builder.select(builder.icmp_signed("<", x, last), x, last)) for x in units]
        biased = self._architecture.bias and tile.sources.start == 0
        return _Genes(
            [load(genome, layer.biases.start) for genome in genomes if biased],
            [load(genome, layer.weights.start + i * layer.units) for i in tile.sources for genome in genomes],
        )

    def _apply(self, tile: _Tile, places: list[int], target: int, row_count: ir.Value) -> None:
        """`places` says where in a row the layer's sources are. Its units go from `target` on."""
        vectors, builder, units = self._vectors, self._builder, len(tile.columns)
        genes = self._held.get(id(tile)) or self._load(tile)
        finished = tile.sources.stop == tile.layer.fan_in
        activation = ACTIVATIONS[self._architecture.activation if finished else "linear"]

        def units_of_one_episode(totals: list[Lane], weights: list[Lane], sources: list[Lane]) -> list[Lane]:
            rows = (weights[i : i + units] for i in range(0, len(weights), units))
            return list(map(activation, add_rows(totals, sources, rows)))

        def team(carried: list[ir.Value]) -> tuple[list[ir.Value], ir.Value]:
            first_row = self._row(carried[0])
            results: list[tuple[ir.Value, ir.Value]] = []
            for member in range(_TEAM):
                row = offset(builder, first_row, member * self._row_floats)
                slots = [offset(builder, self._at(row, self._warp.thread), target + column) for column in tile.columns]
                totals = [vectors.load(slot) for slot in slots] if tile.sources.start else genes.biases
                held = (
                    [partial(values.__getitem__, i) for i in range(len(values))] for values in (totals, genes.weights)
                )
                read = quad_reader(builder, row)
                sources = [partial(read, places[i]) for i in tile.sources]
                results += zip(self._inline(units_of_one_episode, *held, sources), slots, strict=True)
            # Stores come last, because the compiler would not move a load past one.
            for value, slot in results:
                vectors.store(value, slot)
            following = builder.add(carried[0], index(_TEAM))
            return [following], builder.icmp_signed("<", following, row_count)

        repeat(builder, [index(0)], team)
