"""The design of a study: its tasks and cells, as the `options` of its run.json store them."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations, product
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from toddle.core.arrays import Keys
from toddle.core.randomness import Stream, derive, stream_key
from toddle.core.spaces import ActionSpace, Space
from toddle.core.task_spec import TaskSpec
from toddle.core.validation import Model, parse
from toddle.experiments.options import Seed
from toddle.policy.architecture import Architecture
from toddle.runs.options import EngineChoice, StoredOptions
from toddle.runs.store import RUN_FILE, Store
from toddle.search.methods import OWN
from toddle.studies.design.entries import MODELS
from toddle.studies.design.file import Command, Repeats
from toddle.studies.design.labels import NO_LABEL

_SEED_SHIFT = np.uint64(16)
"""So many bits are dropped from a repeat's seed, so that a spreadsheet's 15 digits hold it."""


class StudyTask(Model):
    label: str
    name: str | None = None
    """The task's name in figures and papers: the one that the user gave it, or else a short label."""
    spec: TaskSpec
    observation_space: Space
    action_space: ActionSpace
    reproducible: bool
    score_range: tuple[float, float] | None = None
    """The scores that count as 0 and 1 across tasks, if the user gave them."""

    @property
    def heading(self) -> str:
        return self.name or self.label


class ComparedCell(Model):
    label: str
    """No other cell of its task has this label."""
    task: NonNegativeInt
    """The index of the cell's task among the study's."""
    varied: dict[str, str]
    """The cell's value on each axis of the grid, as text."""
    baseline: bool
    heading: str | None = None
    """The name that the cell shares with the matching cells of other tasks, or None if that is its label."""


class Candidate(Model):
    """One choice of a tuned cell's options."""

    label: str
    architecture: Architecture
    options: dict[str, Any]
    runs: PositiveInt


class Cell(ComparedCell):
    architecture: Architecture
    options: dict[str, Any]
    """With a repeat's seed, these options make that repeat as a run of its own."""
    engine_choice: EngineChoice = Field(default_factory=EngineChoice)
    candidates: list[Candidate] = []
    """A tuned cell is stored with the network and options of the first."""

    @property
    def resolved(self) -> StoredOptions:
        return StoredOptions.of(self.options)

    def as_candidate(self, index: int) -> Self:
        candidate = self.candidates[index]
        return self.changed(architecture=candidate.architecture, options=candidate.options)


class OutsideCell(ComparedCell):
    method: str
    scores: dict[str, list[float]]
    """Each metric that the file gave, with one score for each seed."""
    steps: float | None = None
    seconds: float | None = None
    """These two are the means of a seed, if the file gave them."""


class Pilot(Model):
    """The pilot guesses in one cell of the grid, which decided whether that cell was played."""

    task: NonNegativeInt
    label: str
    networks: NonNegativeInt
    episodes: NonNegativeInt
    steps: NonNegativeInt
    best_score: float | None
    best_episodes: NonNegativeInt
    """The number of episodes behind `best_score`, which noise inflates."""
    kept: bool


class Sizing(Model):
    """How a study is to be fitted into its time."""

    pilots: bool
    timed: bool
    """Whether the tasks must be timed. They need not be if the user gave the speeds."""
    given: list[str]
    """The options that the user gave, which fitting does not change."""


