"""Moving one of a study's tasks to the real environment, after its compiled copy failed an audit."""

from toddle.engines.base import AuditFailure
from toddle.experiments.evolve.options import EvolveOptions, default_budget
from toddle.experiments.fallback import after_failure, say_starting_again
from toddle.experiments.setup import Setup, settle
from toddle.runs.store import Store
from toddle.studies.design.stored import Design
from toddle.studies.playing.prepare import Prepared
from toddle.studies.playing.sizing import FEWEST_SAMPLES, measure
from toddle.studies.results.rows import Results, pilots_name, returns_name, table_name, tuning_name


class CellAuditFailure(AuditFailure):
    """An audit failed while this cell was playing."""

    def __init__(self, failure: AuditFailure, cell: int) -> None:
        super().__init__(str(failure), failure.audit)
        self.cell = cell


def compiled_cells(study: Prepared, cell: int) -> list[int]:
    """The cells that play the same task on the same engine as `cell`, which is among them."""
    siblings = study.design.groups[study.design.cells[cell].task]
    return [other for other in siblings if study.options[other][0].engine == study.options[cell][0].engine]


def on_real_engine(study: Prepared, cell: int, failure: AuditFailure) -> Prepared:
    """The study with `compiled_cells` moved. The failure is raised again if the user chose the engine of any."""
    cells, moving = study.design.cells, compiled_cells(study, cell)
    if not all(cells[index].engine_choice.may_fall_back for index in moving):
        raise failure
    task = study.tasks[cells[cell].task]
    say_starting_again(study.design.tasks[cells[cell].task].label, failure)
    engine, changes = study.engines.get_real(task), {}
    for index in moving:
        choice = after_failure(cells[index].engine_choice, failure)
        setup = settle(study.options[index][0], task, cells[index].architecture, engine, choice)
        budget = _real_budget(setup, study.design) if choice.default_budget else {}
        changes[index] = {"engine": engine.name, **budget}, choice
    return study.changed(changes)


def _real_budget(setup: Setup, design: Design) -> dict[str, int]:
    if isinstance(setup.options, EvolveOptions):
        return default_budget(setup.with_options({"target": None}))
    # A guess cell's samples were sized to a time. A repeat's search gets half of its share of that.
    seconds = (design.fit_seconds or 0) / (2 * len(design.cells) * design.seeds)
    affordable = int(seconds / (measure(setup).episode_seconds * setup.options.episodes))
    return {"samples": min(setup.options.samples, max(FEWEST_SAMPLES, affordable))}


def begin_again(store: Store, study: Prepared, cells: list[int], failure: AuditFailure) -> None:
    """Go on without what `cells` have played, and store the study's new design in the same commit."""
    design, progress = study.design, Results(store).progress
    names = [name(cell) for cell in cells for name in (table_name, returns_name)]
    names += [tuning_name(cell, place) for cell in cells for place in range(len(design.cells[cell].candidates))]
    names.append(pilots_name(design.cells[cells[0]].task))
    kept = {
        name: {cell: value for cell, value in getattr(progress, name).items() if cell not in cells}
        for name in ("audits", "winners")
    }
    progress = progress.model_copy(update=kept)
    store.begin_again(names, str(failure), options=design.model_dump(mode="json"), progress=progress.model_dump())
