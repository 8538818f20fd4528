"""Guard bytes on both sides of all the memory that machine code writes."""

import sys
from contextlib import contextmanager

import numpy as np
import pytest

from toddle.engines.compiled import scheduler
from toddle.engines.compiled.thread import simulated_episode
from toddle.lanes.llvm.layout import aligned_zeros

_GUARD_BYTES, _PATTERN = 2**14, 0xFF
"""As a float the pattern is NaN, so a stray read spoils a result too."""
_ALLOCATING_MODULES = "lanes.llvm.layout", "engines.compiled.native", "engines.compiled.thread"


@contextmanager
def guarded():
    """Fails on leaving if machine code wrote beside its memory. Gives a list of that memory, with its guards."""
    blocks = []

    def guarded_copy(array):
        block = aligned_zeros(-(-array.nbytes // 4) + _GUARD_BYTES // 2).view(np.uint8)
        block = block[: array.nbytes + 2 * _GUARD_BYTES]
        block.fill(_PATTERN)
        inside = block[_GUARD_BYTES:-_GUARD_BYTES].view(array.dtype).reshape(array.shape)
        inside[...] = array
        blocks.append(block)
        return inside

    def on_guarded_copies(function, written):
        """The arguments at the places `written` are arrays that the function's caller has made."""

        def call(*arguments):
            copies = list(arguments)
            copies[written] = map(guarded_copy, arguments[written])
            result = function(*copies)
            for array, copy in zip(arguments[written], copies[written], strict=True):
                array[...] = copy
            return result

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in _ALLOCATING_MODULES:
            patch.setattr(f"toddle.{name}.aligned_zeros", lambda *shape: guarded_copy(aligned_zeros(*shape)))
        patch.setattr(scheduler, "play", on_guarded_copies(scheduler.play, slice(-4, -1)))
        if kernels := sys.modules.get("toddle.engines.compiled.kernels"):  # A cuda engine loads it as it opens.
            patch.setattr(kernels, "simulated_episode", lambda x: on_guarded_copies(simulated_episode(x), slice(2, 3)))
        try:
            yield blocks
        finally:
            for block in blocks:
                spoiled = np.count_nonzero(np.r_[block[:_GUARD_BYTES], block[-_GUARD_BYTES:]] != _PATTERN)
                assert not spoiled, f"machine code overwrote {spoiled} guard bytes"
