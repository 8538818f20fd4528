"""What a study would cost on this machine, in time and on disk, from a short trial of each of its cells."""

import math
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from toddle.analysis.scores import reaches
from toddle.analysis.solved import Claim, Losses
from toddle.core.arrays import Floats
from toddle.core.files import plain
from toddle.core.randomness import derive
from toddle.engines.base import Batch
from toddle.experiments.evolve.opening import open_search
from toddle.experiments.evolve.options import EvolveOptions
from toddle.experiments.evolve.state import Evolution
from toddle.experiments.generations.loop import Generation, run_search
from toddle.experiments.generations.selection import round_episodes
from toddle.experiments.options import GuessOptions
from toddle.experiments.setup import Setup
from toddle.experiments.timing import GUESS_SCORES, TRIAL_SECONDS, GuessCost, Timing, measure, trial_batch
from toddle.experiments.train.options import TrainOptions
from toddle.policy.scaling import Scaling
from toddle.runs.store import Store
from toddle.studies.playing import sizing
from toddle.studies.playing.fallback import play_study, playing_cell
from toddle.studies.playing.prepare import Prepared
from toddle.studies.playing.repeat import opened_search
from toddle.studies.playing.run import stored_bytes
from toddle.studies.results.records import CellForecast, Forecast

_TRIALS_SECONDS = 10.0
"""About the most that the trials of all the cells take together."""
_STATISTICS_SECONDS, _REPORT_SECONDS, _TASK_FIGURES_SECONDS = 0.6, 0.8, 1.3
_EVOLVE_SECONDS = 0.003
"""About what Python spends on an evolve repeat outside its search."""
_SLOWEST_GENERATION_SECONDS = 2.0
"""A search whose first generation would take longer is forecast from its random networks."""
_TRIAL_SHARE, _SHORTEST_TRIAL_SECONDS = 0.1, 0.1
_GROWTH_EPISODES = 4000
"""From about here on, a generation grows with the square root of the episodes played, unless `episodes` is given."""
_TARGET_DELAY = 3
"""A target is confirmed within about this many times the episodes after which a score first reached it."""
_NETWORKS_A_SOLVER = 30
"""A task that a brief trial solves is taken to be solved by one in so many networks."""


def forecast(study: Prepared, preparing_seconds: float) -> Forecast:
    """Forecast the study. Its time is a range, since no trial tells how long better policies' episodes will be."""
    seconds: dict[int, Floats] = {}
    study.engines.start_playing(None)
    for group in study.design.groups:
        study, of_task = play_study(study, None, partial(_task_seconds, group))
        seconds |= of_task
    design, besides = study.design, preparing_seconds + _STATISTICS_SECONDS
    if study.shared.out and study.shared.report:
        besides += _REPORT_SECONDS + _TASK_FIGURES_SECONDS * min(len(design.tasks), sizing.MOST_DRAWN_TASKS)
    cells = [
        CellForecast(label=design.name(index), options=cell.options, seconds=plain(seconds[index]))
        for index, cell in enumerate(design.cells)
    ]
    return Forecast(
        title=design.title,
        seeds=design.seeds,
        cells=cells,
        seconds=plain(besides + sum(seconds.values())),
        comparisons=len(design.pairs()) * len(design.metrics),
        bytes=stored_bytes(study),
        tuning_runs=design.tuning_runs,
        pilot_cells=sum(bool(pilot.networks) for pilot in design.pilots),
    )


def _task_seconds(group: list[int], study: Prepared) -> tuple[Prepared, dict[int, Floats]]:
    """Return the study, and the range of each cell's time on one task. A first candidate stands for all of a cell's."""
    design, seconds = study.design, {}
    timings: dict[object, Timing] = {}
    for cell in group:
        with playing_cell(cell):
            setup = study.setup(cell)
            starting = _start_seconds(setup)
            kind = setup.engine.name, setup.architecture if setup.costs.search_is_compiled else None
            timing = timings[kind] = timings.get(kind) or measure(setup)
            runs = [design.seeds, *(candidate.runs for candidate in design.cells[cell].candidates)]
            allowance = _TRIALS_SECONDS / len(design.cells)
            if design.command == "guess":
                each = _guess_seconds(GuessCost(setup.narrowed(GuessOptions), timing))
            elif isinstance(setup.options, TrainOptions):
                each = _train_seconds(setup.narrowed(TrainOptions), timing, allowance)
            else:
                each = _evolve_seconds(setup.narrowed(EvolveOptions), timing, round(np.mean(runs)), allowance)
        seconds[cell] = starting + sum(runs) * each
    return study, seconds


