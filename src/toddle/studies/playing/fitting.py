"""Sizing a guess study to a time. Each task gets an equal part of it.

Only a task's two speeds come from the clock. All else follows from them and the seed, so `--speeds` repeats a study.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from toddle.analysis.records import known
from toddle.analysis.wording import counted
from toddle.core.console import say
from toddle.core.randomness import Stream, derive, stream_key
from toddle.core.rounding import to_digits
from toddle.experiments.options import GuessOptions
from toddle.experiments.timing import CLAIM_EPISODES, Rate, Timing, final_episode_seconds, measure
from toddle.runs.store import Store
from toddle.studies.design.stored import Pilot, Sizing
from toddle.studies.playing import sizing
from toddle.studies.playing.fallback import play_study, playing_cell
from toddle.studies.playing.pilots import EPISODES_A_NETWORK, Promise, play_pilots, recorded
from toddle.studies.playing.prepare import Prepared
from toddle.studies.playing.run import check_size
from toddle.studies.results.rows import pilots_name

ENOUGH_SAMPLES = 1000
"""If every cell can have this many networks, pilots are not needed."""
NOISY_EPISODES = 3
"""After pilots, a network plays this many episodes, or one if its cell showed no noise."""
_FEWEST_FINAL_EPISODES = 10
_FINAL_EPISODES_SHARE, _PILOTS_SHARE = 0.25, 0.35
_FEWEST_PILOTS, _MOST_PILOTS = 2, 5000
_FEWEST_KEPT, _FEWEST_CELL_EPISODES = 4, 200
"""This many cells go on after the pilots, unless each would then get fewer than this many episodes."""
_MOST_CLAIM_SHARES = 1.7
"""Showing a task to be solved may take this many times the task's time, on top. A second look nearly doubles that."""

Sizes = dict[str, int]


class Speeds(NamedTuple):
    """A task's episodes a second, with random networks."""

    search: float
    scoring: float


class _Cell(NamedTuple):
    options: GuessOptions
    runs: int
    timing: Timing


def fitted(study: Prepared, store: Store | None) -> Prepared:
    """Return the study with fewer samples, and perhaps fewer cells. It goes on from the speeds and pilots in `store`.

    Without a store it is a dry run, which plays no pilots, and keeps as many cells as they would.
    """
    if (asked := study.design.sizing) is None:
        return study
    tasks = range(len(study.tasks))
    sizes: dict[int, Sizes] = {}
    pilots: list[Pilot] = []
    for task in tasks:
        study, task_sizes, task_pilots = play_study(study, store, partial(_fit_task, task, asked, store))
        sizes, pilots = sizes | task_sizes, pilots + task_pilots
    cells = study.design.cells
    study = study.changed(
        {cell: (sizes[cell], cells[cell].engine_choice.changed(default_budget=True)) for cell in sizes}
    )
    study = study.only(list(sizes)) if pilots else study
    study = replace(study, design=study.design.changed(pilots=pilots, sizing=None))
    if store:
        check_size(study)
        store.drop(list(map(pilots_name, tasks)))
        _commit(study, store)
        if asked.timed:
            listed = ",".join(f"{speed:g}" for speed in study.design.speeds)
            say(f"Sized to the speed of this machine. To repeat it, add --speeds {listed}")
    return study


def _fit_task(
    task: int, asked: Sizing, store: Store | None, study: Prepared
) -> tuple[Prepared, dict[int, Sizes], list[Pilot]]:
    """Return the study with the task's speeds, the sizes of the cells that it keeps, and the record of its pilots."""
    with playing_cell(study.design.groups[task][0]):
        if len(study.design.speeds) == 2 * task:
            study = replace(study, design=study.design.changed(speeds=[*study.design.speeds, *_timed(study, task)]))
            _commit(study, store)
        speeds = Speeds(*study.design.speeds[2 * task : 2 * task + 2])
        fit = _TaskFit(study, task, speeds, (study.design.fit_seconds or 0) / len(study.tasks), asked.given)
        return study, *(fit.with_pilots(store) if asked.pilots else (fit.evenly(), []))


def _commit(study: Prepared, store: Store | None) -> None:
    if store:
        store.commit(options=study.design.model_dump(mode="json"))


def _timed(study: Prepared, task: int) -> Speeds:
    """Measure the task's speeds. The network's size matters only where the task is compiled."""
    timings: dict[object, Timing] = {}
    for cell in study.design.groups[task]:
        setup = study.setup(cell)
        if (kind := setup.costs.search_is_compiled and setup.architecture.size) not in timings:
            timings[kind] = measure(setup)
    seconds = np.mean([(timing.episode_seconds, timing.scoring_seconds) for timing in timings.values()], axis=0)
    return Speeds(*(to_digits(1 / each) for each in seconds))


