"""A study with nothing left to decide. It is the `options` of the study's run.json."""

from functools import cached_property
from itertools import combinations, product
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from toddle.core.randomness import Stream, derive, stream_key
from toddle.core.spaces import ActionSpace, Space
from toddle.core.task_spec import TaskSpec
from toddle.core.validation import Model, parse
from toddle.experiments.options import Seed
from toddle.experiments.study.file import Command, Repeats
from toddle.experiments.study.grid import MODELS
from toddle.policy.architecture import Architecture
from toddle.runs.engine_choice import EngineChoice
from toddle.runs.store import RUN_FILE, Store

_SEED_SHIFT = np.uint64(16)
"""The bits dropped from a repeat's seed, so that a spreadsheet's 15 digits hold it."""


class StudyTask(Model):
    label: str
    spec: TaskSpec
    observation_space: Space
    action_space: ActionSpace
    reproducible: bool


class Cell(Model):
    label: str
    """Unique among the cells of its task."""
    task: NonNegativeInt
    """The index of the cell's task among the study's."""
    varied: dict[str, str]
    """The cell's value on each axis of the grid, as text."""
    baseline: bool
    architecture: Architecture
    options: dict[str, Any]
    """With a repeat's seed, these options make that repeat as a run of its own."""
    engine_choice: EngineChoice = Field(default_factory=EngineChoice)


class Design(Model):
    title: str
    command: Command
    seeds: Repeats
    seed: Seed
    metrics: Annotated[list[str], Field(min_length=1)]
    tasks: list[StudyTask]
    cells: Annotated[list[Cell], Field(min_length=1)]
    source: str | None
    """The file or preset as the user named it, and below it its text and the options that replaced some of it."""
    text: str | None
    overrides: dict[str, Any]
    fitted: bool = False
    """Whether the study was sized to a time."""
    fit_seconds: float | None = None
    """That time. The first release did not store it."""

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if {cell.task for cell in self.cells} != set(range(len(self.tasks))):
            raise ValueError("its cells and tasks do not match")
        if unknown := set(self.overrides) - set(MODELS[self.command].model_fields):
            raise ValueError(f'"{min(unknown)}" is not an option of {self.command}')
        return self

    @classmethod
    def of(cls, store: Store) -> Self:
        return parse(cls, store.record.options, RUN_FILE)

    @cached_property
    def groups(self) -> list[list[int]]:
        """The cells of each task."""
        groups: list[list[int]] = [[] for _ in self.tasks]
        for index, cell in enumerate(self.cells):
            groups[cell.task].append(index)
        return groups

    def pairs(self) -> list[tuple[int, int]]:
        """The cells to compare: on each task all pairs, or each other cell and each baseline."""
        if not any(cell.baseline for cell in self.cells):
            return [pair for group in self.groups for pair in combinations(group, 2)]
        sides = [
            [[index for index in group if self.cells[index].baseline == side] for side in (False, True)]
            for group in self.groups
        ]
        return [pair for others, baselines in sides for pair in product(others, baselines)]

    def repeat_seeds(self, cell: int, repeats: range) -> list[int]:
        """Independent across cells and repeats, and the same however many repeats there are."""
        keys = derive(derive(stream_key(self.seed, Stream.STUDY), cell), np.arange(repeats.start, repeats.stop))
        return (keys >> _SEED_SHIFT).tolist()

    def name(self, cell: int) -> str:
        """The cell's label, with its task's where there are several."""
        task, label = self.cells[cell].task, self.cells[cell].label
        if len(self.tasks) == 1:
            return label
        return f"{self.tasks[task].label}, {label}" if len(self.groups[task]) > 1 else self.tasks[task].label