class Design(Model):
    title: str
    command: Command
    seeds: Repeats
    seed: Seed
    metrics: Annotated[list[str], Field(min_length=1)]
    tasks: list[StudyTask]
    cells: Annotated[list[Cell], Field(min_length=1)]
    """The cells that toddle plays."""
    outside: list[OutsideCell] = []
    """The cells of others' results. They are numbered on from the last of `cells`."""
    source: str | None
    """The file or preset as the user named it, or None for a dict."""
    text: str | None
    overrides: dict[str, Any]
    """The options that were given in place of the file's."""
    given_keys: dict[str, Any] = {}
    """The top-level keys, such as `seeds`, that were given in place of the file's."""
    ladder: bool = False
    """Whether each task's cells are in order, from the simplest method."""
    fitted: bool = False
    """Whether the study was sized to a time."""
    fit_seconds: float | None = None
    """The seconds that the study was fitted into, or None if unknown."""
    speeds: list[float] = []
    """For each task, the episodes a second of its search and of its scoring, from which the sizes followed."""
    pilots: list[Pilot] = []
    sizing: Sizing | None = None
    """It becomes None once the study is sized. Until then `cells` is the whole grid, and no repeat is played."""

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if {cell.task for cell in self.cells} != set(range(len(self.tasks))) or not all(
            cell.task < len(self.tasks) for cell in self.outside
        ):
            raise ValueError("its cells and tasks do not match")
        if unknown := set(self.overrides) - set(MODELS[self.command].model_fields):
            raise ValueError(f'"{min(unknown)}" is not an option of {self.command}')
        return self

    @classmethod
    def of(cls, store: Store) -> Self:
        return parse(cls, store.record.options, RUN_FILE)

    @cached_property
    def groups(self) -> list[list[int]]:
        """Return for each task the indices of the cells that toddle plays."""
        return self._by_task(self.cells)

    @cached_property
    def compared_groups(self) -> list[list[int]]:
        """Return for each task the indices of its cells, with the outside ones."""
        return self._by_task([*self.cells, *self.outside])

    @property
    def cell_count(self) -> int:
        return len(self.cells) + len(self.outside)

    @property
    def tuning_runs(self) -> int:
        return sum(candidate.runs for cell in self.cells for candidate in cell.candidates)

    @property
    def has_baseline(self) -> bool:
        return any(cell.baseline for cell in (*self.cells, *self.outside))

    def is_outside(self, cell: int) -> bool:
        return cell >= len(self.cells)

    def cell(self, index: int) -> Cell | OutsideCell:
        return self.outside[index - len(self.cells)] if self.is_outside(index) else self.cells[index]

    def task_of(self, cell: int) -> StudyTask:
        return self.tasks[self.cell(cell).task]

    def with_winners(self, winners: Mapping[int, int]) -> Self:
        """Return the design in which each tuned cell has the options of its winning candidate."""
        cells = [cell.as_candidate(winners[at]) if at in winners else cell for at, cell in enumerate(self.cells)]
        return self.changed(cells=cells)

    def pairs(self) -> list[tuple[int, int]]:
        """Return the pairs of cells to compare on each task: all, or else each other cell with each baseline."""
        if not self.has_baseline:
            return [pair for group in self.compared_groups for pair in combinations(group, 2)]
        sides = [
            [[index for index in group if self.cell(index).baseline == side] for side in (False, True)]
            for group in self.compared_groups
        ]
        return [pair for others, baselines in sides for pair in product(others, baselines)]

    def repeat_seeds(self, cell: int, repeats: range) -> list[int]:
        """Return the repeats' seeds. They are independent, and the same however many repeats there are."""
        return _seeds(derive(stream_key(self.seed, Stream.STUDY), cell), repeats)

    def tuning_seeds(self, cell: int, candidate: int) -> list[int]:
        """Return the seeds of a candidate's tuning runs, which are independent of every repeat's."""
        key = derive(derive(stream_key(self.seed, Stream.SELECTION), cell), candidate)
        return _seeds(key, range(self.cells[cell].candidates[candidate].runs))

    def name(self, cell: int) -> str:
        """Return the cell's label, with its task's if the study has several tasks."""
        task, label = self.cell(cell).task, self.cell(cell).label
        if len(self.tasks) == 1:
            return label
        return f"{self.tasks[task].label}, {label}" if len(self.compared_groups[task]) > 1 else self.tasks[task].label

    def heading(self, index: int) -> str:
        """Return the name that the cell shares with the matching cells of other tasks."""
        if (heading := self.cell(index).heading or self.cell(index).label) != NO_LABEL:
            return heading
        methods = {cell.resolved.method.removeprefix(OWN) or "guessing" for cell in self.cells}
        return methods.pop() if len(methods) == 1 else "evolution"

    def _by_task(self, cells: Sequence[ComparedCell]) -> list[list[int]]:
        groups: list[list[int]] = [[] for _ in self.tasks]
        for index, cell in enumerate(cells):
            groups[cell.task].append(index)
        return groups


def _seeds(key: Keys, numbers: range) -> list[int]:
    return (derive(key, np.arange(numbers.start, numbers.stop)) >> _SEED_SHIFT).tolist()
