"""The one model of time: what episodes take on this machine, and what a guess run takes in all.

A `Timing` comes from a short trial, from the search so far, or from a study's `--speeds`. From it, `GuessCost` gives
the seconds of each part of a guess run. `guess --seconds`, a study's forecast and its sizing all rest on these two.
`start_up_seconds` is what compiling takes, which `auto` weighs against a job.
"""

import math
import time
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from toddle.analysis.guessing import CLAIM_ERROR
from toddle.analysis.returns import BLOCK_RETURNS
from toddle.analysis.scores import network_scores, reaches
from toddle.analysis.solved import Claim, Losses
from toddle.core.arrays import Floats, Integers
from toddle.core.randomness import derive
from toddle.engines.base import Batch, Engine, Outcome
from toddle.experiments.guess_checks import Checks, constant_outputs
from toddle.experiments.options import GuessOptions
from toddle.experiments.setup import Setup
from toddle.policy.priors import Guesses
from toddle.tasks.task import Pace
from toddle.tracing import POOL_SIZE

CLAIM_EPISODES = Claim(Losses(0), CLAIM_ERROR).fewest_episodes
"""The fewest fresh episodes with which a guess run can show that its task is solved."""
GUESS_SCORES = 3
"""A guess run scores its champion and two baselines, each on its final episodes."""
_GUESS_SELECTION = 7
"""Its finalists, retried solvers and constant actions play about this many episodes for each final one."""
_GUESS_SECONDS, _SECONDS_A_RETURN = 0.01, 3e-7
"""About what Python spends on a guess run, and on the statistics of each of its returns."""
_FORWARD_SECONDS = 5e-6
"""About what a network adds to a step of a real environment."""
TRIAL_SECONDS, _REAL_TRIAL_SECONDS, _LONGEST_REPEATED_SECONDS = 0.02, 0.1, 30
_START_UP_SECONDS, _NETWORK_SECONDS = 2.5, 0.3
"""About what it takes to load the compilers and to trace, compile and audit a small task, and to compile a network."""
_SMALL_TASK_WORK, _WORK_SECONDS = 10_000, 6e-5
"""The tracer's work on a small task, and about what each further unit adds to tracing and compiling."""
_PHYSICS_SECONDS = 0.025
"""Recording and compiling a MuJoCo model take about this long, times the square of its degrees of freedom."""
_POOLING_SECONDS = 4e-4
"""About what it takes to read the state that a real reset left."""
_AUDITED_EPISODES, _REPLAYED_EPISODES, _COMPARING_SECONDS = 30, 8, 2.5e-4
"""Even a short run plays so many real episodes for its audits. Some have each step compared, which takes this long."""


def audit_seconds(pace: Pace, steps: float) -> float:
    """Return about what a short run's audits take beyond start-up, if its episodes have so many steps."""
    return steps * (_AUDITED_EPISODES * pace.step_seconds + _REPLAYED_EPISODES * _COMPARING_SECONDS)


def start_up_seconds(networks: int, freedoms: int, pooled_reset_seconds: float | None) -> float:
    """Return about what compiling a task takes with nothing cached. The last argument is None if it needs no pool."""
    pool = 0 if pooled_reset_seconds is None else POOL_SIZE * (pooled_reset_seconds + _POOLING_SECONDS)
    return _START_UP_SECONDS + networks * _NETWORK_SECONDS + _PHYSICS_SECONDS * freedoms**2 + pool


def tracing_seconds(work: float) -> float:
    """Return about what a task adds to `start_up_seconds` by the size of its code, which takes the tracer this work."""
    return _WORK_SECONDS * max(0, work - _SMALL_TASK_WORK)


def tracing_work(seconds: float) -> float:
    """Return the most work whose `tracing_seconds` are so many."""
    return _SMALL_TASK_WORK + seconds / _WORK_SECONDS


