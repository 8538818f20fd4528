"""Playing the repeats that a study still lacks, a cell at a time."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

from toddle.analysis.returns import blocks
from toddle.core.console import say
from toddle.core.errors import ToddleError, UnsoundResultsError, own_traceback
from toddle.engines.base import AuditFailure
from toddle.engines.ray.cluster import connected
from toddle.experiments.options import GuessOptions
from toddle.experiments.setup import Setup
from toddle.experiments.study import sizing
from toddle.experiments.study.engines import Engines
from toddle.experiments.study.fallback import CellAuditFailure
from toddle.experiments.study.lockstep import together
from toddle.experiments.study.prepare import Prepared
from toddle.experiments.study.repeat import repeat, with_seed
from toddle.experiments.study.results import Progress, Results, by_column, returns_name, table_name, under_way
from toddle.experiments.study.summary import summarise
from toddle.runs.folder import check_room
from toddle.runs.store import RUN_FILE, Record, Store

_COMMIT_SECONDS = 1.0

Show = Callable[[float, str], None]
"""A function that is told how many repeats are done, and which cell is playing."""


def stored_bytes(study: Prepared) -> int:
    cells = zip(study.options, study.design.cells, strict=True)
    return sum(sizing.cell_bytes(options, cell.architecture.size, study.design.seeds) for options, cell in cells)


def check_size(study: Prepared) -> None:
    guessed = (8 * each.samples * (each.episodes + 3) for each in study.options if isinstance(each, GuessOptions))
    check_room(study.shared.out, stored_bytes(study) + max(guessed, default=0))


def cluster_for(study: Prepared) -> Any:
    """One connection serves all of a study's engines."""
    return connected(study.shared.ray, study.shared.workers) if study.shared.ray else nullcontext()


def run(study: Prepared, store: Store, show: Show) -> None:
    """Bring the study in `store`, new or unfinished, to its end. A cell that fails leaves it unfinished."""
    with Engines(study.shared.workers, study.shared.ray) as engines:
        runner = _Runner(study, store, engines, show)
        try:
            for group in study.design.groups:
                for cell in group:
                    runner.finish(cell)
        finally:
            runner.commit()
    store.commit(finished=not runner.errors, summary=summarise(Results(store)))


class _Runner:
    def __init__(self, study: Prepared, store: Store, engines: Engines, show: Show) -> None:
        self._study, self._store, self._engines, self._show = study, store, engines, show
        results = Results(store)
        self._done = [results.repeats(cell) for cell in range(len(study.options))]
        self._replicated = {cell for cell, table in enumerate(results.tables) if 1 in table.get("replicated", ())}
        self._committed = time.perf_counter()
        self._began = self._committed - results.progress.seconds
        self._audits = dict(results.progress.audits)
        self.errors: dict[int, str] = {}

    def finish(self, cell: int) -> None:
        design = self._study.design
        if self._done[cell] >= design.seeds:
            return
        try:
            setup = self._study.setup(cell, self._engines)
            size = sizing.group_size(setup)
            while (done := self._done[cell]) < design.seeds:
                groups = -(-(design.seeds - done) // (size or 1))
                self._play(cell, setup, range(done, done + (design.seeds - done) // groups), long=not size)
        except AuditFailure as failure:
            raise CellAuditFailure(failure, cell) from failure
        except UnsoundResultsError:
            raise
        except Exception as error:  # a user's task or searcher can raise anything
            self.errors[cell] = str(error) if isinstance(error, ToddleError) else own_traceback(error)
            say(f'The cell "{design.name(cell)}" failed, and the study goes on without it. {self.errors[cell]}')
            self._engines.close()

    def commit(self) -> None:
        self._committed = time.perf_counter()
        seconds = self._committed - self._began
        progress = Progress(seeds=max(self._done), seconds=seconds, errors=self.errors, audits=self._audits)
        self._store.commit(finished=False, summary={}, progress=progress.model_dump())

    def _play(self, cell: int, setup: Setup[Any], repeats: range, long: bool) -> None:
        setups = [with_seed(setup, seed) for seed in self._study.design.repeat_seeds(cell, repeats)]
        record = setup.record(self._study.design.command)
        records = [record.model_copy(update={"options": record.options | {"seed": each.seed}}) for each in setups]
        with ExitStack() as stack:
            stores = [stack.enter_context(self._lasting(each)) if long else Store(each, None) for each in records]
            decide = self._decides(cell, setup)
            plans = [
                repeat(each, store, len(self._siblings(cell)) if number == 0 else 1, decide)
                for number, each, store in zip(repeats, setups, stores, strict=True)
            ]
            rows = setup.engine.follow(together(plans, self._watcher(cell, setup, repeats)))
            self._replicated |= {cell for row in rows if row.get("replicated") == 1}
            if record.command == "guess" and repeats.start == 0:
                precision = next(stores[0].chunks("returns"))["returns"].dtype
                self._store.put(returns_name(cell), returns=next(blocks(stores[0])).astype(precision))
            self._store.append(table_name(cell), **by_column(rows))
            self._done[cell] = repeats.stop
            if audit := setup.audit:
                self._audits[cell] = audit
            if long or time.perf_counter() - self._committed > _COMMIT_SECONDS:
                self.commit()

    def _siblings(self, cell: int) -> list[int]:
        """The cells of the same task, this one among them."""
        return self._study.design.groups[self._study.design.cells[cell].task]

    def _decides(self, cell: int, setup: Setup[Any]) -> bool:
        """A study sized to a time pays in real episodes only once for the claim that guessing solves a task."""
        design = self._study.design
        hurried = design.fitted and design.seeds == 1 and not setup.costs.scores_are_compiled
        return not (hurried and self._replicated.intersection(self._siblings(cell)))

    def _watcher(self, cell: int, setup: Setup[Any], repeats: range) -> Callable[[int], None]:
        done, planned, name = sum(self._done), sizing.repeat_episodes(setup), self._study.design.name(cell)
        return lambda played: self._show(done + min(played / planned, len(repeats)), name)

    @contextmanager
    def _lasting(self, record: Record) -> Iterator[Store]:
        """A store that outlives an interruption, and is removed once all went well."""
        if self._store.folder is None:
            yield Store(record, None)
            return
        folder = under_way(self._store.folder, record.options["seed"])
        if not (begun := (folder / RUN_FILE).exists()):
            shutil.rmtree(folder, ignore_errors=True)
        with Store.open(folder, write=True) if begun else Store.create(record, folder) as store:
            yield store
        shutil.rmtree(folder)
        if not any(folder.parent.iterdir()):
            folder.parent.rmdir()
