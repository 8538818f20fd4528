"""What a study has stored: for each cell, a table with a row for each finished repeat."""

from functools import cached_property
from pathlib import Path

import numpy as np

from toddle.analysis.scores import METRIC
from toddle.core.arrays import Arrays, Floats
from toddle.core.validation import Model, parse
from toddle.experiments.study.design import Design
from toddle.experiments.study.file import RETURN, TIME_TO_SOLVE
from toddle.experiments.study.repeat import METRIC_EPISODES, Row
from toddle.policy.policy import Policy
from toddle.policy.scaling import Scaling
from toddle.runs.engine_choice import AuditResult
from toddle.runs.store import RUN_FILE, Store


def table_name(cell: int) -> str:
    return f"cell-{cell}"


def returns_name(cell: int) -> str:
    """The array that holds the first returns of a guess cell's first repeat."""
    return f"returns-{cell}"


def under_way(folder: Path, seed: object) -> Path:
    """The folder in which a long repeat keeps its checkpoints, until its row is stored."""
    return folder / "under-way" / str(seed)


def by_column(rows: list[Row]) -> Arrays:
    """A metric that some repeats lack is NaN there."""
    return {name: np.array([row.get(name, np.nan) for row in rows]) for name in {n: 0 for row in rows for n in row}}


def direction(metric: str) -> int:
    """1 if higher is better, else -1."""
    return -1 if metric.startswith("-") or metric == TIME_TO_SOLVE else 1


class Progress(Model):
    """The `progress` of a study's run.json."""

    seeds: int = 0
    """The most repeats that any cell has."""
    seconds: float = 0
    errors: dict[int, str] = {}
    """Why cells failed, by cell."""
    audits: dict[int, AuditResult] = {}
    """By cell, the audit of its engine as it stood after the cell's latest repeat."""


class Results:
    def __init__(self, store: Store) -> None:
        self.store, self.design = store, Design.of(store)
        self.progress = parse(Progress, store.record.progress, RUN_FILE)

    @cached_property
    def tables(self) -> list[Arrays]:
        """Each cell's columns. A cell without a finished repeat has none."""
        return [self._table(cell) for cell in range(len(self.design.cells))]

    def audit(self, cell: int) -> AuditResult | None:
        return self.design.cells[cell].engine_choice.failed_audit or self.progress.audits.get(cell)

    def repeats(self, cell: int) -> int:
        return len(self.tables[cell].get("seed", ()))

    def scores(self, cell: int, metric: str) -> Floats:
        """Each repeat's value of the metric, shape (repeats,). It is NaN for a failed or an unsolved one."""
        table, name = self.tables[cell], metric.removeprefix("-")
        if name == TIME_TO_SOLVE and table:
            return np.where(table["solved"], table["solve_episodes"], np.nan)
        return table.get("score" if name == RETURN else METRIC + name, np.full(self.repeats(cell), np.nan))

    def champion_episodes(self, cell: int) -> Floats:
        """The fresh episodes of each repeat's champion. Rows of the first release do not store their number."""
        stored = self.tables[cell].get("champion_episodes", np.full(self.repeats(cell), np.nan))
        return np.where(np.isnan(stored), self.design.cells[cell].options["final_episodes"], stored)

    def failure_shares(self, cell: int) -> Floats:
        """The share of each champion's fresh episodes that failed, shape (repeats,)."""
        return self.tables[cell].get("failures", np.empty(0)) / self.champion_episodes(cell)

    def metric_episodes(self, cell: int) -> dict[str, int]:
        """For each metric that some of the cell's fresh episodes lacked, how many had it."""
        table = self.tables[cell]
        played, counts = self.champion_episodes(cell) - table["failures"], {}
        for name in (column.removeprefix(METRIC) for column in table if column.startswith(METRIC)):
            some = table.get(METRIC_EPISODES + name, played)
            counts[name] = int(np.where(np.isnan(some), played, some)[~np.isnan(table[METRIC + name])].sum())
        return {name: count for name, count in counts.items() if count < played.sum()}

    def merits(self, cell: int, metric: str) -> Floats:
        """The scores turned so that higher is better. One that is missing, or whose champion ever failed, is -inf."""
        return np.where(self.failure_shares(cell) > 0, -np.inf, self._signed(cell, metric))

    def ranks(self, metric: str) -> list[Floats]:
        """Each cell's repeats, ranked among all the study's as evolve ranks finalists: by failures, then by score.

        A higher rank is better, and equal repeats share one.
        """
        cells = range(len(self.tables))
        keys = [np.column_stack([-self.failure_shares(cell), self._signed(cell, metric)]) for cell in cells]
        _, ranks = np.unique(np.concatenate(keys), axis=0, return_inverse=True)
        return np.split(ranks.ravel().astype(float), np.cumsum([len(each) for each in keys])[:-1])

    def best_repeat(self, cell: int) -> int:
        """The repeat that is best by the study's first metric, among those whose champion failed least."""
        return int(np.lexsort((-self._signed(cell, self.design.metrics[0]), self.failure_shares(cell)))[0])

    def _signed(self, cell: int, metric: str) -> Floats:
        scores = self.scores(cell, metric)
        return np.where(np.isnan(scores), -np.inf, direction(metric) * scores)

    def policy(self, cell: int, repeat: int) -> Policy:
        table, stored = self.tables[cell], self.design.cells[cell]
        task, scaling = (
            self.design.tasks[stored.task],
            Scaling(*table["scaling"][repeat]) if "scaling" in table else None,
        )
        spaces = task.observation_space, task.action_space
        return Policy(task.spec, stored.architecture, *spaces, table["genome"][repeat], scaling)

    def returns(self, cell: int) -> Floats | None:
        stored = self.store.get(returns_name(cell))
        return None if stored is None else stored["returns"].astype(float)

    def _table(self, cell: int) -> Arrays:
        chunks = list(self.store.chunks(table_name(cell)))
        return {
            name: np.concatenate([chunk.get(name, np.full(len(chunk["seed"]), np.nan)) for chunk in chunks])
            for name in {name: 0 for chunk in chunks for name in chunk}
        }