class Rate(NamedTuple):
    """The time that each of an engine's workers takes over an episode."""

    step_seconds: float
    reset_seconds: float = 0
    workers: int = 1

    @classmethod
    def of_real_environment(cls, pace: Pace, workers: int) -> Self:
        return cls(pace.step_seconds + _FORWARD_SECONDS, pace.reset_seconds, workers)

    def seconds(self, episodes: int, steps: float) -> float:
        """Return the time of one batch of episodes with so many steps each. In a small batch, workers stand idle."""
        return math.ceil(episodes / self.workers) * (self.reset_seconds + steps * self.step_seconds)

    def episode_seconds(self, steps: float) -> float:
        """Return what an episode adds to a batch that keeps all the workers busy."""
        return self.seconds(1, steps) / self.workers


class Timing(NamedTuple):
    """How fast a task's episodes are played, and how long those of random networks last."""

    search: Rate
    scoring: Rate
    """The rate of episodes that give a score, which is slower where only the search is compiled."""
    usual_steps: float = 1
    best_steps: float = 1
    """The mean length of the best networks' episodes."""
    mean_score: float = math.nan
    best_score: float = math.nan

    @property
    def episode_seconds(self) -> float:
        """The time of a usual episode of the search."""
        return self.search.episode_seconds(self.usual_steps)

    @property
    def scoring_seconds(self) -> float:
        """The time of a usual episode that gives a score."""
        return self.scoring.episode_seconds(self.usual_steps)


def trial_batch(setup: Setup, genomes: int, episodes: int) -> Batch:
    """Return a batch of random networks that no run's results include."""
    options = setup.options
    guesses = Guesses(setup.architecture, options.prior, options.prior_scale, 0, range(genomes))
    return Batch(setup.architecture, guesses, derive(0, np.arange(genomes)), episodes)


def measure(setup: Setup) -> Timing:
    """Time some random networks on the setup's engine."""
    search, outcome = measure_rate(setup, setup.costs.affordable(1, 16), real=False)
    scores, steps = network_scores(outcome.returns), _episode_steps(outcome)
    scoring = measure_rate(setup, 1, real=True)[0] if setup.costs.audited else search
    return Timing(search, scoring, steps.mean(), steps[scores.argmax()], scores.mean(), scores.max())


def measure_rate(setup: Setup, episodes: int, real: bool) -> tuple[Rate, Outcome]:
    """Play ever larger batches until one takes long enough to time. Return its rate and its outcome."""
    engine, genomes = setup.engine, 2 * setup.engine.workers
    enough = TRIAL_SECONDS if setup.costs.scores_are_compiled else _REAL_TRIAL_SECONDS
    engine.prepare(replace(trial_batch(setup, 1, 1), real=real))
    while True:
        batch = replace(trial_batch(setup, genomes, episodes), real=real)
        seconds, outcome = _timed(engine, batch)
        # A batch may hold a pause that does not come again, as for an audit or for making an environment.
        if enough <= seconds < _LONGEST_REPEATED_SECONDS:
            seconds = min(seconds, _timed(engine, batch)[0])
        if seconds >= enough:
            return Rate(seconds / outcome.returns.size / _episode_steps(outcome).mean()), outcome
        genomes *= 4 if seconds < enough / 2 else 2


def _episode_steps(outcome: Outcome) -> Floats:
    """Return the mean length of each network's episodes. One that fails at its reset takes time too."""
    return np.maximum(outcome.steps / outcome.returns.shape[1], 1)


def _timed(engine: Engine, batch: Batch) -> tuple[float, Outcome]:
    began = time.perf_counter()
    outcome = engine.play(batch)
    return time.perf_counter() - began, outcome


