"""How much a guess run plays after its search."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from toddle.experiments.options import GuessOptions
from toddle.experiments.setup import Setup

CHUNK_EPISODES = 2**22
"""The most episodes in a batch, which bounds the memory here and in every reader."""
CHUNK_GENES = 2**24
"""The most genes that are drawn together, to bound memory. A compiled engine draws guesses as it plays them."""
MOST_CONSTANTS = 16


@dataclass(frozen=True)
class Checks:
    """The most finalists, solvers and constant actions that are played, and the episodes of each."""

    finalists: int
    finalist_episodes: int
    solvers: int
    solver_episodes: int
    spot_checks: int
    """Real episodes of the solvers, to which a compiled copy's retries are held."""
    constants: int
    constant_episodes: int

    @classmethod
    def of(cls, setup: Setup[GuessOptions]) -> Self:
        """Retrying is nearly free where episodes are cheap. Elsewhere it grows with the fresh episodes."""
        affordable, scale, episodes = setup.costs.affordable, setup.selection_episodes, setup.options.episodes
        solvers = affordable(min(25, scale // 4), 1000)
        return cls(
            finalists=affordable(min(5, scale), 32),
            finalist_episodes=max(1, scale // 5),
            solvers=max(1, min(solvers, CHUNK_EPISODES // episodes, CHUNK_GENES // setup.architecture.size)),
            solver_episodes=affordable(episodes, min(100, scale)),
            spot_checks=min(100, setup.final_episodes // 2) * setup.costs.audited,
            constants=affordable(min(MOST_CONSTANTS, 2 * scale), MOST_CONSTANTS),
            constant_episodes=max(1, scale // 10),
        )


class ExtraEpisodes:
    """The episodes that may be left out: the solvers' retries, and those that a claim adds to `final_episodes`.

    They are granted in the order asked, until the first refusal. So `played` is all that it takes to repeat the grants.
    """

    def __init__(self, most: int | None = None, has_time_for: Callable[[float], bool] = lambda seconds: True) -> None:
        self._most, self._has_time_for = most, has_time_for
        self.played, self._over_the_limit, self.out_of_time = 0, False, False

    def grant(self, episodes: int, seconds: float) -> bool:
        """Whether these episodes, which are forecast to take so many seconds, may be played."""
        self._over_the_limit |= self._most is not None and self.played + episodes > self._most
        self.out_of_time |= not (self._over_the_limit or self._has_time_for(seconds))
        if self._over_the_limit or self.out_of_time:
            return False
        self.played += episodes
        return True
