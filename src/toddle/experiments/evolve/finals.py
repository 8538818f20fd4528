"""After the search: its leaders meet on new episodes, which gives the fresh learning curve and the champion."""

from math import isqrt
from typing import NamedTuple

import numpy as np

from toddle.core.arrays import Arrays
from toddle.core.randomness import Stream
from toddle.engines.base import Batch, Plan
from toddle.experiments.champion import choose, ranking, same_starts
from toddle.experiments.evolve.search import Search
from toddle.experiments.evolve.trail import Rows, best_of_stretches

_MOST_FINALISTS = 128


class Heat(NamedTuple):
    finalists: Rows
    returns: np.ndarray
    """Shape (finalists, episodes)."""

    def curve(self) -> Arrays:
        return {name: self.finalists[name].copy() for name in ("generation", "episodes", "steps")} | {
            "returns": self.returns
        }


def round_episodes(search: Search) -> int:
    """The episodes of each of the two rounds. Together they are a tenth of the search, within bounds.

    The bounds follow `final_episodes`, which says what an episode costs: from 8 on a real robot to 200,000 compiled.
    """
    final = search.setup.final_episodes
    return max(8, min(max(search.tally.episodes // 10, final), final**2 // 5, 200_000)) // 2


def heat(search: Search) -> Plan[Heat]:
    """Play the best leader of each stretch of the search, the last leader, and the policy that it started from."""
    setup, allowance = search.setup, round_episodes(search)
    count = min(_MOST_FINALISTS, max(4, isqrt(allowance)))
    origin = np.zeros(min(1, len(search.origin)), search.leader.dtype)
    if len(origin):
        origin[0] = 0, np.nan, 0, 0, search.origin
    earlier = best_of_stretches(search.leaders.kept(), count - 1 - len(origin))
    finalists = np.concatenate([origin, earlier[earlier["generation"] < search.tally.generations], search.leader])
    keys = same_starts(setup.seed, Stream.MONITOR, len(finalists))
    outcome = yield Batch(setup.architecture, finalists["genome"].copy(), keys, allowance // count, search.scaling)
    return Heat(finalists, outcome.returns)


def final(search: Search, first: Heat) -> Plan[tuple[Rows, int]]:
    """The champion's row, and the episodes that choosing it took. A leader that met the target needs no contest."""
    if search.target.reached:
        return search.leader, first.returns.size
    # Later leaders come first, and so win ties.
    order = ranking(first.returns[::-1])[: max(2, len(first.finalists) // 8)]
    best, setup = first.finalists[::-1][order], search.setup
    episodes = round_episodes(search) // max(2, len(best))
    winner = yield from choose(setup.architecture, best["genome"].copy(), search.scaling, setup.seed, episodes)
    return best[[winner]], first.returns.size + episodes * len(best) * (len(best) > 1)
