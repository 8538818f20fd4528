"""Reading a guess run's returns in bounded memory."""

from collections.abc import Iterator

import numpy as np

from toddle.core.arrays import Floats
from toddle.core.errors import InputError
from toddle.runs.store import Store

BLOCK_RETURNS = 2**20
"""The returns in a block, which is enough for all of Furuta et al.'s 1,000 networks by 1,000 episodes."""


def blocks(store: Store) -> Iterator[Floats]:
    """Yield the returns in float64, shape (networks, episodes), cut at the same rows however the run was chunked.

    So every sum rounds alike. Networks are independent draws, which makes the first block a fair subsample.
    """
    if not store.record.tables.get("returns"):
        raise InputError(f"This run stopped before it stored a network. {store.remedy}")
    waiting: list[Floats] = []
    room = 0
    for chunk in store.chunks("returns"):
        rest = chunk["returns"]
        while len(rest):
            room = room or max(1, BLOCK_RETURNS // rest.shape[1])
            waiting.append(rest[:room])
            rest, room = rest[room:], room - len(waiting[-1])
            if not room:
                yield np.concatenate(waiting, dtype=np.float64)
                waiting = []
    if waiting:
        yield np.concatenate(waiting, dtype=np.float64)


def without_failures(returns: Floats) -> Floats:
    """Return the rows in which no episode failed."""
    sound = ~np.isnan(returns).any(axis=1)
    return returns if sound.all() else returns[sound]
