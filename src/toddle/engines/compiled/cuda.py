"""The cuda engine: the native engine's episodes on an NVIDIA GPU, with guessed genomes drawn there."""

import math
import warnings
from importlib import import_module
from typing import Any

import numpy as np

from toddle.core.errors import InputError, install_hint
from toddle.engines.base import Batch, Outcome
from toddle.engines.compiled.episode import CompiledEngine, Variant, extra_count, outcome_of, scaling_table
from toddle.engines.compiled.warp import QUAD
from toddle.policy.architecture import Architecture
from toddle.policy.priors import Guesses
from toddle.tasks.task import Task

_MOST_PARAMETERS = 10_000
"""A thread that works alone has every multiply-add written out, which past this takes too long to compile."""
_MOST_INSTRUCTIONS = 70_000
"""NVIDIA's compiler takes about a minute over a task of this size."""
_BLOCK = 64
_LAUNCH_COST = 4e12
"""So many operations take an H100 under a second. Ctrl-C is heard between launches."""
_MORE_GUESSES = 32
"""A launch takes so many times as many guesses. Their episodes often end early, which would leave the card idle while
it waits for the longest. Where they do not, a guess run keeps its batches short by the clock."""
_LAUNCH_FLOATS = 2**27
"""This bounds the memory on the device, and lets the kernel count its threads in 32 bits."""
_PAGE_BYTES = 4096


class CudaEngine(CompiledEngine):
    name = "cuda"

    def __init__(self, task: Task, workers: int) -> None:
        super().__init__(task, workers)
        self._cuda = import_module("numba.cuda")
        self._kernels = import_module("toddle.engines.compiled.kernels")
        self._compiled: dict[Variant, Any] = {}
        self._buffers: dict[str, Any] = {}
        self._views: dict[str, Any] = {}

    @classmethod
    def obstacle(cls, task: Task) -> str | None:
        if found := super().obstacle(task):
            return found
        try:
            import_module("numba_cuda")
            if not import_module("numba.cuda").is_available():
                return "no CUDA device was found"
            if not import_module("numba.cuda.core.config").ENABLE_CUDASIM:
                # What the first launch would load, which fails beside a NumPy that is too new.
                import_module("numba.cuda.descriptor").cuda_target.typing_context.refresh()
        except Exception as error:
            return f'it needs the "cuda" extra ({str(error).partition(chr(10))[0]}). {install_hint("cuda")}'
        return None

    def admit(self, architecture: Architecture) -> None:
        if architecture.size > _MOST_PARAMETERS:
            raise InputError(
                f"This network has {architecture.size:,} parameters, and the cuda engine takes up to "
                f"{_MOST_PARAMETERS:,}. Use --engine native."
            )
        size = self.dynamics.reset.size + self.dynamics.step.size * (2 if self.dynamics.settles else 1)
        if size > _MOST_INSTRUCTIONS:
            raise InputError(
                f"This task has {size:,} instructions, and the cuda engine compiles up to {_MOST_INSTRUCTIONS:,}. "
                "Use --engine native."
            )

    def first_batch(self, architecture: Architecture, episodes: int) -> int:
        return max(1, int(_LAUNCH_COST / self.worst_cost(architecture, episodes)))

    def prepare(self, batch: Batch) -> None:
        if Variant.of(batch) not in self._compiled:
            self.play(batch[:1])  # Numba compiles at the first launch

    def play(self, batch: Batch) -> Outcome:
        self.admit(batch.architecture)
        variant = Variant.of(batch)
        if variant not in self._compiled:
            self._compiled[variant] = self._kernels.compile_kernel(self.task, self.dynamics, variant)
        kernel, count, guessed = self._compiled[variant], len(batch), isinstance(batch.genomes, Guesses)
        shape = count, batch.episodes, extra_count(batch, self.dynamics)
        results = np.empty(shape[:2], np.float32), np.empty(count, np.int64), np.empty(shape, np.float32)
        floats_each = batch.architecture.size + batch.episodes * (1 + shape[2])
        most = self.first_batch(batch.architecture, batch.episodes) * (_MORE_GUESSES if guessed else 1)
        most = max(1, min(most, _LAUNCH_FLOATS // floats_each))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*(Grid size|overflow encountered)")
            for start in range(0, count, most):
                part = slice(start, start + most)
                self._launch(kernel, batch[part], [result[part] for result in results])
        return outcome_of(batch, self.dynamics, *results)

    def close(self) -> None:
        self._buffers.clear()
        self._views.clear()

    def _launch(self, kernel: Any, batch: Batch, results: list[np.ndarray]) -> None:
        count, size, source = len(batch), batch.architecture.size, batch.genomes
        if isinstance(source, Guesses):
            genomes = self._buffer("genomes", (count, size + -size % QUAD), np.float32)
            tables = self._send("quantiles", source.quantiles), self._send("spreads", source.spreads)
            draw = _over(self._kernels.draw, count * kernel.threads_a_genome)
            draw(np.uint64(source.key), source.samples.start, *tables, kernel.threads_a_genome, genomes)
        else:
            genomes = self._send("genomes", np.pad(batch.drawn(), ((0, 0), (0, -size % QUAD))))
        inputs = genomes, self._send("scaling", scaling_table(batch)), self._send("keys", batch.keys)
        outputs = [self._buffer(f"result {i}", host.shape, host.dtype) for i, host in enumerate(results)]
        _over(self._kernels.clear, count)(outputs[1])
        threads = count * (batch.episodes + -batch.episodes % kernel.threads_a_genome)
        _over(kernel.play, threads, kernel.threads_a_genome if kernel.threads_a_genome > 1 else _BLOCK)(
            *inputs, 0, *outputs
        )
        # The system provides new memory at the first write to each page, and can do that while the kernel runs.
        for host in results:
            host.reshape(-1)[:: _PAGE_BYTES // host.itemsize] = 0
        for device, host in zip(outputs, results, strict=True):
            if host.size:
                device.copy_to_host(host)

    def _buffer(self, name: str, shape: tuple[int, ...], dtype: Any) -> Any:
        """Return device memory, which is kept between launches because allocating and shaping it are slow."""
        if name not in self._views or self._views[name].shape != shape:
            size = math.prod(shape)
            if size and (name not in self._buffers or self._buffers[name].size < size):
                self._buffers[name] = self._cuda.device_array(size, dtype)
            self._views[name] = (
                self._buffers[name][:size].reshape(shape) if size else self._cuda.device_array(shape, dtype)
            )
        return self._views[name]

    def _send(self, name: str, values: np.ndarray) -> Any:
        buffer = self._buffer(name, values.shape, values.dtype)
        if values.size:
            buffer.copy_to_device(np.ascontiguousarray(values))
        return buffer


def _over(kernel: Any, threads: int, block: int = _BLOCK) -> Any:
    return kernel[-(-threads // block), block]