@dataclass(frozen=True)
class _TaskFit:
    study: Prepared
    task: int
    speeds: Speeds
    seconds: float
    given: Collection[str]

    @property
    def _group(self) -> list[int]:
        return self.study.design.groups[self.task]

    def evenly(self) -> dict[int, Sizes]:
        """Return the same sizes for every cell."""
        return dict.fromkeys(self._group, self._sizes([self._cell(cell) for cell in self._group], self.seconds))

    def with_pilots(self, store: Store | None) -> tuple[dict[int, Sizes], list[Pilot]]:
        """Return sizes for the cells that are kept, the most promising first, and the record of the pilots."""
        group, even = self._group, self.evenly()
        if even[group[0]]["samples"] >= min(ENOUGH_SAMPLES, *(self._cell(cell).options.samples for cell in group)):
            return even, []
        episodes = self.seconds * self.speeds.search
        networks = min(_MOST_PILOTS, int(_PILOTS_SHARE * episodes / EPISODES_A_NETWORK / len(group)))
        networks = networks if networks >= _FEWEST_PILOTS else 0
        left = 1 - _PILOTS_SHARE if networks else 1
        episodes *= left / self.study.design.seeds
        most = max(min(_FEWEST_KEPT, episodes // _FEWEST_CELL_EPISODES), episodes // (NOISY_EPISODES * ENOUGH_SAMPLES))
        promises = self._play(networks, store) if networks and store else {}
        order = sorted(group, key=lambda cell: promises[cell].rank) if promises else group
        kept = [cell for at, cell in enumerate(order) if at < max(1, most) or self.study.design.cells[cell].baseline]
        seconds = self.seconds * (left if promises else 1) / len(kept)
        sizes = {cell: self._after_pilots(cell, promises, seconds) for cell in kept}
        return sizes, [self._record(cell, networks, promises.get(cell), cell in kept) for cell in order]

    def _play(self, networks: int, store: Store) -> dict[int, Promise]:
        design, group = self.study.design, self._group
        say(f"{design.tasks[self.task].heading}: {counted(networks, 'pilot guess', 'pilot guesses')} in each cell")
        seed, setups = derive(stream_key(design.seed, Stream.MONITOR), self.task), list(map(self.study.setup, group))
        plan = recorded(play_pilots(setups, networks, int(seed[0])), store, pilots_name(self.task))
        return dict(zip(group, setups[-1].engine.follow(plan), strict=True))

    def _cell(self, cell: int, search_length: float = 1, scoring_length: float = 1) -> _Cell:
        """Return a cell whose episodes are so many times as long as the task's usual ones."""
        design = self.study.design
        runs = design.seeds + sum(candidate.runs for candidate in design.cells[cell].candidates)
        timing = Timing(Rate(search_length / self.speeds.search), Rate(scoring_length / self.speeds.scoring))
        options = self.study.options[cell][0]
        assert isinstance(options, GuessOptions)
        return _Cell(options, runs, timing)

    def _after_pilots(self, index: int, promises: dict[int, Promise], seconds: float) -> Sizes:
        cell, episodes, champion_share = self._cell(index), NOISY_EPISODES, 1.0
        if own := promises.get(index):
            usual = sum(each.steps for each in promises.values()) / sum(each.episodes for each in promises.values())
            # The champion plays a third of the scoring episodes, and the baselines the rest.
            scoring_length = (own.best_steps / usual + 2) / 3
            cell = self._cell(index, own.steps / own.episodes / usual, scoring_length)
            champion_share = own.best_steps / usual / scoring_length
            episodes = NOISY_EPISODES if own.noisy else 1
        episodes = cell.options.episodes if "episodes" in self.given else min(episodes, cell.options.episodes)
        cell = cell._replace(options=cell.options.changed(episodes=episodes))
        return self._sizes([cell], seconds, champion_share) | {"episodes": episodes}

    def _sizes(self, cells: Sequence[_Cell], seconds: float, champion_share: float = 1) -> Sizes:
        """Return options with which these cells together take no more than about `seconds`.

        `champion_share` is the length of a champion's episodes, beside that of the others that give a score.
        """
        final_seconds = sum(cell.runs * final_episode_seconds(cell.timing) for cell in cells)
        sample_seconds = sum(cell.runs * cell.timing.episode_seconds * cell.options.episodes for cell in cells)
        final = min(filter(None, (cell.options.final_episodes for cell in cells)))
        if "final_episodes" not in self.given:
            final = min(final, max(_FEWEST_FINAL_EPISODES, _rounded(_FINAL_EPISODES_SHARE * seconds / final_seconds)))
        # Where even the fewest final episodes take all the time, a search of nothing would save little.
        searching = max(seconds - final * final_seconds, seconds / 2)
        samples = max(sizing.FEWEST_SAMPLES, _rounded(searching / sample_seconds))
        sizes = {"samples": min(samples, *(cell.options.samples for cell in cells)), "final_episodes": final}
        claim_seconds = CLAIM_EPISODES * cells[0].timing.scoring_seconds * champion_share
        if claim_seconds > _MOST_CLAIM_SHARES * self.seconds and "extra_episodes" not in self.given:
            # This leaves room to retry the solvers, but not for a claim.
            sizes["extra_episodes"] = final * cells[0].options.episodes
        return sizes

    def _record(self, cell: int, networks: int, promise: Promise | None, kept: bool) -> Pilot:
        return Pilot(
            task=self.task,
            label=self.study.design.cells[cell].label,
            networks=networks,
            episodes=promise.episodes if promise else 0,
            steps=promise.steps if promise else 0,
            best_score=known(promise.best_score) if promise else None,
            best_episodes=promise.best_episodes if promise else 0,
            kept=kept,
        )


def _rounded(count: float) -> int:
    """Round a count to two significant digits."""
    return int(float(f"{max(count, 1):.1e}"))
