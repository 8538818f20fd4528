"""The native engine: one episode in each SIMD lane, on threads that do not hold the GIL."""

from concurrent.futures import ThreadPoolExecutor, wait
from itertools import pairwise
from typing import Any

import numpy as np

from toddle.core.arrays import Floats
from toddle.core.console import say
from toddle.engines.base import Batch, Outcome
from toddle.engines.compiled.burst import Burst, compile_burst
from toddle.engines.compiled.episode import CompiledEngine, Variant, extra_count, outcome_of, scaling_table
from toddle.lanes.llvm.expansions import MATHS_SYMBOLS
from toddle.lanes.llvm.layout import aligned_zeros
from toddle.lanes.llvm.machine import missing_symbols
from toddle.policy.architecture import Architecture
from toddle.policy.priors import Guesses
from toddle.tasks.task import Task

_COST_WORTH_A_THREAD = 4e6
_COST_OF_A_MOMENT = 4e9
"""The calling thread takes no job longer than this, or it could not answer Ctrl-C."""
_WAIT_SECONDS = 0.2
_COPIED_SLOTS = 64
"""Small genomes are drawn so many at a time."""
_NO_GENOMES, _NO_GENES, _NO_KEY = np.empty((0, 0), np.float32), np.empty(0, np.float32), np.uint64(0)


class _Workspace:
    """One thread's memory for one burst."""

    def __init__(self, burst: Burst) -> None:
        self.table = aligned_zeros(burst.row_count, burst.width)
        self.scratch = aligned_zeros(burst.scratch_floats)
        self.totals = self.table[burst.totals].reshape(-1, 2 * burst.width).view(np.float64)
        self.slots = aligned_zeros(_COPIED_SLOTS if burst.places.copied_genes else burst.width, burst.slot_floats)


class NativeEngine(CompiledEngine):
    name = "native"

    def __init__(self, task: Task, workers: int) -> None:
        super().__init__(task, workers)
        self._bursts: dict[Variant, tuple[Burst, dict[int, _Workspace]]] = {}
        if missing_symbols(MATHS_SYMBOLS):
            # If this task needs one, that must show now, while another engine can still be chosen.
            compile_burst(task, self.dynamics, Variant(task.architecture(), scaled=False, moments=False))
        self._threads = ThreadPoolExecutor(workers, "toddle")
        self._scheduler = _load_scheduler()

    def first_batch(self, architecture: Architecture, episodes: int) -> int:
        """The first batch takes at most about a second."""
        return max(1, int(2e10 * self.workers / self.worst_cost(architecture, episodes)))

    def prepare(self, batch: Batch) -> None:
        self._burst(batch)
        if isinstance(batch.genomes, Guesses):
            batch.genomes.quantiles  # noqa: B018 (fills its cache)

    def play(self, batch: Batch) -> Outcome:
        burst, workspaces = self._burst(batch)
        count, episodes = len(batch), batch.episodes
        cost = self.worst_cost(batch.architecture, count * episodes)
        threads = max(1, min(self.workers, int(cost / _COST_WORTH_A_THREAD), -(-count * episodes // burst.width)))
        parts = iter(_parts(count, episodes, threads, burst.width))
        returns = np.empty((count, episodes), np.float32)
        extras = np.empty((count, episodes, extra_count(batch, self.dynamics)), np.float32)
        steps, stop = np.zeros((threads, count), np.int64), np.zeros(1, np.int64)
        scaling, keys = scaling_table(batch), np.ascontiguousarray(batch.keys, np.uint64)
        genomes, key, first_sample, *prior = _networks(batch.genomes)

        def work(thread: int) -> None:
            space = workspaces.get(thread) or workspaces.setdefault(thread, _Workspace(burst))
            space.totals.fill(0)  # An interrupted batch may have left some.
            fixed = burst.places, self.max_steps, space.table, space.scratch, space.totals, space.slots
            for part, first, last in parts:
                networks = genomes[part], key, first_sample + part.start, *prior
                inputs = scaling if len(scaling) == 1 else scaling[part], keys[part], first, last
                outputs = returns[part], steps[thread, part], extras[part]
                self._scheduler.play(*fixed, networks, *inputs, *outputs, stop)
                if stop[0]:
                    return

        helping = cost < _COST_OF_A_MOMENT
        jobs = [self._threads.submit(work, thread) for thread in range(helping, threads)]
        try:
            if helping:
                work(0)
            # Without a timeout, Windows would not let Ctrl-C interrupt the wait.
            while wait(jobs, _WAIT_SECONDS).not_done:
                pass
            for job in jobs:
                job.result()
        except BaseException:
            stop[0] = 1
            wait(jobs)
            raise
        return outcome_of(batch, self.dynamics, returns, steps.sum(axis=0), extras)

    def close(self) -> None:
        self._threads.shutdown()

    def _burst(self, batch: Batch) -> tuple[Burst, dict[int, _Workspace]]:
        variant = Variant.of(batch)
        if (found := self._bursts.get(variant)) is None:
            found = self._bursts[variant] = compile_burst(self.task, self.dynamics, variant), {}
        return found


def _networks(source: Floats | Guesses) -> tuple[Any, ...]:
    """Describe genomes as the scheduler's `Networks`."""
    if isinstance(source, Guesses):
        return _NO_GENOMES, np.uint64(source.key), source.samples.start, source.quantiles, source.spreads
    genomes = np.ascontiguousarray(source, np.float32)
    # Numba would compile the scheduler again for an array that is read-only.
    return genomes if genomes.flags.writeable else genomes.copy(), _NO_KEY, 0, _NO_GENES, _NO_GENES


def _parts(count: int, episodes: int, threads: int, width: int) -> list[tuple[slice, int, int]]:
    """Cut a batch into slices of genomes with ranges of episodes, as many for each thread."""
    # More parts even out the threads, but each ends with lanes running empty.
    pieces = threads * max(min(8, count * episodes // (threads * width * 256)), 1)
    if count < 2 * pieces <= episodes:
        edges = [episodes * piece // pieces for piece in range(pieces + 1)]
        return [(slice(0, count), first, last) for first, last in pairwise(edges)]
    edges = [count * piece // pieces for piece in range(pieces + 1)]
    return [(slice(start, stop), 0, episodes) for start, stop in pairwise(edges) if stop > start]


def _load_scheduler() -> Any:
    """Import Numba and load the scheduler from its cache, or compile it and say so."""
    from numba.core import event

    class Announce(event.Listener):
        said = False

        def on_start(self, _: Any) -> None:
            if not self.said:
                say("Compiling the native engine. This takes a few seconds, once.")
            self.said = True

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Announce()):
        from toddle.engines.compiled import scheduler
    return scheduler
