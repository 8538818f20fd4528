"""A study with nothing left to decide but its size. It is the `options` of the study's run.json."""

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
from toddle.runs.engine_choice import EngineChoice
from toddle.runs.store import RUN_FILE, Store
from toddle.search.methods import OWN
from toddle.studies.design.entries import MODELS
from toddle.studies.design.file import Command, Repeats
from toddle.studies.design.labels import NO_LABEL

_SEED_SHIFT = np.uint64(16)
"""The bits dropped from a repeat's seed, so that a spreadsheet's 15 digits hold it."""


class StudyTask(Model):
    label: str
    name: str | None = None
    """For figures and papers: the name that the user gave it, or else a short one."""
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
    """Unique among the cells of its task."""
    task: NonNegativeInt
    """The index of the cell's task among the study's."""
    varied: dict[str, str]
    """The cell's value on each axis of the grid, as text."""
    baseline: bool
    heading: str | None = None
    """The name that it shares with its like on the other tasks, if that is not its label."""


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

    def as_candidate(self, index: int) -> Self:
        candidate = self.candidates[index]
        return self.model_copy(update={"architecture": candidate.architecture, "options": candidate.options})


class OutsideCell(ComparedCell):
    method: str
    scores: dict[str, list[float]]
    """For each metric that it has, one score a seed."""


class Pilot(Model):
    """The pilot guesses in one cell of the grid, which decided whether that cell was played."""

    task: NonNegativeInt
    label: str
    networks: NonNegativeInt
    episodes: NonNegativeInt
    steps: NonNegativeInt
    best_score: float | None
    best_episodes: NonNegativeInt
    """The episodes behind the best network's score, which includes luck."""
    kept: bool


class Sizing(Model):
    """How a study is to be fitted into its time."""

    pilots: bool
    timed: bool
    """False if the user gave the speeds."""
    given: list[str]
    """The options that stay as they are."""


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
    """The file or preset as the user named it, and below it its text and the options that replaced some of it."""
    text: str | None
    overrides: dict[str, Any]
    given_keys: dict[str, Any] = {}
    """The keys of the file that were replaced too."""
    fitted: bool = False
    """Whether the study was sized to a time."""
    fit_seconds: float | None = None
    """That time. The first release did not store it."""
    speeds: list[float] = []
    """For each task, the episodes a second of its search and of its scoring, from which the sizes followed."""
    pilots: list[Pilot] = []
    sizing: Sizing | None = None
    """None once the study has been sized. Until then `cells` is the whole grid, and no repeat is played."""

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
        """The cells of each task that toddle plays."""
        return self._by_task(self.cells)

    @cached_property
    def compared_groups(self) -> list[list[int]]:
        """The cells of each task, with the outside ones."""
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

    def changed(self, **changes: Any) -> Self:
        """A new design, since a copy would keep the cached groups."""
        return self.model_construct(**{name: getattr(self, name) for name in type(self).model_fields} | changes)

    def with_winners(self, winners: Mapping[int, int]) -> Self:
        """The design in which each of these tuned cells has the options of that candidate."""
        cells = [cell.as_candidate(winners[at]) if at in winners else cell for at, cell in enumerate(self.cells)]
        return self.changed(cells=cells)

    def pairs(self) -> list[tuple[int, int]]:
        """The cells to compare: on each task all pairs, or each other cell and each baseline."""
        if not self.has_baseline:
            return [pair for group in self.compared_groups for pair in combinations(group, 2)]
        sides = [
            [[index for index in group if self.cell(index).baseline == side] for side in (False, True)]
            for group in self.compared_groups
        ]
        return [pair for others, baselines in sides for pair in product(others, baselines)]

    def repeat_seeds(self, cell: int, repeats: range) -> list[int]:
        """Independent across cells and repeats, and the same however many repeats there are."""
        return _seeds(derive(stream_key(self.seed, Stream.STUDY), cell), repeats)

    def tuning_seeds(self, cell: int, candidate: int) -> list[int]:
        """Independent of each other, and of every repeat's."""
        key = derive(derive(stream_key(self.seed, Stream.SELECTION), cell), candidate)
        return _seeds(key, range(self.cells[cell].candidates[candidate].runs))

    def name(self, cell: int) -> str:
        """The cell's label, with its task's where there are several."""
        task, label = self.cell(cell).task, self.cell(cell).label
        if len(self.tasks) == 1:
            return label
        return f"{self.tasks[task].label}, {label}" if len(self.compared_groups[task]) > 1 else self.tasks[task].label

    def heading(self, index: int) -> str:
        """The name that the cell shares with its like on the other tasks."""
        if (heading := self.cell(index).heading or self.cell(index).label) != NO_LABEL:
            return heading
        methods = {str(cell.options.get("method", "guessing")).removeprefix(OWN) for cell in self.cells}
        return methods.pop() if len(methods) == 1 else "evolution"

    def _by_task(self, cells: Sequence[ComparedCell]) -> list[list[int]]:
        groups: list[list[int]] = [[] for _ in self.tasks]
        for index, cell in enumerate(cells):
            groups[cell.task].append(index)
        return groups


def _seeds(key: Keys, numbers: range) -> list[int]:
    return (derive(key, np.arange(numbers.start, numbers.stop)) >> _SEED_SHIFT).tolist()
