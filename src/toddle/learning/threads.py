"""Running a few jobs at once. They spend their time in machine code, which does not hold the GIL."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait


class Threads:
    """The calling thread and `workers - 1` others. A job may run jobs too, and does those that no thread takes."""

    def __init__(self, workers: int) -> None:
        self.workers, self._stopping = workers, False
        self._pool = ThreadPoolExecutor(max(1, workers - 1), "toddle")

    def run[T](self, jobs: Sequence[Callable[[], T]]) -> list[T]:
        """Return the jobs' results. After an error or Ctrl-C, those that run jobs of their own end early."""
        if self._stopping:
            raise CancelledError
        if self.workers == 1 or len(jobs) < 2:
            return [job() for job in jobs]
        others = {self._pool.submit(job): job for job in jobs[1:]}
        try:
            return [jobs[0](), *(job() if other.cancel() else other.result() for other, job in others.items())]
        except BaseException:
            self._stopping = True
            wait([other for other in others if not other.cancel()])
            raise

    def close(self) -> None:
        self._pool.shutdown()
