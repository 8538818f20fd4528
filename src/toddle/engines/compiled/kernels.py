"""The CUDA kernels: one thread draws a genome, and one thread plays an episode."""

import ctypes
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import cuda
from numba.cuda.core.config import ENABLE_CUDASIM

from toddle.core import randomness
from toddle.engines.compiled.episode import Variant
from toddle.engines.compiled.thread import episode_function, write_episode
from toddle.lanes.code import Function
from toddle.policy.priors import QUANTILE_SHIFT
from toddle.tasks.task import Task

_mix = cuda.jit(device=True)(randomness.mix)


@cuda.jit
def draw(key: Any, first_sample: Any, quantiles: Any, spreads: Any, genomes: Any) -> None:
    """Fill `genomes` with what `Guesses.draw` gives."""
    genome = cuda.grid(1)
    if genome < genomes.shape[0]:
        sample_key = _mix(key, np.uint64(first_sample + genome))
        for i in range(spreads.shape[0]):
            genomes[genome, i] = quantiles[_mix(sample_key, np.uint64(i)) >> QUANTILE_SHIFT] * spreads[i]


@cuda.jit
def clear(steps: Any) -> None:
    if cuda.grid(1) < steps.shape[0]:
        steps[cuda.grid(1)] = 0


class Player(NamedTuple):
    kernel: Any
    metric_names: list[str]


def compile_player(task: Task, variant: Variant) -> Player:
    function, result_count, metric_names = episode_function(task, variant)
    episode = _simulated(function) if ENABLE_CUDASIM else _on_device(task, variant)

    # `fastmath` here only picks the GPU's quick division and flushes denormals. NaN still spreads.
    @cuda.jit(fastmath=True)
    def play(genomes: Any, scaling: Any, keys: Any, zero: Any, returns: Any, steps: Any, extras: Any) -> None:
        job = cuda.grid(1)
        genome, number = job // returns.shape[1], job % returns.shape[1]
        if genome < returns.shape[0]:
            results = cuda.local.array(result_count, np.float32)
            seed = _mix(keys[genome], np.uint64(number))
            length = episode(genomes[genome], scaling[min(genome, scaling.shape[0] - 1)], results, seed, zero)
            cuda.atomic.add(steps, genome, length)
            returns[genome, number] = results[0]
            for i in range(1, result_count):
                if i <= extras.shape[2]:
                    extras[genome, number, i - 1] = results[i]

    return Player(play, metric_names)


def _on_device(task: Task, variant: Variant) -> Any:
    from numba.cuda import types
    from numba.cuda.extending import intrinsic

    @intrinsic
    def episode(typing: Any, genome: Any, scaling: Any, results: Any, seed: Any, zero: Any) -> Any:
        def write(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
            arrays = zip(signature.args[:3], values[:3], strict=True)
            addresses = [context.make_array(kind)(context, builder, array).data for kind, array in arrays]
            return write_episode(task, variant, builder, [*addresses, *values[3:]])[0]

        return types.int64(genome, scaling, results, types.uint64, types.int64), write

    return episode


def _simulated(function: Function) -> Callable[..., int]:
    """The simulator runs kernels as Python, so there the same instructions run on the CPU."""
    code, signature = function.compile(), ctypes.CFUNCTYPE(*[ctypes.c_uint64] * 6)

    def episode(genome: Any, scaling: Any, results: Any, seed: int, zero: int) -> int:
        return signature(code.address)(genome.ctypes.data, scaling.ctypes.data, results.ctypes.data, int(seed), zero)

    return episode
