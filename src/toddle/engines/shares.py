"""Counting the cores, and cutting work so that they finish together."""

from collections.abc import Iterator


def usable_cores() -> int:
    from loky import cpu_count

    return cpu_count()


def factored(jobs: int, workers: int, smallest: int) -> Iterator[range]:
    """Yield rounds of one share a worker. Each takes most of what is left (Hummel, Schonberg and Flynn 1992)."""
    start = 0
    while start < jobs:
        even = -(-(jobs - start) // workers)
        size = even if even < 3 * smallest else even * 2 // 3
        for _ in range(workers):
            if start < jobs:
                yield range(start, min(start + size, jobs))
            start += size
