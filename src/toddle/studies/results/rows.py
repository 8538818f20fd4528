"""What a study has stored: for each cell, a table with a row for each finished repeat."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from toddle.analysis.comparisons import iqm
from toddle.analysis.records import known
from toddle.analysis.scores import METRIC
from toddle.core.arrays import Arrays, Floats
from toddle.core.validation import Model, parse
from toddle.policy.policy import Policy
from toddle.policy.scaling import Scaling
from toddle.runs.options import AuditResult
from toddle.runs.store import RUN_FILE, Store
from toddle.studies.design.file import RETURN, TIME_TO_SOLVE
from toddle.studies.design.stored import Design, OutsideCell

Row = dict[str, Any]
"""What is kept of one repeat. Its arrays have one shape throughout a cell. docs/formats.md lists the keys."""

METRIC_EPISODES = "episodes_with:"
"""The prefix of the column that counts a metric's episodes, if some lacked it."""


def direction(metric: str) -> int:
    """Return 1 if a higher value of the metric is better, and -1 if a lower one is."""
    return -1 if metric.startswith("-") or metric == TIME_TO_SOLVE else 1


class Sample(NamedTuple):
    """A cell's repeats by one metric. Both arrays have shape (repeats,)."""

    scores: Floats
    """A score is NaN if the repeat failed, or never solved the task."""
    failure_shares: Floats
    """The share of each champion's fresh episodes that failed."""
    sign: int
    """It is 1 if a higher score is better, and -1 if a lower one is."""

    @classmethod
    def of(cls, table: Arrays, metric: str, champion_episodes: Floats) -> Self:
        """Read the sample from a table with a row for each repeat."""
        name, shares = metric.removeprefix("-"), table.get("failures", np.empty(0)) / champion_episodes
        if name == TIME_TO_SOLVE and table:
            return cls(np.where(table["solved"], table["solve_episodes"], np.nan), shares, direction(metric))
        scores = table.get("score" if name == RETURN else METRIC + name, np.full(len(shares), np.nan))
        return cls(scores, shares, direction(metric))

    @property
    def signed(self) -> Floats:
        """Return the scores, signed so that higher is better. A missing score is -inf."""
        return np.where(np.isnan(self.scores), -np.inf, self.sign * self.scores)

    @property
    def merits(self) -> Floats:
        """Return the `signed` scores, with -inf also for each champion that ever failed."""
        return np.where(self.failure_shares > 0, -np.inf, self.signed)

    @property
    def iqm(self) -> float | None:
        """Return the interquartile mean of the scores, or None if too many are missing."""
        return known(self.sign * float(iqm(self.merits))) if len(self.scores) else None


def joint_ranks(samples: Sequence[Sample]) -> list[Floats]:
    """Rank each sample's repeats among those of all the samples: by failures, and then by score.

    A higher rank is better, and equal repeats share one. Evolve's final selection ranks in the same way.
    """
    keys = [np.column_stack([-sample.failure_shares, sample.signed]) for sample in samples]
    _, ranks = np.unique(np.concatenate(keys), axis=0, return_inverse=True)
    return np.split(ranks.ravel().astype(float), np.cumsum([len(each) for each in keys])[:-1])


def standing(sample: Sample, ranks: Floats) -> tuple[float, float, float]:
    """Return a key that sorts the best sample first."""
    return -float(iqm(sample.merits)), -float(sample.merits.mean()), -float(ranks.mean())


def table_name(cell: int) -> str:
    return f"cell-{cell}"


def tuning_name(cell: int, candidate: int) -> str:
    return f"tuning-{cell}-{candidate}"


def pilots_name(task: int) -> str:
    """Name the table that holds a task's pilots until the study is sized. Each chunk is one batch."""
    return f"pilots-{task}"


def returns_name(cell: int) -> str:
    """Name the array that holds the first returns of a guess cell's first repeat."""
    return f"returns-{cell}"


def by_column(rows: list[Row]) -> Arrays:
    """Turn rows into columns. A metric is NaN in the repeats that lack it."""
    return {name: np.array([row.get(name, np.nan) for row in rows]) for name in {n: 0 for row in rows for n in row}}


def read_table(store: Store, name: str) -> Arrays:
    """Join a stored table's chunks. A column is NaN in the chunks that lack it."""
    chunks = list(store.chunks(name))
    shapes = {column: values.shape[1:] for chunk in chunks for column, values in chunk.items()}
    return {
        column: np.concatenate([chunk.get(column, np.full((len(chunk["seed"]), *shape), np.nan)) for chunk in chunks])
        for column, shape in shapes.items()
    }


def tuning_sample(table: Arrays, metric: str) -> Sample:
    """Return the sample of one candidate's tuning runs."""
    return Sample.of(table, metric, table.get("champion_episodes", np.empty(0)))


