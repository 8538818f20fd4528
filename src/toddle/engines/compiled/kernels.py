"""The CUDA kernels, which draw genomes and play each episode on a thread of its own."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import cuda
from numba.cuda.core.config import ENABLE_CUDASIM

from toddle.core import randomness
from toddle.engines.compiled.episode import EpisodePrograms, Variant
from toddle.engines.compiled.thread import simulated_episode, write_episode
from toddle.engines.compiled.warp import THREADS, Warp, shared_floats
from toddle.lanes.llvm.code import BIT, FLOAT, FLOATS, WORD, call
from toddle.lanes.llvm.vectors import NvvmScalars
from toddle.policy.priors import QUANTILE_SHIFT
from toddle.tasks.dynamics import Dynamics
from toddle.tasks.task import Task

_SHARED_SPACE, _BALLOT = 3, 3
"""NVVM's numbers for shared memory, and for the vote that gives every thread's bit."""

_mix = cuda.jit(device=True)(randomness.mix)


@cuda.jit
def draw(key: Any, first_sample: Any, quantiles: Any, spreads: Any, group: Any, genomes: Any) -> None:
    """Fill `genomes` with what `Guesses.draw` gives. `group` threads share a genome."""
    genome = cuda.grid(1) // group
    if genome < genomes.shape[0]:
        sample_key = _mix(key, np.uint64(first_sample + genome))
        for i in range(cuda.grid(1) % group, spreads.shape[0], group):
            genomes[genome, i] = quantiles[_mix(sample_key, np.uint64(i)) >> QUANTILE_SHIFT] * spreads[i]


@cuda.jit
def clear(steps: Any) -> None:
    if cuda.grid(1) < steps.shape[0]:
        steps[cuda.grid(1)] = 0


class Kernel(NamedTuple):
    play: Any
    threads_a_genome: int
    """How many threads work together on one genome. Its episodes are given a whole number of such groups."""


def compile_kernel(task: Task, dynamics: Dynamics, variant: Variant) -> Kernel:
    programs = EpisodePrograms(task, dynamics, variant, variant.architecture.memory_size)
    episode, result_count = (
        (simulated_episode if ENABLE_CUDASIM else _on_device)(programs),
        len(programs.finish.outputs),
    )
    group = THREADS if shared_floats(variant.architecture) else 1

    # `fastmath` flushes denormals, which the quick division needs. It would also loosen every plain division and square
    # root, so `NvvmScalars` names the rounding of each. NaN still spreads.
    @cuda.jit(fastmath=True)
    def play(genomes: Any, scaling: Any, keys: Any, zero: Any, returns: Any, steps: Any, extras: Any) -> None:
        job, threads = np.uint32(cuda.grid(1)), np.uint32((returns.shape[1] + group - 1) // group * group)
        genome, number = np.int64(job // threads), np.int64(job % threads)
        if genome < returns.shape[0]:
            results = cuda.local.array(result_count, np.float32)
            seed, playing = _mix(keys[genome], np.uint64(number)), group == 1 or number < returns.shape[1]
            own_scaling = scaling[min(genome, scaling.shape[0] - 1)]
            length = episode(genomes[genome], own_scaling, results, seed, zero, playing, cuda.threadIdx.x)
            if playing:
                cuda.atomic.add(steps, genome, length)
                returns[genome, number] = results[0]
                for i in range(1, result_count):
                    if i <= extras.shape[2]:
                        extras[genome, number, i - 1] = results[i]

    return Kernel(play, group)


def _on_device(programs: EpisodePrograms) -> Any:
    from numba.cuda import types
    from numba.cuda.extending import intrinsic

    @intrinsic
    def episode(
        _: Any, genome: Any, scaling: Any, results: Any, seed: Any, zero: Any, playing: Any, thread: Any
    ) -> Any:
        def write(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
            arrays = zip(signature.args[:3], values[:3], strict=True)
            addresses = [context.make_array(kind)(context, builder, array).data for kind, array in arrays]
            floats = shared_floats(programs.variant.architecture)
            warp = _warp(builder, values[-1], floats) if floats else None
            return write_episode(programs, NvvmScalars(builder, 1), [*addresses, *values[3:-1]], warp)

        return types.int64(genome, scaling, results, types.uint64, types.int64, types.int64, types.int32), write

    return episode


def _warp(builder: ir.IRBuilder, thread: ir.Value, floats: int) -> Warp:
    """For a block of one warp."""
    rows = ir.GlobalVariable(builder.module, ir.ArrayType(FLOAT, floats), "rows", _SHARED_SPACE)
    rows.linkage, rows.align, rows.initializer = "internal", 16, ir.Constant(rows.value_type, ir.Undefined)
    everyone = WORD(2**THREADS - 1)

    def meet(truth: ir.Value) -> ir.Value:
        call(builder, "llvm.nvvm.bar.warp.sync", ir.VoidType(), everyone)
        votes = call(builder, "llvm.nvvm.vote.sync", ir.LiteralStructType([WORD, BIT]), everyone, WORD(_BALLOT), truth)
        return builder.extract_value(votes, 0)

    return Warp(thread, builder.addrspacecast(builder.bitcast(rows, FLOAT.as_pointer(_SHARED_SPACE)), FLOATS), meet)
