"""Playing the repeats that a study still lacks, a cell at a time."""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

import numpy as np

from toddle.analysis.returns import blocks
from toddle.core.arrays import Arrays
from toddle.core.console import say
from toddle.core.errors import ToddleError, UnsoundResultsError, own_traceback
from toddle.engines.base import AuditFailure
from toddle.engines.ray.cluster import connected
from toddle.experiments.options import GuessOptions
from toddle.experiments.setup import Setup
from toddle.runs.folder import check_room
from toddle.runs.store import RUN_FILE, Record, Store
from toddle.studies.design.file import RETURN
from toddle.studies.playing import sizing
from toddle.studies.playing.fallback import playing_cell
from toddle.studies.playing.lockstep import together
from toddle.studies.playing.prepare import Prepared
from toddle.studies.playing.repeat import SEARCH_SECONDS, repeat, with_seed
from toddle.studies.results.rows import (
    Results,
    Row,
    StudyProgress,
    Timed,
    by_column,
    joint_ranks,
    read_table,
    returns_name,
    standing,
    table_name,
    tuning_name,
    tuning_sample,
)
from toddle.studies.results.summary import summarise

_COMMIT_SECONDS = 1.0
_UNDER_WAY = "under-way"
"""The folder in which each long repeat keeps its checkpoints, until its row is stored."""

Show = Callable[[float, str], None]
"""A function that is told how many repeats and tuning runs are done, and which cell is playing."""


def stored_bytes(study: Prepared) -> int:
    cells = zip(study.options, study.design.cells, strict=True)
    return sum(sizing.cell_bytes(options[0], cell.architecture.size, study.design.seeds) for options, cell in cells)


def check_size(study: Prepared) -> None:
    guessed = (8 * each.samples * (each.episodes + 3) for each, *_ in study.options if isinstance(each, GuessOptions))
    check_room(study.shared.out, stored_bytes(study) + max(guessed, default=0))


def cluster_for(study: Prepared) -> AbstractContextManager[object]:
    """Return the one connection to Ray that serves all of a study's engines, if it uses Ray."""
    return connected(study.shared.ray, study.shared.workers) if study.shared.ray else nullcontext()


def run(study: Prepared, store: Store, show: Show) -> None:
    """Bring the study in `store`, new or unfinished, to its end. A cell that fails leaves it unfinished."""
    with study.engines:
        study.engines.start_playing(study.shared.ray)
        runner = _Runner(study, store, show)
        try:
            for group in study.design.groups:
                for cell in group:
                    with playing_cell(cell):
                        runner.finish(cell)
        finally:
            runner.commit()
    store.commit(finished=not runner.errors, summary=summarise(Results(store)))
    if store.folder and store.record.finished:
        shutil.rmtree(store.folder / _UNDER_WAY, ignore_errors=True)


