"""Fitting a guess run into a time: when to stop drawing networks, and how many fresh episodes to leave room for.

The clock only chooses the values of options, so a run with those values repeats the timed one exactly.
"""

import math
import time

import numpy as np

from toddle.analysis.guessing import CLAIM_ERROR
from toddle.analysis.losses import Losses
from toddle.analysis.scores import network_scores, reaches
from toddle.analysis.solved import Claim
from toddle.core.arrays import Floats, Integers
from toddle.experiments.baselines import constant_outputs
from toddle.experiments.guess_checks import Checks
from toddle.experiments.options import GuessOptions
from toddle.experiments.setup import Setup

_CHECKS_SHARE = 0.4
"""The most of the time that is set aside for choosing the champion, and for scoring it and the baselines."""
_CLAIM_SHARE, _FEWEST_FINAL_EPISODES = 0.75, 3
"""This much is set aside if it takes that to show that the task is solved, or to have any interval at all."""
_GRACE_SHARE = 0.1
"""Such episodes may take the run this far past its time."""
_SUMMARY_FACTOR, _FIGURES_FACTOR = 9, 6
"""Summing up returns after the search, and reading them for figures, take about so many times as long as noting them.

On the cheapest tasks that is as long as playing them.
"""
_REPORT_SECONDS, _REPORT_SHARE = 2.0, 0.25
"""What is set aside for a report, but never more than this share of the time."""
_FORWARD_SECONDS = 5e-6
"""About what a network adds to a step of a real environment."""
_FEWEST_NETWORKS, _WANTED_NETWORKS = 10, 25
_BEST = 5


def episodes_that_fit(setup: Setup[GuessOptions], seconds: float) -> int:
    """The episodes for each network: fewer than the option's only if hardly any network would have time for them."""
    pace, episodes = setup.task.pace, setup.options.episodes
    if pace is None or setup.costs.search_is_compiled:
        return episodes
    steps = pace.episode_steps or setup.task.spec.max_steps or pace.steps
    each = (pace.reset_seconds + steps * pace.step_seconds) / setup.engine.workers
    affordable = (1 - _CHECKS_SHARE) * seconds / each
    return episodes if affordable >= _FEWEST_NETWORKS * episodes else max(1, int(affordable / _WANTED_NETWORKS))


