"""A GPU thread's instructions on the CPU, for Numba's CUDA simulator, which runs a kernel as Python threads."""

import ctypes
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir

from toddle.engines.compiled.episode import Episode
from toddle.engines.compiled.thread import PARAMETERS, write_episode
from toddle.engines.compiled.warp import THREADS, Warp, shared_floats
from toddle.lanes.llvm.code import FLOATS, INDEX, WORD
from toddle.lanes.llvm.layout import aligned_zeros
from toddle.lanes.llvm.machine import Function, MachineCode
from toddle.lanes.llvm.vectors import Vectors


def _compile(episode: Episode) -> MachineCode:
    """After the `PARAMETERS` it takes the thread's number, the shared memory, and a function that does `Warp.meet`."""
    function = Function(INDEX, [*PARAMETERS, INDEX, FLOATS, ir.FunctionType(WORD, [INDEX, WORD]).as_pointer()])
    builder, (*arguments, thread, shared, callback) = function.builder, function.arguments

    def meet(truth: ir.Value) -> ir.Value:
        return builder.call(callback, [thread, builder.zext(truth, WORD)])

    warp = Warp(builder.trunc(thread, WORD), shared, meet) if shared_floats(episode.variant.architecture) else None
    builder.ret(write_episode(episode, Vectors(builder, 1), arguments, warp))
    return function.compile()


def simulated_episode(episode: Episode) -> Callable[..., int]:
    """The simulator runs one block at a time, so its warps can take turns with one memory and one barrier."""
    code, signature = _compile(episode), ctypes.CFUNCTYPE(ctypes.c_uint64, *[ctypes.c_uint64] * 8, ctypes.c_void_p)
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
