"""The cuda engine: the native engine's episodes on an NVIDIA GPU, with guessed genomes drawn there."""

import math
import warnings
from importlib import import_module
from typing import Any

import numpy as np

from toddle.core.errors import InputError, install_hint
from toddle.engines.base import Batch, Outcome, Workload
from toddle.engines.compiled.base import CompiledEngine, worst_cost
from toddle.engines.compiled.episode import Variant, extra_count, outcome_of, scaling_table
from toddle.engines.compiled.thread import QUAD
from toddle.policy.architecture import Architecture
from toddle.policy.priors import Guesses
from toddle.tasks.task import Task

MOST_PARAMETERS = 10_000
"""A network is compiled with every multiply-add written out, which past this takes too long."""
_BLOCK = 64
_LAUNCH_COST = 4e12
"""About a second on a large GPU. Ctrl-C is heard between launches."""
_LAUNCH_FLOATS = 2**27
_WINNING_EPISODES = 200_000
_WINNING_COST = math.inf
"""For each core of the native engine. `benchmarks.gpu_choice` has found no cost above which the GPU always wins."""


class CudaEngine(CompiledEngine):
    name = "cuda"

    def __init__(self, task: Task, workers: int) -> None:
        super().__init__(task, workers)
        self._cuda = import_module("numba.cuda")
        self._kernels = import_module("toddle.engines.compiled.kernels")
        self._players: dict[Variant, Any] = {}
        self._buffers: dict[str, Any] = {}

    @classmethod
    def obstacle(cls, task: Task) -> str | None:
        if found := super().obstacle(task):
            return found
        try:
            import_module("numba_cuda")
            if not import_module("numba.cuda").is_available():
                return "no CUDA device was found"
            if not _simulating():
                # What the first launch would load, which fails beside a NumPy that is too new.
                import_module("numba.cuda.descriptor").cuda_target.typing_context.refresh()
        except Exception as error:
            return f'it needs the "cuda" extra ({str(error).partition(chr(10))[0]}). {install_hint("cuda")}'
        return None

    @classmethod
    def suits(cls, task: Task, workers: int, workload: Workload | None) -> bool:
        if not workload or workload.episodes < _WINNING_EPISODES or workload.architecture.size > MOST_PARAMETERS:
            return False
        large = worst_cost(task, *workload) >= _WINNING_COST * workers
        return large and cls.obstacle(task) is None and not _simulating()

    def first_batch(self, architecture: Architecture, episodes: int) -> int:
        return max(1, int(_LAUNCH_COST / worst_cost(self.task, architecture, episodes)))

    def prepare(self, batch: Batch) -> None:
        if Variant.of(batch) not in self._players:
            self.play(batch[:1])  # Numba compiles at the first launch

    def play(self, batch: Batch) -> Outcome:
        if batch.architecture.size > MOST_PARAMETERS:
            raise InputError(f"The cuda engine takes up to {MOST_PARAMETERS:,} parameters. Use --engine native.")
        variant = Variant.of(batch)
        if variant not in self._players:
            self._players[variant] = self._kernels.compile_player(self.task, variant)
        player, count = self._players[variant], len(batch)
        shape = count, batch.episodes, extra_count(batch, player.metric_names)
        results = np.empty(shape[:2], np.float32), np.empty(count, np.int64), np.empty(shape, np.float32)
        floats_each = batch.architecture.size + batch.episodes * (1 + shape[2])
        most = max(1, min(self.first_batch(batch.architecture, batch.episodes), _LAUNCH_FLOATS // floats_each))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*(Grid size|overflow encountered)")
            for start in range(0, count, most):
                part = slice(start, start + most)
                self._launch(player.kernel, batch[part], [result[part] for result in results])
        return outcome_of(batch, *results, player.metric_names)

    def close(self) -> None:
        self._buffers.clear()

    def _launch(self, kernel: Any, batch: Batch, results: list[np.ndarray]) -> None:
        count, size, source = len(batch), batch.architecture.size, batch.genomes
        if isinstance(source, Guesses):
            genomes = self._buffer("genomes", (count, size + -size % QUAD), np.float32)
            tables = self._send("quantiles", source.quantiles), self._send("spreads", source.spreads)
            _over(self._kernels.draw, count)(np.uint64(source.key), source.samples.start, *tables, genomes)
        else:
            genomes = self._send("genomes", np.pad(batch.drawn(), ((0, 0), (0, -size % QUAD))))
        inputs = genomes, self._send("scaling", scaling_table(batch)), self._send("keys", batch.keys)
        outputs = [self._buffer(f"result {i}", host.shape, host.dtype) for i, host in enumerate(results)]
        _over(self._kernels.clear, count)(outputs[1])
        _over(kernel, count * batch.episodes)(*inputs, 0, *outputs)
        for device, host in zip(outputs, results, strict=True):
            if host.size:
                device.copy_to_host(host)

    def _buffer(self, name: str, shape: tuple[int, ...], dtype: Any) -> Any:
        """Device memory, kept between launches because allocating it is slow."""
        size = math.prod(shape)
        if not size:
            return self._cuda.device_array(shape, dtype)
        if name not in self._buffers or self._buffers[name].size < size:
            self._buffers[name] = self._cuda.device_array(size, dtype)
        return self._buffers[name][:size].reshape(shape)

    def _send(self, name: str, values: np.ndarray) -> Any:
        buffer = self._buffer(name, values.shape, values.dtype)
        if values.size:
            buffer.copy_to_device(np.ascontiguousarray(values))
        return buffer


def _over(kernel: Any, threads: int) -> Any:
    return kernel[-(-threads // _BLOCK), _BLOCK]


def _simulating() -> bool:
    return bool(import_module("numba.cuda.core.config").ENABLE_CUDASIM)