class Clock:
    """It forecasts the rest of the run from the search so far. Unless `may_lower`, `final_episodes` stays as it is."""

    def __init__(self, setup: Setup[GuessOptions], seconds: float, may_lower: bool) -> None:
        self._setup, self.seconds, self._may_lower = setup, seconds, may_lower
        self._began, self._constants = time.perf_counter(), len(constant_outputs(setup.task.action_space))
        self._search_seconds, self._episodes, self._steps, self._solvers = 0.0, 0, 0, 0
        self._best_scores: Floats = np.empty(0)
        self._best_steps: Integers = np.empty(0, int)
        self._has_report, self._analysis_seconds = bool(setup.options.report and setup.options.out), 0.0
        self.owed_seconds = 0.0
        """The forecast for the fresh episodes that have yet to be played, whatever the time."""

    def start(self, spent: float) -> None:
        """Start-up is over. A resumed run has `spent` some seconds on its search already."""
        self._began, self._search_seconds = time.perf_counter() - spent, spent

    @property
    def spent(self) -> float:
        return time.perf_counter() - self._began

    def note_networks(self, returns: Floats, steps: Integers, seconds: float = 0) -> None:
        """Take in a chunk of the search: returns of shape (networks, episodes), and each network's steps."""
        began = time.perf_counter()
        scores, threshold = network_scores(returns), self._setup.options.threshold
        self._search_seconds += seconds
        self._episodes += returns.size
        self._steps += int(steps.sum())
        self._solvers += 0 if threshold is None else int(reaches(scores, threshold).sum())
        scores, steps = np.append(self._best_scores, scores), np.append(self._best_steps, steps)
        best = np.argpartition(-scores, min(_BEST, len(scores)) - 1)[:_BEST]
        self._best_scores, self._best_steps = scores[best], steps[best]
        self._analysis_seconds += (time.perf_counter() - began) * (_SUMMARY_FACTOR + _FIGURES_FACTOR * self._has_report)

    def networks_left(self) -> float:
        """How many more networks can be played, if the checks are to end in time."""
        episodes = self._setup.options.episodes
        each = episodes * (self._search_seconds + self._analysis_seconds) / self._episodes
        return max(0.0, self._left() - self._reserve()) / each

    def final_episodes(self) -> int:
        """As many as the time that is left allows, once the search is over."""
        episodes = self._most_final_episodes(self._left())
        self.owed_seconds = self._scoring_seconds(episodes)
        return episodes

    def has_time_for(self, seconds: float) -> bool:
        return seconds + self.owed_seconds <= self._left() + _GRACE_SHARE * self.seconds

    def seconds_of_best(self, episodes: int, real: bool = False) -> float:
        """The forecast for episodes as long as those of the best networks."""
        return self._seconds(episodes, float(self._best_steps.mean()) / self._setup.options.episodes, real)

    def seconds_of_retries(self, checks: Checks, solvers: int) -> float:
        compiled = self.seconds_of_best(solvers * checks.solver_episodes)
        return compiled + self.seconds_of_best(checks.spot_checks, real=True)

    def _left(self) -> float:
        report = min(_REPORT_SECONDS, _REPORT_SHARE * self.seconds) if self._has_report else 0
        return self.seconds - self.spent - report - self._analysis_seconds

    def _reserve(self) -> float:
        fewest = min(_FEWEST_FINAL_EPISODES, self._most_final_episodes(_CLAIM_SHARE * self.seconds))
        final = max(fewest, self._most_final_episodes(_CHECKS_SHARE * self.seconds))
        needed = self._checks_seconds(final)
        if not self._solvers:
            return needed
        checks = Checks.of(self._setup.with_final_episodes(final))
        retries = self.seconds_of_retries(checks, min(self._solvers, checks.solvers))
        claim = self.seconds_of_best(max(0, Claim(Losses(0), CLAIM_ERROR).fewest_episodes - final), real=True)
        return next(
            (needed + x for x in (retries + claim, retries) if needed + x <= _CLAIM_SHARE * self.seconds), needed
        )

    def _most_final_episodes(self, seconds: float) -> int:
        episodes = self._setup.final_episodes
        while self._may_lower and episodes > 1 and self._checks_seconds(episodes) > seconds:
            episodes = int(0.9 * episodes)
        return episodes

    def _checks_seconds(self, final_episodes: int) -> float:
        checks = Checks.of(self._setup.with_final_episodes(final_episodes))
        retries = checks.finalists * checks.finalist_episodes if checks.finalists > 1 else 0
        return self.seconds_of_best(retries) + self._scoring_seconds(final_episodes)

    def _scoring_seconds(self, final_episodes: int) -> float:
        """Of the baselines and the champion. The best constant action is taken to last as long as the best networks."""
        checks, usual_steps = Checks.of(self._setup.with_final_episodes(final_episodes)), self._steps / self._episodes
        tries = min(checks.constants, self._constants) * checks.constant_episodes
        baselines = self._seconds(tries, usual_steps, real=False) + self._seconds(
            final_episodes, usual_steps, real=True
        )
        return baselines + 2 * self.seconds_of_best(final_episodes, real=True)

    def _seconds(self, episodes: int, steps: float, real: bool) -> float:
        """The forecast for one batch of episodes with so many steps each."""
        costs, pace, workers = self._setup.costs, self._setup.task.pace, self._setup.engine.workers
        if costs.search_is_compiled and not (real and costs.audited and pace):
            return episodes * steps * self._search_seconds / self._steps * (costs.scoring_ratio if real else 1)
        rounds = math.ceil(episodes / workers)  # Workers stand idle in a batch of few episodes.
        if pace and costs.audited:
            return rounds * (pace.reset_seconds + steps * (pace.step_seconds + _FORWARD_SECONDS))
        reset = pace.reset_seconds / pace.step_seconds if pace else 0  # counted in steps
        return rounds * workers * (reset + steps) * self._search_seconds / (self._steps + reset * self._episodes)
