"""A whole episode as scalar code, which one GPU thread runs, or one Python thread of Numba's simulator."""

import ctypes
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir

from toddle.engines.compiled.episode import EpisodePrograms
from toddle.engines.compiled.network import forward
from toddle.engines.compiled.warp import THREADS, Warp, WarpNetwork, quad_reader, shared_floats
from toddle.lanes.llvm.buffers import Scratch
from toddle.lanes.llvm.code import FLOATS, INDEX, WORD, index, offset, repeat
from toddle.lanes.llvm.layout import aligned_zeros
from toddle.lanes.llvm.lowering import lower
from toddle.lanes.llvm.machine import Function, MachineCode
from toddle.lanes.llvm.vectors import Vectors
from toddle.lanes.program import Program

PARAMETERS = [FLOATS, FLOATS, FLOATS, INDEX, INDEX, INDEX]
"""The genome, the scaling and room for the results; the seed, a zero, and 1 if the thread has an episode to play."""
_MOST_GENES_IN_REGISTERS = 128


def write_episode(
    episode: EpisodePrograms, vectors: Vectors, arguments: Sequence[ir.Value], warp: Warp | None
) -> ir.Value:
    """Write an episode, and return its length. `arguments` are the `PARAMETERS`. A `warp` shares the genome."""
    genome, scaling, results, seed, zero, playing = arguments
    thread = _Thread(episode, vectors, genome, scaling, seed)
    first = thread.run(episode.begin, thread.seed.__getitem__)
    length, *carried = thread.in_warp(first, warp, playing) if warp else thread.alone(first, zero)
    read = thread.reader([*carried, length])
    lower(vectors, episode.finish, read, lambda i, value: vectors.store(value, results, i))
    return vectors.builder.zext(length, INDEX)


class _Thread:
    def __init__(
        self, episode: EpisodePrograms, vectors: Vectors, genome: ir.Value, scaling: ir.Value, seed: ir.Value
    ) -> None:
        self.episode, self.vectors, self.builder = episode, vectors, vectors.builder
        self.architecture, self.genome, self.scaling = episode.variant.architecture, genome, scaling
        self.seed = [self.builder.trunc(self.builder.lshr(seed, index(shift)), WORD) for shift in (0, 32)]
        scratch = Scratch(vectors)
        self._memories = {i: scratch.new(dtype) for i, dtype in enumerate(episode.types) if dtype.shape}

    def run(self, program: Program, read: Callable[[int], Any], alive: ir.Value | None = None) -> list[ir.Value]:
        """Write a program that gives the carried values first. Memories stay in place, and are carried as zeros."""
        homes = {i: replace(buffer, changing=alive) for i, buffer in self._memories.items()}
        is_first = program is self.episode.begin
        outputs = lower(
            self.vectors, program, read if is_first else lambda i: homes.get(i) or read(i), active=alive, homes=homes
        )
        return [WORD(0) if i in homes else value for i, value in enumerate(outputs)]

    def reader(self, held: list[ir.Value]) -> Callable[[int], Any]:
        return lambda i: self._memories.get(i) or held[i]

    def alone(self, first: list[ir.Value], zero: ir.Value) -> list[ir.Value]:
        builder, program = self.builder, self.episode.step(partial(forward, self.architecture), self.architecture.size)

        def step(values: list[ir.Value]) -> tuple[list[ir.Value], ir.Value]:
            length, *carried = values
            start = self.genome
            if self.architecture.size > _MOST_GENES_IN_REGISTERS:
                # The compiler cannot tell that this adds nothing, so it cannot hoist the loads and then spill them all.
                start = offset(builder, start, builder.and_(builder.zext(length, INDEX), zero))
            *carried, ended = self._step(program, carried, length, quad_reader(builder, start))
            length = builder.add(length, WORD(1))
            return [length, *carried], self._goes_on(ended, length)

        return repeat(builder, [WORD(0), *first], step)

    def in_warp(self, first: list[ir.Value], warp: Warp, playing: ir.Value) -> list[ir.Value]:
        """A thread whose episode has ended stands still, and goes on computing its units for the others."""
        builder, network = self.builder, WarpNetwork(self.architecture, self.vectors, self.genome, warp)

        def step(values: list[ir.Value]) -> tuple[list[ir.Value], ir.Value]:
            alive, alive_bits, length, *carried = values
            program = self.episode.step(network.forward(alive, alive_bits))
            *following, ended = self._step(program, carried, length, quad_reader(builder, self.genome), alive)
            carried = [builder.select(alive, new, old) for new, old in zip(following, carried, strict=True)]
            length = builder.select(alive, builder.add(length, WORD(1)), length)
            alive = builder.and_(alive, self._goes_on(ended, length))
            alive_bits = warp.meet(alive)
            return [alive, alive_bits, length, *carried], builder.icmp_unsigned("!=", alive_bits, WORD(0))

        alive = builder.icmp_signed(">", playing, index(0))
        return repeat(builder, [alive, warp.meet(alive), WORD(0), *first], step)[2:]

    def _step(
        self,
        program: Program,
        carried: list[ir.Value],
        length: ir.Value,
        gene: Callable[[int], ir.Value],
        alive: ir.Value | None = None,
    ) -> list[ir.Value]:
        held, scaling_size = [*carried, *self.seed, length], self.episode.variant.scaling_size

        def read(i: int) -> ir.Value:
            if i < len(held):
                return held[i]
            i -= len(held)
            return self.vectors.load(self.scaling, i) if i < scaling_size else gene(i - scaling_size)

        return self.run(program, read, alive)

    def _goes_on(self, ended: ir.Value, length: ir.Value) -> ir.Value:
        builder = self.builder
        return builder.and_(
            builder.not_(ended), builder.icmp_signed("<", length, WORD(self.episode.task.spec.max_steps))
        )


