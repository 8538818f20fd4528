"""What a study has stored: for each cell, a table with a row for each finished repeat."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from toddle.analysis.scores import METRIC
from toddle.core.arrays import Arrays, Floats
from toddle.core.validation import Model, parse
from toddle.policy.policy import Policy
from toddle.policy.scaling import Scaling
from toddle.runs.engine_choice import AuditResult
from toddle.runs.store import RUN_FILE, Store
from toddle.studies.design.stored import Design, OutsideCell
from toddle.studies.results.sample import Sample, direction

Row = dict[str, Any]
"""Numbers, texts and arrays whose shapes are the same for every repeat of a cell. docs/studies.md lists them."""

METRIC_EPISODES = "episodes_with:"
"""The prefix of the column that counts a metric's episodes, if some lacked it."""


def table_name(cell: int) -> str:
    return f"cell-{cell}"


def tuning_name(cell: int, candidate: int) -> str:
    return f"tuning-{cell}-{candidate}"


def pilots_name(task: int) -> str:
    """The table that holds the outcomes of a task's pilots, a batch in each chunk, until the study is sized."""
    return f"pilots-{task}"


def returns_name(cell: int) -> str:
    """The array that holds the first returns of a guess cell's first repeat."""
    return f"returns-{cell}"


def by_column(rows: list[Row]) -> Arrays:
    """A metric that some repeats lack is NaN there."""
    return {name: np.array([row.get(name, np.nan) for row in rows]) for name in {n: 0 for row in rows for n in row}}


def read_table(store: Store, name: str) -> Arrays:
    """A column that some chunks lack is NaN there."""
    chunks = list(store.chunks(name))
    shapes = {column: values.shape[1:] for chunk in chunks for column, values in chunk.items()}
    return {
        column: np.concatenate([chunk.get(column, np.full((len(chunk["seed"]), *shape), np.nan)) for chunk in chunks])
        for column, shape in shapes.items()
    }


def tuning_sample(table: Arrays, metric: str) -> Sample:
    """A candidate's tuning runs."""
    return Sample.of(table, metric, table.get("champion_episodes", np.empty(0)))


class Progress(Model):
    """The `progress` of a study's run.json."""

    seeds: int = 0
    """The most repeats that any cell has."""
    seconds: float = 0
    errors: dict[int, str] = {}
    """Why cells failed, by cell."""
    audits: dict[int, AuditResult] = {}
    """By cell, the audit of its engine as it stood after the cell's latest repeat."""
    winners: dict[int, int] = {}
    """By cell, the candidate that won its tuning."""


class Results:
    def __init__(self, store: Store) -> None:
        self.store, self.progress = store, parse(Progress, store.record.progress, RUN_FILE)
        self.design = Design.of(store).with_winners(self.progress.winners)

    @cached_property
    def tables(self) -> list[Arrays]:
        """The columns of each cell that toddle plays. A cell without a finished repeat has none."""
        return [read_table(self.store, table_name(cell)) for cell in range(len(self.design.cells))]

    @cached_property
    def tuning_tables(self) -> list[list[Arrays]]:
        """For each cell, the columns of each candidate's tuning runs."""
        return [
            [read_table(self.store, tuning_name(index, place)) for place in range(len(cell.candidates))]
            for index, cell in enumerate(self.design.cells)
        ]

    def played(self, cells: Iterable[int]) -> list[int]:
        """Those of the cells that toddle played, and that have results."""
        return [cell for cell in cells if not self.design.is_outside(cell) and self.tables[cell]]

    def audit(self, cell: int) -> AuditResult | None:
        return self.design.cells[cell].engine_choice.failed_audit or self.progress.audits.get(cell)

    def repeats(self, cell: int) -> int:
        return len(self.sample(cell, self.design.metrics[0]).scores)

    def sample(self, cell: int, metric: str) -> Sample:
        """An outside cell has no repeats by a metric that its file lacked."""
        if isinstance(stored := self.design.cell(cell), OutsideCell):
            scores = np.array(stored.scores.get(metric.removeprefix("-"), ()), float)
            return Sample(scores, np.zeros(len(scores)), direction(metric))
        return Sample.of(self.tables[cell], metric, self.champion_episodes(cell))

    def champion_episodes(self, cell: int) -> Floats:
        """The fresh episodes of each repeat's champion. Rows of the first release do not store their number."""
        stored = self.tables[cell].get("champion_episodes", np.full(len(self.tables[cell].get("seed", ())), np.nan))
        return np.where(np.isnan(stored), self.design.cells[cell].options["final_episodes"], stored)

    def metric_episodes(self, cell: int) -> dict[str, int]:
        """For each metric that some of the cell's fresh episodes lacked, how many had it."""
        table = self.tables[cell]
        played, counts = self.champion_episodes(cell) - table["failures"], {}
        for name in (column.removeprefix(METRIC) for column in table if column.startswith(METRIC)):
            some = table.get(METRIC_EPISODES + name, played)
            counts[name] = int(np.where(np.isnan(some), played, some)[~np.isnan(table[METRIC + name])].sum())
        return {name: count for name, count in counts.items() if count < played.sum()}

    def best_repeat(self, cell: int) -> int:
        """The repeat that is best by the study's first metric, among those whose champion failed least."""
        sample = self.sample(cell, self.design.metrics[0])
        return int(np.lexsort((-sample.signed, sample.failure_shares))[0])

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
