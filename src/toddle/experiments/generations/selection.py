"""The final selection: two rounds of new episodes among the best of past generations.

The first round gives the fresh learning curve, and both together choose the champion.
"""

from math import isqrt
from typing import NamedTuple

import numpy as np

from toddle.core.arrays import Arrays, Floats
from toddle.core.randomness import Stream
from toddle.engines.base import Plan
from toddle.experiments.champion import ranking, shared_keys
from toddle.experiments.generations.history import Rows, best_of_intervals
from toddle.experiments.generations.state import SearchState

_MOST_FINALISTS = 128


class FirstRound(NamedTuple):
    finalists: Rows
    """The finalists in the order of their generations. The `--from` policy is generation 0."""
    returns: Floats
    """Shape (finalists, episodes)."""

    def curve(self) -> Arrays:
        """Return the arrays that a run stores as its fresh learning curve."""
        spent = {name: self.finalists[name].copy() for name in ("generation", "episodes", "steps")}
        return spent | {"returns": self.returns}


def round_episodes(search: SearchState) -> int:
    """Return the episodes of each of the two rounds. Together they are a tenth of the search, within bounds.

    The bounds follow `selection_episodes`, which says what an episode costs: from 8 on a robot to 200,000 compiled.
    """
    scale, costs = search.setup.selection_episodes, search.setup.costs
    most = scale**2 // 5
    if costs.audited:
        # Good gaits differ by a few falls in a hundred, which only hundreds of episodes each can show.
        most = max(most, costs.full_episodes(search.tally.steps // 20))
    return max(8, min(max(search.tally.episodes // 10, scale), most, 200_000)) // 2


def first_round(search: SearchState) -> Plan[FirstRound]:
    """Play the best of each interval of the search, that of the last generation, and the `--from` policy."""
    allowance = round_episodes(search)
    count = min(_MOST_FINALISTS, max(4, isqrt(allowance)))
    origin = np.zeros(min(1, len(search.origin)), search.best.dtype)
    if len(origin):
        origin[0] = 0, np.nan, 0, 0, search.origin
    earlier = best_of_intervals(search.past_bests.kept(), count - 1 - len(origin))
    finalists = np.concatenate([origin, earlier[earlier["generation"] < search.tally.generations], search.best])
    # A study's curve chooses on one episode and scores on another, so each plays two if the allowance has room.
    episodes = max(allowance // count, min(2, allowance // len(finalists)))
    return FirstRound(finalists, (yield from _play(search, finalists, Stream.MONITOR, episodes)))


def select_champion(search: SearchState, first: FirstRound) -> Plan[tuple[Rows, int]]:
    """Return the champion's row, and the episodes of both rounds. A policy that met the target needs no second round.

    The best eighth play again, and both rounds count, so that one noisy episode cannot undo the first.
    """
    if search.target.reached or len(first.finalists) == 1:
        return search.best, first.returns.size
    # Later generations come first, and so win ties.
    finalists, returns = first.finalists[::-1], first.returns[::-1]
    chosen = ranking(returns)[: max(2, len(finalists) // 8)]
    if len(search.origin) and len(finalists) - 1 not in chosen:
        # A finalist replaces the `--from` policy only by beating it over both rounds.
        chosen[-1] = len(finalists) - 1
    second = yield from _play(search, finalists[chosen], Stream.SELECTION, round_episodes(search) // len(chosen))
    winner = chosen[ranking(np.hstack([returns[chosen], second]))[:1]]
    return finalists[winner], first.returns.size + second.size


def _play(search: SearchState, finalists: Rows, stream: Stream, episodes: int) -> Plan[Floats]:
    """Return the finalists' returns on the same new episodes, shape (finalists, episodes)."""
    keys = shared_keys(search.setup.seed, stream, len(finalists))
    return (yield search.rows_batch(finalists, keys, episodes)).returns
