"""The forward pass of a wide network. Vectors run across neurons, so lanes need no copy of their genome.

Lanes go in teams. A team whose episodes have all ended is skipped, and one that plays a single genome loads each
weight once. Either way a lane's sums are taken in the same order, so its company cannot change its result. Nor can the
gaps in a sparse observation's list, which add exact zeros.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from llvmlite import ir

from toddle.core.randomness import mix
from toddle.engines.compiled import rows
from toddle.engines.compiled.episode import Forward
from toddle.engines.compiled.network import ACTIVATIONS
from toddle.engines.compiled.observation import StoredObservation
from toddle.lanes.llvm.code import FLOAT, FLOATS, INDEX, WORD, branches, each, fold, index, offset
from toddle.lanes.llvm.layout import CACHE_LINE, padded
from toddle.lanes.llvm.lowering import Handwritten, inline, lower
from toddle.lanes.llvm.machine import register_floats
from toddle.lanes.llvm.vectors import Vectors
from toddle.lanes.operations import FLOAT32, INT32, UINT64
from toddle.lanes.program import Program
from toddle.policy.architecture import Architecture, Layer
from toddle.policy.priors import QUANTILE_SHIFT

_TEAM = 4
_BYTE = ir.IntType(8)


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


class _Numbers(NamedTuple):
    """`size` numbers for each lane of a team, `step` floats apart from the lane's address on."""

    addresses: list[ir.Value]
    size: int
    step: int


class _Listed(NamedTuple):
    """`count` of a layer's `size` inputs for each lane of a team: their values, and where their numbers are."""

    values: _Numbers
    numbers: list[ir.Value]
    count: ir.Value


type _Sources = list[_Numbers | _Listed]


def carried_memory(architecture: Architecture) -> int:
    """How much of the network's memory the episode carries. An Elman network's stays in the scratch space."""
    return 0 if architecture.recurrent == "elman" else architecture.memory_size