class _Runner:
    def __init__(self, study: Prepared, store: Store, show: Show) -> None:
        self._study, self._store, self._show = study, store, show
        results = Results(store)
        tables = {table_name(cell): table for cell, table in enumerate(results.tables)}
        for cell, candidates in enumerate(results.tuning_tables):
            tables |= {tuning_name(cell, place): table for place, table in enumerate(candidates)}
        self._done = {name: len(table.get("seed", ())) for name, table in tables.items()}
        self._replicated = {cell for cell, table in enumerate(results.tables) if 1 in table.get("replicated", ())}
        self._committed = time.perf_counter()
        self._began = self._committed - results.progress.seconds
        self._audits, self._winners = dict(results.progress.audits), dict(results.progress.winners)
        self._timed = dict(results.progress.timed)
        self.errors: dict[int, str] = {}

    def finish(self, cell: int) -> None:
        design = self._study.design
        try:
            if design.cells[cell].candidates and cell not in self._winners:
                self._tune(cell)
            self._fill(
                table_name(cell), design.repeat_seeds(cell, range(design.seeds)), cell, self._winners.get(cell, 0)
            )
        except AuditFailure, UnsoundResultsError:
            raise
        except Exception as error:  # A user's task or searcher can raise anything.
            self.errors[cell] = str(error) if isinstance(error, ToddleError) else own_traceback(error)
            say(f'The cell "{design.name(cell)}" failed, and the study goes on without it. {self.errors[cell]}')
            self._study.engines.close_current()

    def commit(self) -> None:
        self._committed = time.perf_counter()
        progress = StudyProgress(
            seeds=max(self._done[table_name(cell)] for cell in range(len(self._study.options))),
            seconds=self._committed - self._began,
            errors=self.errors,
            audits=self._audits,
            winners=self._winners,
            timed=self._timed,
        )
        self._store.commit(finished=False, summary={}, progress=progress.model_dump())

    def _tune(self, cell: int) -> None:
        design = self._study.design
        names = [tuning_name(cell, place) for place in range(len(design.cells[cell].candidates))]
        for place, name in enumerate(names):
            self._fill(name, design.tuning_seeds(cell, place), cell, place)
        self._winners[cell] = _winner([read_table(self._store, name) for name in names], design.metrics[0])

    def _fill(self, table: str, seeds: list[int], cell: int, candidate: int) -> None:
        """Give the table a row for each of the seeds, in groups of about equal size."""
        if self._done[table] >= len(seeds):
            return
        setup = self._study.setup(cell, candidate)
        size = sizing.group_size(setup)
        while (done := self._done[table]) < len(seeds):
            groups = -(-(len(seeds) - done) // (size or 1))
            self._play(table, seeds[done : done + (len(seeds) - done) // groups], cell, setup, long=not size)

    def _play(self, table: str, seeds: list[int], cell: int, setup: Setup, long: bool) -> None:
        tuning, setups = table != table_name(cell), [with_seed(setup, seed) for seed in seeds]
        first = not (tuning or self._done[table])
        record = setup.record()
        records = [record.changed(options=record.options | {"seed": each.seed}) for each in setups]
        with ExitStack() as stack:
            stores = [stack.enter_context(self._lasting(each)) if long else Store(each, None) for each in records]
            decide = self._decides(cell, setup)
            plans = [
                repeat(each, store, len(self._siblings(cell)) if first and number == 0 else 1, decide)
                for number, (each, store) in enumerate(zip(setups, stores, strict=True))
            ]
            rows = setup.engine.follow(together(plans, self._watcher(cell, setup, len(seeds))))
            # Repeats that advance together all count the same clock.
            seconds = max([row.pop(SEARCH_SECONDS) for row in rows])
            if not tuning:
                before = self._timed.get(cell, Timed(0, 0))
                self._timed[cell] = Timed(before.repeats + len(rows), before.seconds + seconds)
            self._replicated |= {cell for row in rows if row.get("replicated") == 1}
            if record.command == "guess" and first:
                precision = next(stores[0].chunks("returns"))["returns"].dtype
                self._store.put(returns_name(cell), returns=next(blocks(stores[0])).astype(precision))
            self._store.append(table, **by_column([_without_arrays(row) for row in rows] if tuning else rows))
            self._done[table] += len(seeds)
            if audit := setup.audit:
                self._audits[cell] = audit
            if long or time.perf_counter() - self._committed > _COMMIT_SECONDS:
                self.commit()

    def _siblings(self, cell: int) -> list[int]:
        """Return the cells of the same task, this one among them."""
        return self._study.design.groups[self._study.design.cells[cell].task]

    def _decides(self, cell: int, setup: Setup) -> bool:
        """Return whether the cell may play further episodes for a claim.

        A study sized to a time pays in real episodes only once for the claim that guessing solves a task.
        """
        design = self._study.design
        hurried = design.fitted and design.seeds == 1 and not setup.costs.scores_are_compiled
        return not (hurried and self._replicated.intersection(self._siblings(cell)))

    def _watcher(self, cell: int, setup: Setup, repeats: int) -> Callable[[int], None]:
        done, planned, name = sum(self._done.values()), sizing.repeat_episodes(setup), self._study.design.name(cell)
        return lambda played: self._show(done + min(played / planned, repeats), name)

    @contextmanager
    def _lasting(self, record: Record) -> Iterator[Store]:
        """Give a store that outlives an interruption, and is removed once all went well."""
        if self._store.folder is None:
            yield Store(record, None)
            return
        folder = self._store.folder / _UNDER_WAY / str(record.resolved.seed)
        if not (begun := (folder / RUN_FILE).exists()):
            shutil.rmtree(folder, ignore_errors=True)
        with Store.open(folder, write=True) if begun else Store.create(record, folder) as store:
            if store.record.resolved.engine != record.resolved.engine:  # An audit has failed since it began.
                fields = record.model_dump(include={"options", "progress"})
                store.begin_again(store.names, str(record.engine_choice.reason), **fields)
            yield store
        shutil.rmtree(folder)
        if not any(folder.parent.iterdir()):
            folder.parent.rmdir()


def _without_arrays(row: Row) -> Row:
    """Return the row without its policy and curves, which are never shown of a tuning run."""
    return {name: value for name, value in row.items() if np.ndim(value) == 0}


def _winner(tables: Sequence[Arrays], metric: str) -> int:
    """Return the candidate whose tuning runs rank first, as cells do. The return settles a tie, then the order."""
    keys = []
    for name in (metric, RETURN):
        samples = [tuning_sample(table, name) for table in tables]
        keys.append(list(map(standing, samples, joint_ranks(samples), strict=True)))
    return min(range(len(tables)), key=lambda place: (keys[0][place], keys[1][place]))
