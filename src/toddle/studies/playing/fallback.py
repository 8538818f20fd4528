"""Moving one of a study's tasks to the real environment, after its compiled copy failed an audit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from toddle.engines.base import AuditFailure
from toddle.experiments.fallback import after_failure, say_starting_again, with_fallback
from toddle.experiments.limits import LimitedOptions, default_budget
from toddle.experiments.options import GuessOptions
from toddle.experiments.setup import Setup, settle
from toddle.experiments.timing import measure
from toddle.runs.store import Store
from toddle.studies.design.stored import Design
from toddle.studies.playing.prepare import Prepared
from toddle.studies.playing.sizing import FEWEST_SAMPLES
from toddle.studies.results.rows import Results, pilots_name, returns_name, table_name, tuning_name


class _CellAuditFailure(AuditFailure):
    def __init__(self, failure: AuditFailure, cell: int) -> None:
        super().__init__(str(failure), failure.audit)
        self.cell = cell


@contextmanager
def playing_cell(cell: int) -> Iterator[None]:
    """Tell `play_study` which cell was playing, should an audit fail."""
    try:
        yield
    except AuditFailure as failure:
        raise _CellAuditFailure(failure, cell) from failure


def play_study[T](study: Prepared, store: Store | None, play: Callable[[Prepared], T]) -> T:
    """Return `play(study)`. If an audit fails, call it again with the failed task on its real engine."""

    def fall_back(compiled: Prepared, failure: AuditFailure) -> Prepared | None:
        assert isinstance(failure, _CellAuditFailure)
        cells, options = compiled.design.cells, compiled.options
        siblings = compiled.design.groups[cells[failure.cell].task]
        moving = [cell for cell in siblings if options[cell][0].engine == options[failure.cell][0].engine]
        if not all(cells[cell].engine_choice.may_fall_back for cell in moving):
            return None
        moved = _on_real_engine(compiled, moving, failure)
        if store:
            _begin_again(store, moved.design, moving, failure)
        return moved

    return with_fallback(study, play, fall_back)


def _on_real_engine(study: Prepared, moving: list[int], failure: AuditFailure) -> Prepared:
    design, changes = study.design, {}
    number = design.cells[moving[0]].task
    say_starting_again(design.tasks[number].label, failure)
    engine = study.engines.get_real(study.tasks[number])
    for index in moving:
        cell = design.cells[index]
        choice = after_failure(cell.engine_choice, failure)
        setup = settle(study.options[index][0], study.tasks[number], cell.architecture, engine, choice)
        changes[index] = (
            {"engine": engine.name, **(_real_budget(setup, design) if choice.default_budget else {})},
            choice,
        )
    if design.sizing and design.sizing.timed:  # The task's speeds were those of its compiled copy.
        study = replace(study, design=design.changed(speeds=design.speeds[: 2 * number]))
    return study.changed(changes)


def _real_budget(setup: Setup, design: Design) -> dict[str, int]:
    if isinstance(setup.options, LimitedOptions):
        return default_budget(setup.narrowed(LimitedOptions).with_options(target=None))
    # A guess cell's samples were sized to a time. A repeat's search gets half of its share of that.
    options = setup.narrowed(GuessOptions).options
    seconds = (design.fit_seconds or 0) / (2 * len(design.cells) * design.seeds)
    affordable = int(seconds / (measure(setup).episode_seconds * options.episodes))
    return {"samples": min(options.samples, max(FEWEST_SAMPLES, affordable))}


def _begin_again(store: Store, design: Design, cells: list[int], failure: AuditFailure) -> None:
    """Go on without what `cells` have played, and store the study's new design in the same commit."""
    names = [name(cell) for cell in cells for name in (table_name, returns_name)]
    names += [tuning_name(cell, place) for cell in cells for place in range(len(design.cells[cell].candidates))]
    names.append(pilots_name(design.cells[cells[0]].task))
    progress = Results(store).progress
    progress = progress.changed(
        audits={cell: audit for cell, audit in progress.audits.items() if cell not in cells},
        timed={cell: timed for cell, timed in progress.timed.items() if cell not in cells},
        winners={cell: winner for cell, winner in progress.winners.items() if cell not in cells},
    )
    store.begin_again(names, str(failure), options=design.model_dump(mode="json"), progress=progress.model_dump())