class WideNetwork:
    def __init__(
        self,
        architecture: Architecture,
        vectors: Vectors,
        memory: Sequence[ir.Value],
        observation: StoredObservation | None,
        sparse: bool,
    ) -> None:
        """`memory` is the addresses of the table, the genomes and the scratch space."""
        self._architecture, self._vectors, self._builder = architecture, vectors, vectors.builder
        self._table, self._genomes, self._scratch = memory
        self._observation, self._sparse = observation, sparse
        self._elman = architecture.recurrent == "elman"
        self.notes = padded(architecture.size + CACHE_LINE)  # room for a load to run past the last weight
        self.stride = self.notes + padded(rows.DRAWN + -(-architecture.inputs // 4)) * sparse
        self.scratch_floats = 0
        self._inputs = self._reserve((architecture.inputs + sparse + carried_memory(architecture)) * vectors.width)
        self._numbers = self._reserve((architecture.inputs + 1) * vectors.width * sparse)
        self._outputs = self._reserve(architecture.outputs * vectors.width)
        self._hidden = [self._reserve(_TEAM * padded(units)) for units in architecture.hidden]
        self._memories = [self._reserve(vectors.width * padded(units) * self._elman) for units in architecture.hidden]

    def forward(self, alive: ir.Value, starting: ir.Value) -> Forward:
        types = [FLOAT32] * self._architecture.outputs
        network = Handwritten(lambda inputs: self._write(inputs, alive, starting), types)
        return lambda _, inputs, memory: (network(*inputs, *memory), [])

    def _write(self, inputs: list[ir.Value], alive: ir.Value, starting: ir.Value) -> list[ir.Value]:
        builder, vectors, observation, count = self._builder, self._vectors, self._observation, None
        alive_bits, starting_bits = vectors.bits(alive), vectors.bits(starting)
        if observation and self._sparse:
            count = observation.write_list(self._inputs, self._numbers, alive)
        elif observation:
            observation.write_all(self._inputs, alive)
        for i in range(self._architecture.inputs if observation else 0, len(inputs)):
            vectors.store(inputs[i], self._inputs, (i + self._sparse) * vectors.width)

        def team(first: ir.Value) -> None:
            own_bits = builder.and_(builder.lshr(alive_bits, first), index(2**_TEAM - 1))
            with builder.if_then(builder.icmp_signed("!=", own_bits, index(0))):
                self._team([builder.add(first, index(k)) for k in range(_TEAM)], count, starting_bits)

        each(builder, range(0, vectors.width, _TEAM), team)
        return [vectors.load(self._outputs, i * vectors.width) for i in range(self._architecture.outputs)]

    def _reserve(self, floats: int) -> ir.Value:
        address = offset(self._builder, self._scratch, self.scratch_floats)
        self.scratch_floats += padded(floats)
        return address

    def _team(self, members: list[ir.Value], listed: ir.Value | None, starting_bits: ir.Value) -> None:
        """`listed` is the length of a sparse observation's list."""
        builder, width = self._builder, self._vectors.width
        column = offset(builder, self._table, rows.GENOME * width)
        numbers = [_number(builder, column, lane) for lane in members]
        genomes = [offset(builder, self._genomes, builder.mul(number, index(self.stride))) for number in numbers]
        memories = [
            _Numbers([offset(builder, start, builder.mul(lane, index(padded(units)))) for lane in members], units, 1)
            for start, units in zip(self._memories, self._architecture.hidden, strict=True)
            if self._elman
        ]
        for memory in memories:
            for lane, address in zip(members, memory.addresses, strict=True):
                with builder.if_then(builder.trunc(builder.lshr(starting_bits, lane), ir.IntType(1))):
                    self._copy(None, address, memory.size)

        size, fed_back = self._architecture.inputs, carried_memory(self._architecture)
        addresses = [offset(builder, self._inputs, lane) for lane in members]
        inputs: _Sources = [_Numbers(addresses, size + fed_back, width)]
        if listed:
            lists = [offset(builder, self._numbers, lane) for lane in members]
            after = [offset(builder, address, (size + 1) * width) for address in addresses]
            inputs = [_Listed(_Numbers(addresses, size, width), lists, listed), _Numbers(after, fed_back, width)]
            for genome, address in zip(genomes, lists, strict=True):
                self._draw_rows(genome, address, listed)

        shared = ir.Constant(ir.IntType(1), 1)
        for one, another in pairwise(numbers):
            shared = builder.and_(shared, builder.icmp_signed("==", one, another))
        for sharing in branches(builder, shared):
            signal = inputs
            for depth, layer in enumerate(self._architecture.layers):
                if depth < len(self._hidden):
                    starts = [offset(builder, self._hidden[depth], k * padded(layer.units)) for k in range(_TEAM)]
                    target = _Numbers(starts, layer.units, 1)
                else:
                    target = _Numbers([offset(builder, self._outputs, lane) for lane in members], layer.units, width)
                recalled = memories[depth : depth + 1]
                self._layer(layer, genomes[:1] if sharing else genomes, [*signal, *recalled], target)
                for kept in recalled:
                    for source, destination in zip(target.addresses, kept.addresses, strict=True):
                        self._copy(source, destination, layer.units)
                signal = [target]

    def _draw_rows(self, genome: ir.Value, numbers: ir.Value, count: ir.Value) -> None:
        """Draw the listed inputs' weights that a guess still lacks, as `Guesses.draw` would."""
        builder, scalars, units = self._builder, Vectors(self._builder, 1), self._architecture.layers[0].units
        notes = offset(builder, genome, self.notes)
        quantiles = scalars.load(notes, rows.QUANTILES, UINT64)
        choose = Program.trace(lambda key, gene: [mix(key, gene) >> QUANTILE_SHIFT], [UINT64] * 2)

        def draw_row(i: ir.Value) -> None:
            number = _number(builder, numbers, builder.mul(i, index(self._vectors.width)))
            flags = builder.bitcast(offset(builder, notes, rows.DRAWN), _BYTE.as_pointer())
            drawn = builder.gep(flags, [number], source_etype=_BYTE)

            def draw_weight(unit: ir.Value) -> None:
                gene = builder.add(builder.mul(number, index(units)), unit)
                (place,) = lower(scalars, choose, [key, gene].__getitem__)
                quantile = scalars.load(builder.inttoptr(quantiles, FLOATS), place)
                scalars.store(builder.fmul(quantile, spread), genome, gene)

            with builder.if_then(builder.icmp_signed("==", builder.load(drawn, typ=_BYTE), _BYTE(0)), likely=False):
                builder.store(_BYTE(1), drawn)
                key, spread = scalars.load(notes, rows.KEY, UINT64), scalars.load(notes, rows.SPREAD)
                each(builder, range(units), draw_weight)

        with builder.if_then(builder.icmp_signed("!=", quantiles, index(0))):
            each(builder, count, draw_row)

    def _copy(self, source: ir.Value | None, destination: ir.Value, floats: int) -> None:
        """Without a source, write zeros."""
        line = Vectors(self._builder, CACHE_LINE)

        def copy_line(at: ir.Value) -> None:
            line.store(line.constant(0.0) if source is None else line.load(source, at), destination, at)

        each(self._builder, range(0, floats, CACHE_LINE), copy_line)

    def _layer(self, layer: Layer, genomes: list[ir.Value], sources: _Sources, target: _Numbers) -> None:
        """Take the units in blocks that, for a whole team, fill about half of the CPU's registers."""
        block = register_floats() * (4 if register_floats() == 16 else 2)
        whole = layer.units // block * block

        each(self._builder, range(0, whole, block), lambda at: self._block(layer, genomes, sources, target, at, block))
        # LLVM handles vectors of odd sizes poorly, so the rest goes in halved blocks. The last may end in junk.
        first = whole
        while first < layer.units:
            if layer.units - first > block - register_floats():
                self._block(layer, genomes, sources, target, index(first), min(block, layer.units - first))
                first += block
            block = max(block // 2, register_floats())

    def _block(
        self,
        layer: Layer,
        genomes: list[ir.Value],
        sources: _Sources,
        target: _Numbers,
        first: ir.Value,
        units: int,
    ) -> None:
        builder, across = self._builder, Vectors(self._builder, _power_of_two(units))
        genomes = [offset(builder, genome, first) for genome in genomes]
        zero, biased = across.constant(0.0), self._architecture.bias
        totals = [across.load(g, layer.biases.start) if biased else zero for g in genomes] * (_TEAM // len(genomes))
        weights = layer.weights.start
        for source in sources:
            if isinstance(source, _Listed):
                totals = _add_listed(across, totals, genomes, layer.units, source)
                weights += source.values.size * layer.units
                continue
            # A few units would leave most of a register empty, so then one vector holds several inputs' weights.
            few = layer.units <= register_floats() // 2 and source.step == 1
            together = 2 * register_floats() // across.width if few else 1
            bulk = source.size // together * together
            for inputs in (range(0, bulk, together), range(bulk, source.size)):
                if inputs:
                    totals = _add_products(across, totals, genomes, weights, layer.units, source, inputs)
            weights += source.size * layer.units
        for total, address in zip(totals, target.addresses, strict=True):
            address = offset(builder, address, builder.mul(first, index(target.step)))
            if layer is not self._architecture.layers[-1]:
                activate = ACTIVATIONS[self._architecture.activation]
                across.store(inline(across, lambda x, activate=activate: [activate(x)], total)[0], address)
            else:
                for unit in range(units):
                    across.store(_pick(builder, total, [unit]), address, unit * target.step)


def _add_products(
    across: Vectors,
    totals: list[ir.Value],
    genomes: list[ir.Value],
    weights: int,
    units: int,
    source: _Numbers,
    inputs: range,
) -> list[ir.Value]:
    """Add each input times its row of `units` weights, `inputs.step` inputs at a time."""
    builder, together = across.builder, inputs.step
    span = Vectors(builder, across.width * together)

    def add(i: ir.Value, sums: list[ir.Value]) -> list[ir.Value]:
        row = builder.add(builder.mul(i, index(units)), index(weights))
        factors = [span.load(genome, row) for genome in genomes] * (_TEAM // len(genomes))
        at, spread = builder.mul(i, index(source.step)), [k // units % together for k in range(span.width)]
        values = [_pick(builder, Vectors(builder, together).load(address, at), spread) for address in source.addresses]
        return [span.intrinsic("fmuladd", *terms) for terms in zip(values, factors, sums, strict=True)]

    if together == 1:
        return fold(builder, inputs, totals, add)
    sums = fold(builder, inputs, [span.constant(0.0)] * _TEAM, add)
    while together > 1:
        together //= 2
        half, upper = across.width * together, units * together
        halves = range(half), range(upper, upper + half)
        sums = [builder.fadd(*(_pick(builder, part, places) for places in halves)) for part in sums]
    return [builder.fadd(total, part) for total, part in zip(totals, sums, strict=True)]


def _add_listed(
    across: Vectors, totals: list[ir.Value], genomes: list[ir.Value], units: int, source: _Listed
) -> list[ir.Value]:
    """Add each listed input times its row of `units` weights."""
    builder = across.builder
    members = list(zip(genomes * (_TEAM // len(genomes)), source.values.addresses, source.numbers, strict=True))

    def add(i: ir.Value, sums: list[ir.Value]) -> list[ir.Value]:
        at, following = builder.mul(i, index(source.values.step)), []
        for (genome, values, numbers), total in zip(members, sums, strict=True):
            value = _pick(builder, Vectors(builder, 1).load(values, at), [0] * across.width)
            factors = across.load(genome, builder.mul(_number(builder, numbers, at), index(units)))
            following.append(across.intrinsic("fmuladd", value, factors, total))
        return following

    # A gap could turn -0 into 0, and the number of gaps depends on other lanes. So that is always done.
    return [builder.fadd(total, across.constant(0.0)) for total in fold(builder, source.count, totals, add)]


def _number(builder: ir.IRBuilder, floats: ir.Value, at: ir.Value) -> ir.Value:
    return builder.zext(Vectors(builder, 1).load(floats, at, INT32), INDEX)


def _pick(builder: ir.IRBuilder, vector: ir.Value, positions: Sequence[int]) -> ir.Value:
    """A new vector from these positions of the old."""
    if vector.type == FLOAT:
        vector = builder.insert_element(ir.Constant(ir.VectorType(FLOAT, 1), ir.Undefined), vector, index(0))
    if len(positions) == 1:
        return builder.extract_element(vector, index(positions[0]))
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(WORD, len(positions)), list(positions)))
