"""Confirming, on fresh episodes, that a generation's best which seems to reach the target does.

Two short screens weed out most policies, and claim nothing. One that passes both is tested on new episodes, by the
rule of `analysis.solved`. All the tests of a run share one chance of error, however many there come to be.
"""

from enum import IntEnum
from math import sqrt

import numpy as np

from toddle.analysis.records import Confirmation
from toddle.analysis.scores import reaches
from toddle.analysis.solved import Claim, Losses, attempt_error
from toddle.core.arrays import Floats
from toddle.search.state import Stateful, fields

_LONG_SCREEN = 100
_WAIT_FACTOR = 9
"""After a miss, the search plays this many times what the checks cost, so that they take about a tenth."""
_HARDWARE_TEST = 10
"""The fewest trials of a test on hardware."""


class TargetStage(IntEnum):
    """Checkpoints hold these values."""

    SEARCHING = 0
    SHORT_SCREEN = 1
    LONG_SCREEN = 2
    TEST = 3


class Target(Stateful):
    """The progress toward a mean return of `value`, which is infinite in a run without a target.

    With `on_hardware`, a test is a few trials. It allows for ordinary noise, but cannot rule out rare losses.
    An episode of a test takes as long as `test_cost` episodes of the search.
    """

    checkpoint_fields = fields("stage", "batches", "tests", "test_episodes", "returns", "bound", "losses", "wait_until")

    def __init__(self, value: float, selection_episodes: int, on_hardware: bool = False, test_cost: float = 1) -> None:
        self.value, self.on_hardware, self._test_cost = value, on_hardware, test_cost
        self._long_screen = max(2, min(_LONG_SCREEN, selection_episodes))
        self._short_screen = max(1, self._long_screen // 10)
        self.stage: int = TargetStage.SEARCHING
        self.batches = self.tests = self.test_episodes = 0
        self.wait_until = 0
        """The search's total of episodes before which no policy is screened."""
        self.returns: Floats = np.empty(0, np.float32)
        """The latest test's returns so far."""
        self.bound = -np.inf
        """The lower bound on the present policy's mean return, if that policy has passed a test."""
        self.losses = Losses(value)

    @property
    def reached(self) -> bool:
        return self.bound > -np.inf and bool(reaches(self.bound, self.value))

    @property
    def testing(self) -> bool:
        return self.stage == TargetStage.TEST

    def episodes_due(self) -> int:
        """Return the fresh episodes that the policy should play next, or 0."""
        if not self.testing:
            return (0, self._short_screen, self._long_screen)[self.stage]
        if self.on_hardware:
            return max(0, max(_HARDWARE_TEST, self._long_screen) - len(self.returns))
        return self._claim().episodes_owed(self.returns)

    def note_generation(self, returns: Floats, best: float, total_episodes: int) -> None:
        """Take in a generation's returns, shape (genomes, episodes). A `best` score on target begins a screen."""
        self.losses.add(returns)
        self.bound = -np.inf
        due = total_episodes >= self.wait_until and reaches(best, self.value)
        self.stage = TargetStage.SHORT_SCREEN if due else TargetStage.SEARCHING

    def judge(self, returns: Floats, total_episodes: int) -> None:
        """Take in the policy's returns, shape (episodes,), on the episodes that were due."""
        self.batches += 1
        screened = (
            self._short_screen if self.stage == TargetStage.SHORT_SCREEN else self._short_screen + self._long_screen
        )
        wait = _WAIT_FACTOR * screened
        if self.testing:
            self._continue_test(returns)
            # A first miss is usually narrow, and a better policy soon comes, so the wait grows with the misses.
            wait += int(min(self.tests - 1, _WAIT_FACTOR) * len(self.returns) * self._test_cost)
        else:
            self._screen(returns)
        self.wait_until = 0 if self.reached else total_episodes + wait

    def confirmation(self) -> Confirmation:
        episodes, low = (len(self.returns), self.bound) if self.reached else (None, None)
        return Confirmation(tests=self.tests, total_episodes=self.test_episodes, episodes=episodes, low=low)

    def _screen(self, returns: Floats) -> None:
        self.losses.add(returns[None])
        score = float(returns.mean(dtype=float))
        if self.stage == TargetStage.LONG_SCREEN:
            score -= 2 * float(returns.std(ddof=1, dtype=float)) / sqrt(len(returns))
        self.stage = self.stage + 1 if reaches(score, self.value) else TargetStage.SEARCHING
        if self.testing:
            self.tests, self.returns = self.tests + 1, returns[:0]

    def _continue_test(self, returns: Floats) -> None:
        self.test_episodes += len(returns)
        self.returns = np.concatenate([self.returns, returns])
        if self.episodes_due():
            return
        self.stage, self.bound = TargetStage.SEARCHING, self._passing_bound()
        self.losses.add(self.returns[None])

    def _passing_bound(self) -> float:
        """Return the lower bound that the finished test gives, or -inf if the policy failed it."""
        claim = self._claim()
        bound = claim.bound(self.returns)
        passed = reaches(bound, self.value) if self.on_hardware else claim.holds(self.returns)
        return bound if passed else -np.inf

    def _claim(self) -> Claim:
        return Claim(self.losses, attempt_error(self.tests))