class Timed(NamedTuple):
    """The repeats of a cell that were timed, and the seconds of their searches together."""

    repeats: int
    seconds: float


class StudyProgress(Model):
    """The `progress` of a study's run.json."""

    seeds: int = 0
    """The most repeats that any cell has."""
    seconds: float = 0
    errors: dict[int, str] = {}
    """The reason for each cell that failed."""
    audits: dict[int, AuditResult] = {}
    """The audit of each cell's engine, as it stood after the cell's latest repeat."""
    winners: dict[int, int] = {}
    """The candidate that won the tuning of each tuned cell."""
    timed: dict[int, Timed] = {}


class Results:
    def __init__(self, store: Store) -> None:
        self.store, self.progress = store, parse(StudyProgress, store.record.progress, RUN_FILE)
        self.design = Design.of(store).with_winners(self.progress.winners)

    @cached_property
    def tables(self) -> list[Arrays]:
        """Return the columns of each cell that toddle plays. A cell without a finished repeat has none."""
        return [read_table(self.store, table_name(cell)) for cell in range(len(self.design.cells))]

    @cached_property
    def tuning_tables(self) -> list[list[Arrays]]:
        """Return for each cell the columns of each candidate's tuning runs."""
        return [
            [read_table(self.store, tuning_name(index, place)) for place in range(len(cell.candidates))]
            for index, cell in enumerate(self.design.cells)
        ]

    def played(self, cells: Iterable[int]) -> list[int]:
        """Return the cells, of those given, that toddle played and that have results."""
        return [cell for cell in cells if not self.design.is_outside(cell) and self.tables[cell]]

    def audit(self, cell: int) -> AuditResult | None:
        return self.design.cells[cell].engine_choice.failed_audit or self.progress.audits.get(cell)

    def repeats(self, cell: int) -> int:
        return len(self.sample(cell, self.design.metrics[0]).scores)

    def sample(self, cell: int, metric: str) -> Sample:
        """Return the cell's repeats by a metric. An outside cell has none if its file lacked the metric."""
        if isinstance(stored := self.design.cell(cell), OutsideCell):
            scores = np.array(stored.scores.get(metric.removeprefix("-"), ()), float)
            return Sample(scores, np.zeros(len(scores)), direction(metric))
        return Sample.of(self.tables[cell], metric, self.champion_episodes(cell))

    def costs(self, cell: int) -> tuple[float | None, float | None]:
        """Return the mean steps and seconds of a repeat's search, where they are known."""
        if isinstance(stored := self.design.cell(cell), OutsideCell):
            return stored.steps, stored.seconds
        table, timed = self.tables[cell], self.progress.timed.get(cell)
        return float(table["steps"].mean()) if table else None, timed.seconds / timed.repeats if timed else None

    def champion_episodes(self, cell: int) -> Floats:
        """Return the number of fresh episodes of each repeat's champion. Older rows do not store it."""
        stored = self.tables[cell].get("champion_episodes", np.full(len(self.tables[cell].get("seed", ())), np.nan))
        return np.where(np.isnan(stored), self.design.cells[cell].resolved.final_episodes or 0, stored)

    def failure_share(self, cell: int) -> float:
        """Return the share of all the cell's fresh episodes that failed."""
        return self.tables[cell]["failures"].sum() / self.champion_episodes(cell).sum()

    def metric_episodes(self, cell: int) -> dict[str, int]:
        """Return how many of the cell's fresh episodes had each metric that some of them lacked."""
        table = self.tables[cell]
        played, counts = self.champion_episodes(cell) - table["failures"], {}
        for name in (column.removeprefix(METRIC) for column in table if column.startswith(METRIC)):
            some = table.get(METRIC_EPISODES + name, played)
            counts[name] = int(np.where(np.isnan(some), played, some)[~np.isnan(table[METRIC + name])].sum())
        return {name: count for name, count in counts.items() if count < played.sum()}

    def best_repeat(self, cell: int) -> int:
        """Return the repeat that is best by the study's first metric, among those whose champion failed least."""
        sample = self.sample(cell, self.design.metrics[0])
        return int(np.lexsort((-sample.signed, sample.failure_shares))[0])

    def policy(self, cell: int, repeat: int) -> Policy:
        table, stored = self.tables[cell], self.design.cells[cell]
        task, scaling = self.design.task_of(cell), Scaling(*table["scaling"][repeat]) if "scaling" in table else None
        spaces = task.observation_space, task.action_space
        return Policy(task.spec, stored.architecture, *spaces, table["genome"][repeat], scaling)

    def returns(self, cell: int) -> Floats | None:
        stored = self.store.get(returns_name(cell))
        return None if stored is None else stored["returns"].astype(float)
