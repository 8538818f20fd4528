"""Cutting work so that workers finish together."""

from collections.abc import Iterator


def factored(jobs: int, workers: int, smallest: int) -> Iterator[range]:
    """Rounds of one share a worker, each taking most of what is left (Hummel, Schonberg and Flynn's factoring)."""
    start = 0
    while start < jobs:
        even = -(-(jobs - start) // workers)
        size = even if even < 3 * smallest else even * 2 // 3
        for _ in range(workers):
            if start < jobs:
                yield range(start, min(start + size, jobs))
            start += size