@dataclass(frozen=True)
class GuessCost:
    """The seconds of each part of a guess run. What is played after the search lasts as long as the best networks."""

    setup: Setup[GuessOptions]
    timing: Timing

    def search(self) -> float:
        """Return the seconds of playing all the networks, and of summing up their returns."""
        returns = self.setup.options.samples * self.setup.options.episodes
        return returns * self.timing.episode_seconds + _GUESS_SECONDS + _SECONDS_A_RETURN * min(returns, BLOCK_RETURNS)

    def checks(self) -> float:
        """Return the seconds of what always follows the search: the choice of champion, and the scoring."""
        checks = Checks.of(self.setup)
        finalists = min(checks.finalists, self.setup.options.samples)
        episodes = finalists * checks.finalist_episodes if finalists > 1 else 0
        return self.timing.search.seconds(episodes, self.timing.best_steps) + self.scoring()

    def scoring(self) -> float:
        """Return the seconds of finding the best constant action, and of scoring the baselines and the champion."""
        checks, timing, episodes = Checks.of(self.setup), self.timing, self.setup.final_episodes
        constants = min(checks.constants, len(constant_outputs(self.setup.task.action_space)))
        return (
            timing.search.seconds(constants * checks.constant_episodes, timing.usual_steps)
            + timing.scoring.seconds(episodes, timing.usual_steps)
            + (GUESS_SCORES - 1) * timing.scoring.seconds(episodes, timing.best_steps)
        )

    def retries(self, solvers: int) -> float:
        """Return the seconds of playing again the networks that reached the threshold, if so many did."""
        checks, timing = Checks.of(self.setup), self.timing
        retries = timing.search.seconds(min(solvers, checks.solvers) * checks.solver_episodes, timing.best_steps)
        return retries + timing.scoring.seconds(checks.spot_checks, timing.best_steps)

    def claim(self) -> float:
        """Return the seconds of the further fresh episodes that show the task to be solved."""
        episodes, most = max(0, CLAIM_EPISODES - self.setup.final_episodes), self.setup.options.extra_episodes
        return self.timing.scoring.seconds(episodes if most is None else min(episodes, most), self.timing.best_steps)


def final_episode_seconds(timing: Timing) -> float:
    """Return about what each of its final episodes adds to a guess run's checks and retries.

    This is `GuessCost` as a straight line, which a study can solve for its sizes. `--speeds` repeats what it gives.
    """
    return GUESS_SCORES * timing.scoring_seconds + _GUESS_SELECTION * timing.episode_seconds


_CHECKS_SHARE = 0.4
"""The most of a timed run that is set aside for choosing the champion, and for scoring it and the baselines."""
_CLAIM_SHARE, _FEWEST_FINAL_EPISODES = 0.75, 3
"""This much is set aside if it takes that to show that the task is solved, or to have any interval at all."""
_GRACE_SHARE = 0.1
"""Such episodes may take the run this far past its time."""
_SUMMARY_FACTOR, _FIGURES_FACTOR = 9, 6
"""Summing up returns after the search, and reading them for figures, take about so many times as long as noting them.

On the cheapest tasks that is as long as playing them.
"""
_REPORT_SECONDS, _REPORT_SHARE = 2.0, 0.25
"""A report gets so many seconds, but never more than this share of the time."""
_FEWEST_NETWORKS, _WANTED_NETWORKS = 10, 25
_BEST_NETWORKS = 5


def episodes_that_fit(setup: Setup, seconds: float) -> int:
    """Return the episodes for each network: the option's, unless hardly any network would have time for them."""
    pace, episodes = setup.task.pace, setup.options.episodes
    if pace is None or setup.costs.search_is_compiled:
        return episodes
    steps = pace.episode_steps or setup.task.spec.max_steps or pace.steps
    affordable = (
        (1 - _CHECKS_SHARE) * seconds / Rate.of_real_environment(pace, setup.engine.workers).episode_seconds(steps)
    )
    return episodes if affordable >= _FEWEST_NETWORKS * episodes else max(1, int(affordable / _WANTED_NETWORKS))