class _Course(NamedTuple):
    """A search as far as its trial went. Each array has an entry for each generation, and the first two are totals."""

    episodes: Floats
    steps: Floats
    best: Floats
    finished: bool
    python_seconds: float
    """Of a generation, outside the engine."""

    def episode_steps(self, start: int, stop: int) -> float:
        """Return the mean length of the episodes of those generations."""
        episodes, steps = (np.diff(totals, prepend=0)[start:stop].sum() for totals in (self.episodes, self.steps))
        return steps / episodes


def _start_seconds(setup: Setup) -> float:
    """Return the seconds that it takes to start the workers and compile the network, which a study does once."""
    inputs, began = setup.architecture.inputs, time.perf_counter()
    scaling = Scaling(np.zeros(inputs, np.float32), np.ones(inputs, np.float32))
    batch = replace(trial_batch(setup, 1, 1), scaling=scaling if setup.options.scale_observations else None)
    setup.engine.prepare(batch)
    setup.engine.prepare(replace(batch, genomes=batch.drawn(), metrics=True, real=True))
    return time.perf_counter() - began


def _guess_seconds(cost: GuessCost) -> Floats:
    """Return the least and the most time of a guess repeat."""
    options, timing = cost.setup.options, cost.timing
    seconds, bests = (
        cost.search() + cost.checks(),
        [timing.best_score, _likely_best(timing.mean_score, timing.best_score)],
    )
    if options.threshold is None:
        return np.full(2, seconds)
    solves = reaches(bests, options.threshold)
    # Where a usual network solves the task, the baselines probably make a claim too.
    claims = solves * (GUESS_SCORES if reaches(timing.mean_score, options.threshold) else 1)
    return seconds + solves[0] * cost.retries(options.samples // _NETWORKS_A_SOLVER) + claims * cost.claim()


def _evolve_seconds(setup: Setup[EvolveOptions], timing: Timing, runs: int, allowance: float) -> Floats:
    """Return the least and the most time of one of `runs` repeats. The trial takes up to about `allowance` seconds."""
    search = open_search(setup.with_options(target=None), lean=True)
    episodes = len(search.genomes) * search.episodes_each()
    step_seconds, usual_steps = timing.search.step_seconds, timing.usual_steps
    if episodes * timing.episode_seconds > max(allowance, _SLOWEST_GENERATION_SECONDS):
        course = _Course(np.array([episodes]), np.array([episodes * usual_steps]), np.array([-np.inf]), False, 0)
        lengths = [usual_steps, setup.task.spec.max_steps or usual_steps]
    else:
        course = _try_search(search, runs, allowance)
        lengths = _later_lengths(course, setup.task.spec.max_steps)
        step_seconds = _step_seconds(search, min(runs, sizing.group_size(setup) or 1), step_seconds, allowance)
    scoring_is_slower = timing.scoring_seconds > timing.episode_seconds
    scoring_step_seconds = timing.scoring.step_seconds if scoring_is_slower else step_seconds
    best, seconds = course.best.max(), []
    likely_best = _likely_best(course.best[0], best)
    for length, hopeful in zip(sorted(lengths), (True, False), strict=True):
        played, steps, generations = _whole_search(setup.options, course, length, hopeful)
        searching = min(steps * step_seconds + generations * course.python_seconds, setup.options.seconds or math.inf)
        search.tally.episodes = int(min(played, searching / step_seconds / length))
        scored = setup.final_episodes + _claim_episodes(setup, best if hopeful or course.finished else likely_best)
        choosing = length * (2 * round_episodes(search) * step_seconds + scored * scoring_step_seconds)
        seconds.append(_EVOLVE_SECONDS + searching + choosing)
    return np.sort(seconds)


def _train_seconds(setup: Setup[TrainOptions], timing: Timing, allowance: float) -> Floats:
    """Return the least and the most time of a repeat. Updates take the same time, however long the episodes become."""
    options, updates = setup.options, list[Generation]()

    def note(update: Generation) -> bool:
        updates.append(update)
        return update.seconds > allowance / 2 and len(updates) > 1

    with closing(opened_search(setup.with_options(target=None))) as training:
        setup.engine.follow(run_search(training, Store(setup.record(), None), note))
    last, seconds = updates[-1], []
    for length in timing.usual_steps, setup.task.spec.max_steps or timing.usual_steps:
        limits = (
            options.budget_steps,
            (options.budget or 0) * length,
            (options.generations or 0) * last.steps / last.number,
        )
        searching = min(filter(None, limits), default=math.inf) * last.seconds / last.steps
        scoring = setup.final_episodes * length * timing.scoring.step_seconds
        seconds.append(min(searching, options.seconds or math.inf) + scoring)
    # A target may be met at once.
    return np.sort(seconds) * [options.target is None, 1]


def _likely_best(first: float, best: float) -> float:
    """Return the best score to expect of a whole search, which may gain as much again as its trial did."""
    return 2 * best - first if math.isfinite(first) else best


def _claim_episodes(setup: Setup[EvolveOptions], best: float) -> int:
    """Return the further fresh episodes that show a threshold or a target to be met, given the search's best score."""
    goals = [(setup.options.threshold, setup.final_episodes), (setup.options.target, 0)]
    fewest = Claim(Losses(0)).fewest_episodes
    return sum(max(0, fewest - played) for goal, played in goals if goal is not None and reaches(best, goal))


def _try_search(search: Evolution, runs: int, allowance: float) -> _Course:
    """Search until the allowance is spent, or a small share of what the cell will take."""
    setup, rows, between = search.setup, [], []

    def note(generation: Generation) -> bool:
        rows.append((generation.episodes, generation.steps, generation.best))
        whole = runs * generation.seconds / (search.tally.share_spent(setup.options) or 1)
        return generation.seconds > min(allowance, max(_SHORTEST_TRIAL_SECONDS, _TRIAL_SHARE * whole))

    plan = run_search(search, Store(setup.record(), None), note)
    batch = next(plan)
    try:
        while True:
            outcome, began = setup.engine.play(batch), time.perf_counter()
            batch = plan.send(outcome)
            between.append(time.perf_counter() - began)
    except StopIteration as stopped:
        finished = stopped.value not in ("callback", "seconds")
    episodes, steps, best = np.array(rows).T
    return _Course(episodes, steps, best, finished, float(np.median(between or [0])))


def _later_lengths(course: _Course, max_steps: int | None) -> list[float]:
    """Return two lengths for later episodes: they may stay as they are, or change by as much again as they have."""
    count = len(course.episodes)
    first, recent = course.episode_steps(0, -(-count // 10)), course.episode_steps(count * 3 // 4, count)
    return [recent, recent if course.finished else min(recent * recent / first, max_steps or math.inf)]


def _step_seconds(search: Evolution, together: int, guessed: float, allowance: float) -> float:
    """Return the engine's time for a step, when so many repeats at the trial's stage play together."""
    batch, engine = search.generation_batch(), search.setup.engine
    if not len(batch):
        return guessed
    generation_seconds = guessed * len(batch) * batch.episodes * search.tally.episode_length
    copies = int(np.clip(allowance / 4 / generation_seconds, 1, together))
    genomes, keys = np.tile(batch.drawn(), (copies, 1)), derive(0, np.arange(copies)).repeat(len(batch))
    merged: Batch = replace(batch, genomes=genomes, keys=keys)
    steps, began = 0, time.perf_counter()
    while (seconds := time.perf_counter() - began) < TRIAL_SECONDS or not steps:
        steps += int(engine.play(merged).steps.sum())
    return seconds / steps


def _whole_search(options: EvolveOptions, course: _Course, length: float, hopeful: bool) -> tuple[float, float, float]:
    """Return the episodes, steps and generations until the first limit, if later episodes have this length.

    If `hopeful`, the target is met as soon as the trial leaves possible.
    """
    episodes, steps, generations = course.episodes[-1], course.steps[-1], len(course.episodes)
    size = float(np.diff(course.episodes, prepend=0)[generations // 2 :].mean())
    limits = [
        options.budget,
        options.budget_steps and episodes + (options.budget_steps - steps) / length,
        options.generations and episodes + (options.generations - generations) * size,
        episodes if course.finished else None,
    ]
    if options.target is not None:
        reached = course.episodes[reaches(course.best, options.target)]
        limits.append(reached[0] * (1 if hopeful else _TARGET_DELAY) if len(reached) else episodes * hopeful)
    total = min(filter(None, limits), default=math.inf)
    if total <= episodes:
        return total, float(np.interp(total, course.episodes, course.steps)), generations * total / episodes
    if math.isinf(total):
        return total, total, generations
    steady = total if options.episodes or options.generations else min(total, max(episodes, _GROWTH_EPISODES))
    further = (steady - episodes + 2 * (math.sqrt(steady * total) - steady)) / size
    return total, steps + (total - episodes) * length, generations + further
