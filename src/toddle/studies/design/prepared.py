"""A study that is ready to run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from toddle.core.arrays import Arrays
from toddle.experiments.options import SearchOptions
from toddle.experiments.setup import Setup, settle
from toddle.runs.engine_choice import EngineChoice
from toddle.studies.design.design import Design
from toddle.studies.playing.engines import Engines
from toddle.tasks.task import Task


@dataclass(frozen=True)
class Prepared:
    design: Design
    tasks: list[Task]
    options: list[list[SearchOptions]]
    """For each cell, its resolved options, or if it is tuned those of each candidate."""
    shared: SearchOptions
    """The options that all cells share, which are those in `WHOLE_STUDY`."""
    engines: Engines
    references: Sequence[Arrays | None] = ()
    """For each task, the reference episodes that a new study in a folder stores."""

    def setup(self, index: int, candidate: int = 0) -> Setup[Any]:
        cell, options = self.design.cells[index], self.options[index][candidate]
        task, network = self.tasks[cell.task], (cell.candidates[candidate] if cell.candidates else cell).architecture
        engine = self.engines.get(task, options.engine, cell.engine_choice)
        return settle(options, task, network, engine, cell.engine_choice)

    def changed(self, changes: Mapping[int, tuple[dict[str, Any], EngineChoice]]) -> Self:
        """The study with new values for some options of some cells, and of their candidates, and the reason for it."""
        cells, options = list(self.design.cells), list(self.options)
        for index, (values, choice) in changes.items():
            cell = cells[index]
            candidates = [each.model_copy(update={"options": each.options | values}) for each in cell.candidates]
            stored = {"options": cell.options | values, "engine_choice": choice, "candidates": candidates}
            cells[index] = cell.model_copy(update=stored)
            options[index] = [each.model_copy(update=values) for each in options[index]]
        return replace(self, design=self.design.changed(cells=cells), options=options)

    def only(self, cells: Sequence[int]) -> Self:
        """The study of these cells, in this order."""
        design = self.design.changed(cells=[self.design.cells[index] for index in cells])
        return replace(self, design=design, options=[self.options[index] for index in cells])