class GuessClock:
    """Fits a guess run into a time: it says when to stop drawing networks, and how many fresh episodes to play.

    It only chooses the values of options, so a run with those values repeats the timed one exactly.
    Unless `may_lower`, `final_episodes` stays as it is.
    """

    def __init__(self, setup: Setup[GuessOptions], seconds: float, may_lower: bool) -> None:
        self._setup, self.seconds, self._may_lower = setup, seconds, may_lower
        self._began = time.perf_counter()
        self._search_seconds, self._episodes, self._steps, self._solvers = 0.0, 0, 0, 0
        self._best_scores: Floats = np.empty(0)
        self._best_steps: Integers = np.empty(0, int)
        self._has_report, self._analysis_seconds = bool(setup.options.report and setup.options.out), 0.0
        self.owed_seconds = 0.0
        """The forecast for the fresh episodes that have yet to be played, whatever the time."""

    def start(self, spent: float) -> None:
        """Start counting, once start-up is over. A resumed run has `spent` some seconds on its search already."""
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
        best = np.argpartition(-scores, min(_BEST_NETWORKS, len(scores)) - 1)[:_BEST_NETWORKS]
        self._best_scores, self._best_steps = scores[best], steps[best]
        self._analysis_seconds += (time.perf_counter() - began) * (_SUMMARY_FACTOR + _FIGURES_FACTOR * self._has_report)

    def networks_left(self) -> float:
        """Return how many more networks can be played, if the checks are to end in time."""
        each = self._setup.options.episodes * (self._search_seconds + self._analysis_seconds) / self._episodes
        return max(0.0, self._left() - self._reserve()) / each

    def final_episodes(self) -> int:
        """Return as many final episodes as the time that is left allows, once the search is over."""
        episodes = self._most_final_episodes(self._left())
        self.owed_seconds = self.cost(episodes).scoring()
        return episodes

    def has_time_for(self, seconds: float) -> bool:
        return seconds + self.owed_seconds <= self._left() + _GRACE_SHARE * self.seconds

    def cost(self, final_episodes: int) -> GuessCost:
        """Return the cost of the run with so many final episodes, at the speed of its search so far."""
        costs, pace, workers = self._setup.costs, self._setup.task.pace, self._setup.engine.workers
        if costs.search_is_compiled:
            search = Rate(self._search_seconds / self._steps)
            scoring = Rate(search.step_seconds * costs.scoring_ratio)
            scoring = Rate.of_real_environment(pace, workers) if costs.audited and pace else scoring
        else:
            reset_steps = pace.reset_seconds / pace.step_seconds if pace else 0
            step_seconds = workers * self._search_seconds / (self._steps + reset_steps * self._episodes)
            search = scoring = Rate(step_seconds, reset_steps * step_seconds, workers)
        best_steps = float(self._best_steps.mean()) / self._setup.options.episodes
        timing = Timing(search, scoring, self._steps / self._episodes, best_steps)
        return GuessCost(replace(self._setup, final_episodes=final_episodes), timing)

    def _left(self) -> float:
        report = min(_REPORT_SECONDS, _REPORT_SHARE * self.seconds) if self._has_report else 0
        return self.seconds - self.spent - report - self._analysis_seconds

    def _reserve(self) -> float:
        """Return the seconds to keep for the checks, and for the retries and a claim if there is room for those."""
        fewest = min(_FEWEST_FINAL_EPISODES, self._most_final_episodes(_CLAIM_SHARE * self.seconds))
        cost = self.cost(max(fewest, self._most_final_episodes(_CHECKS_SHARE * self.seconds)))
        needed = cost.checks()
        if not self._solvers:
            return needed
        with_retries = needed + cost.retries(self._solvers)
        wanted = with_retries + cost.claim(), with_retries
        return next((seconds for seconds in wanted if seconds <= _CLAIM_SHARE * self.seconds), needed)

    def _most_final_episodes(self, seconds: float) -> int:
        episodes = self._setup.final_episodes
        while self._may_lower and episodes > 1 and self.cost(episodes).checks() > seconds:
            episodes = int(0.9 * episodes)
        return episodes