def _compile_for_simulator(episode: EpisodePrograms) -> MachineCode:
    """After the `PARAMETERS` it takes the thread's number, the shared memory, and a function that does `Warp.meet`."""
    function = Function(INDEX, [*PARAMETERS, INDEX, FLOATS, ir.FunctionType(WORD, [INDEX, WORD]).as_pointer()])
    builder, (*arguments, thread, shared, callback) = function.builder, function.arguments

    def meet(truth: ir.Value) -> ir.Value:
        return builder.call(callback, [thread, builder.zext(truth, WORD)])

    warp = Warp(builder.trunc(thread, WORD), shared, meet) if shared_floats(episode.variant.architecture) else None
    builder.ret(write_episode(episode, Vectors(builder, 1), arguments, warp))
    return function.compile()


def simulated_episode(episode: EpisodePrograms) -> Callable[..., int]:
    """The simulator runs one block at a time, so its warps can take turns with one memory and one barrier."""
    code, signature = (
        _compile_for_simulator(episode),
        ctypes.CFUNCTYPE(ctypes.c_uint64, *[ctypes.c_uint64] * 8, ctypes.c_void_p),
    )
    shared = aligned_zeros(shared_floats(episode.variant.architecture))
    shared.fill(np.nan)
    truths, bits = [0] * THREADS, 0

    def count() -> None:
        nonlocal bits
        bits = sum(truth << thread for thread, truth in enumerate(truths))

    barrier = threading.Barrier(THREADS, count)

    @ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_uint64, ctypes.c_uint32)
    def meet(thread: int, truth: int) -> int:
        truths[thread] = truth
        barrier.wait()
        return bits

    def play(genome: Any, scaling: Any, results: Any, *numbers: int) -> int:
        addresses = (array.ctypes.data for array in (genome, scaling, results))
        return signature(code.address)(*addresses, *map(int, numbers), shared.ctypes.data, meet)

    return play
