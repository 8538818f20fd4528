"""Choosing among a tuned cell's candidates."""

from collections.abc import Sequence

from toddle.core.arrays import Arrays
from toddle.studies.design.file import RETURN
from toddle.studies.results.rows import joint_ranks, standing, tuning_sample


def winner(tables: Sequence[Arrays], metric: str) -> int:
    """The candidate whose tuning runs rank first, as a study's cells do. The return settles a tie, then the order."""
    keys = []
    for name in (metric, RETURN):
        samples = [tuning_sample(table, name) for table in tables]
        keys.append(list(map(standing, samples, joint_ranks(samples), strict=True)))
    return min(range(len(tables)), key=lambda place: (keys[0][place], keys[1][place]))
