"""A run's data, in a folder or in memory. A folder is valid at every moment.

Data files are written once, under new names. `run.json` lists the ones that count, and replacing it commits them.
A run that is extended or begun again keeps its earlier states, with all their files, until the newest one is whole.
"""

import json
import platform
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypedDict, Unpack

import numpy as np
from filelock import FileLock
from numpy.typing import ArrayLike
from pydantic import Field, JsonValue, NonNegativeInt

from toddle.core.arrays import Arrays
from toddle.core.errors import InputError, UnsoundResultsError
from toddle.core.files import checksum, plain, write_json
from toddle.core.kinds import kind_of_hardware
from toddle.core.outputs import remove_output
from toddle.core.task_spec import TaskSpec
from toddle.core.validation import Model, read_stored
from toddle.policy.architecture import Architecture
from toddle.policy.policy import POLICY_FILE, Policy
from toddle.runs.folder import DATA_FOLDER, abandon, claim, read_arrays, take_lock, write_arrays
from toddle.runs.options import EngineChoice, RunOptions

RUN_FILE = "run.json"
REPORT_FILE = "report.html"
FIGURES = "figures"
ONLY_IN_MEMORY = "This run is only in memory. Give it a folder first, with run.save(DIR)."
_WAITING_POLICY = "policy"
"""The arrays that hold a newer state's champion, while `policy.json` is still that of an earlier state."""

DataName = Annotated[str, Field(pattern=r"^[a-z0-9_-]+$")]


@cache
def _library_versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("toddle", "numpy", "numba", "llvmlite", "gymnasium")}
    return packages | {"python": platform.python_version()}


class Record(Model):
    """`run.json`."""

    format: Literal["toddle-run"] = "toddle-run"
    version: Literal[7] = 7
    first_version: Literal[1, 2, 3, 4, 5, 6, 7] = 7
    """The format in which the run began. It is kept when the run is resumed."""
    command: Literal["guess", "evolve", "train", "study"]
    options: dict[str, JsonValue]
    """Every option, resolved."""
    task: TaskSpec | None = None
    architecture: Architecture | None = None
    """None for a study, whose cells have their own, and for a run that the first release stored."""
    engine_choice: EngineChoice = Field(default_factory=EngineChoice)
    """A study's cells have their own."""
    libraries: dict[str, str] = Field(default_factory=_library_versions)
    finished: bool = False
    unsound: str | None = None
    """Why the stored returns may be wrong, if a check during the run found that. Such a run is not opened again."""
    later_failure: str | None = None
    """An audit that failed after this state was stored. It puts compiled returns in doubt, but no real score."""
    summary: dict[str, JsonValue] = {}
    progress: dict[str, JsonValue] = {}
    """The command's own counters, from which it resumes."""
    tables: dict[DataName, NonNegativeInt] = {}
    """How many chunks each table has."""
    first_chunks: dict[DataName, NonNegativeInt] = {}
    """The number of the first chunk of each table that was begun again."""
    arrays: dict[DataName, NonNegativeInt] = {}
    """The current edition of each set of arrays."""
    successors: list[Record] = []
    """The newer states of the run, in order. The last takes the place of all the others once it is whole."""

    @property
    def on_hardware(self) -> bool:
        """Whether the run played on hardware. Its kind of task then resumes and reports it in its own way."""
        return kind_of_hardware(self.options.get("engine")) is not None

    @property
    def doubt(self) -> str | None:
        """What a reader has to know of `later_failure`."""
        return self.later_failure and (
            f"An audit failed as this run was being extended. {self.later_failure} The scores of champions and "
            "baselines are the real environment's, but the search's returns may be wrong."
        )

    @property
    def resolved(self) -> RunOptions:
        """The `options`, with their types."""
        return RunOptions.of(self.options)

    @property
    def files(self) -> set[str]:
        """The data files that this state lists."""
        chunks = (_chunk_names(name, self.first_chunks, self.tables) for name in self.tables)
        return {_file_name(*edition) for edition in self.arrays.items()}.union(*chunks)


class _Changes(TypedDict, total=False):
    """The fields of a `Record` that a commit may set."""

    options: Mapping[str, object]
    architecture: Architecture
    engine_choice: EngineChoice
    finished: bool
    summary: Mapping[str, object]
    progress: Mapping[str, object]


class Store:
    """Tables grow by `append`; named sets of arrays are replaced by `put`. Neither lasts until `commit`."""

    def __init__(self, record: Record, folder: Path | None) -> None:
        self.record, self.folder = record, folder
        self._tables, self._arrays = dict(record.tables), dict(record.arrays)
        self._first_chunks = dict(record.first_chunks)
        self.earlier: list[Record] = []
        """The states that are kept until this one is whole, the oldest first."""
        self.has_successor = False
        """Whether this is the run as it last finished, opened for reading while a newer state is unfinished."""
        self._memory: dict[str, Arrays] = {}
        self._uncommitted: set[str] = set()
        self._policy: Policy | None = None
        self._lock: FileLock | None = None

    @classmethod
    def create(cls, record: Record, folder: str | PathLike[str] | None) -> Self:
        """Make a new run, in a new or empty folder, or in memory. Close it to let other processes write."""
        store = cls(record, None)
        if folder is not None:
            with store._claiming(Path(folder)):
                store.commit()
        return store

    @classmethod
    def open(cls, path: str | PathLike[str], write: bool = False) -> Self:
        """Open a run. A writer gets its newest state, and a reader gets it as it last finished, if it ever did."""
        folder = Path(path).parent if Path(path).name == RUN_FILE else Path(path)
        if not (folder / RUN_FILE).is_file():
            raise InputError(
                f"{folder} is not a run folder: it has no {RUN_FILE}. Give the folder that toddle printed."
            )
        lock = take_lock(folder) if write else None
        try:
            oldest = read_stored(folder / RUN_FILE, Record)
            states = [oldest.changed(successors=[]), *oldest.successors]
            as_it_finished = oldest.finished and not write and not _is_whole(states)
            store = cls(states[0] if as_it_finished else states[-1], folder)
            store.earlier, store.has_successor = ([], True) if as_it_finished else (states[:-1], False)
            store._check_sound()
            if write:
                store._replace_earlier_if_whole()
        except BaseException:
            if lock:  # A notebook keeps the traceback, and the lock would live on in it.
                lock.release()
            raise
        store._lock = lock
        return store

    @property
    def remedy(self) -> str:
        """What to say when an unfinished run lacks what was asked for."""
        return f"Finish it with: toddle resume {self.folder}"

    @property
    def names(self) -> set[str]:
        """The names of its tables and sets of arrays, committed or not."""
        return {*self._tables, *self._arrays}

    def as_it_last_finished(self) -> Store:
        """Return the state that a reader gets."""
        return Store(self.earlier[0], self.folder) if self.earlier and self.earlier[0].finished else self

    def append(self, table: str, **columns: ArrayLike) -> None:
        """Add rows to a table, as one chunk. All columns have the same length."""
        count = self._tables.get(table, 0)
        self._write(_file_name(table, self._first_chunks.get(table, 0) + count), columns)
        self._tables[table] = count + 1

    def chunks(self, table: str) -> Iterator[Arrays]:
        """Yield a table's chunks in order, with one in memory at a time."""
        return map(self._read, _chunk_names(table, self._first_chunks, self._tables))

    def table(self, table: str) -> Arrays:
        """Return a whole table, by column. Empty if it has no rows."""
        chunks = list(self.chunks(table))
        return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in (chunks[0] if chunks else ())}

    def put(self, name: str, /, **arrays: ArrayLike) -> None:
        edition = 1 + max(state.arrays.get(name, -1) for state in (*self.earlier, self.record))
        self._write(_file_name(name, edition), arrays)
        self._arrays[name] = edition

    def get(self, name: str) -> Arrays | None:
        return self._read(_file_name(name, self._arrays[name])) if name in self._arrays else None

    def drop(self, names: Collection[str]) -> None:
        """Leave these tables and sets of arrays out of the next commit."""
        for name in names:
            self._arrays.pop(name, None)
            if count := self._tables.pop(name, 0):
                self._first_chunks[name] = self._first_chunks.get(name, 0) + count

    def commit(self, **changes: Unpack[_Changes]) -> None:
        """Make everything written so far count, together with `changes` to the record's fields."""
        self._commit(changes, [*self.earlier, self.record] if self.record.finished and changes else self.earlier)

    def begin_again(self, names: Collection[str], failure: str, **changes: Unpack[_Changes]) -> None:
        """After a failed audit, go on without this data and the champion. They are kept until the run is whole."""
        self.drop([*names, _WAITING_POLICY])
        self._policy = None
        begun = {**changes, "finished": False, "summary": {}, "later_failure": None}
        self._commit(begun, _doubted([*self.earlier, self.record], failure))

    def end_on_failed_audit(self, failure: str) -> None:
        """Mark the run as one that cannot go on. If it had finished before, that state still opens."""
        self._commit({"unsound": failure}, _doubted(self.earlier, failure))

    @property
    def policy(self) -> Policy | None:
        """The champion, once there is one. Any finished run but a study must have it."""
        expected = self.record.finished and self.record.command != "study"
        if self._policy is None and (waiting := self.get(_WAITING_POLICY)):
            self._policy = Policy.from_json(waiting["json"].tobytes())
        if self._policy is None and self.folder and (expected or (self.folder / POLICY_FILE).exists()):
            self._policy = Policy.load(self.folder / POLICY_FILE)
        return self._policy

    @policy.setter
    def policy(self, policy: Policy) -> None:
        if self.folder and (self.earlier or self.record.finished):
            text = json.dumps(plain(policy.stored().model_dump()))
            self.put(_WAITING_POLICY, json=np.frombuffer(text.encode(), np.uint8))
        elif self.folder:
            policy.save_in_run(self.folder / POLICY_FILE)
        self._policy = policy

    def copy_to(self, folder: str | PathLike[str]) -> Store:
        """Copy this state of the run to a new folder, and return the copy."""
        with Store(self.record, None) as copy, copy._claiming(Path(folder)):
            for name in sorted(self.record.files):
                copy._write(name, self._read(name))
            if self.policy:
                self.policy.save(Path(folder, POLICY_FILE))
            copy.drop([_WAITING_POLICY])
            copy.commit()
        return copy

    def close(self) -> None:
        if self._lock:
            self._lock.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        try:
            if isinstance(error, UnsoundResultsError):
                self._commit({"unsound": str(error)}, [state.changed(unsound=str(error)) for state in self.earlier])
        finally:
            self.close()

    @contextmanager
    def _claiming(self, folder: Path) -> Iterator[None]:
        """Take a new folder, and remove it again if the first commit is never made."""
        self._lock, self.folder = claim(folder), folder
        try:
            yield
        except BaseException:
            abandon(folder, self._lock, [RUN_FILE, POLICY_FILE])
            raise

    def _check_sound(self) -> None:
        if self.folder and (reason := self.record.unsound):
            policy = self.folder / POLICY_FILE
            kept = f" Its best policy is kept, and toddle eval can score it: {policy}" if policy.exists() else ""
            raise InputError(f"The returns in {self.folder} may be wrong, so toddle does not use them. {reason}{kept}")

    def _commit(self, changes: Mapping[str, Any], earlier: list[Record]) -> None:
        """Take the one step by which a run changes. Only after it do the files go that no state lists."""
        listed = {"tables": dict(self._tables), "first_chunks": dict(self._first_chunks), "arrays": dict(self._arrays)}
        record = self.record.model_copy(update=plain(changes) | listed)
        states = [*earlier, record] if self.folder else [record]
        unlisted = self._uncommitted.union(*(state.files for state in (*self.earlier, self.record)))
        unlisted = unlisted.difference(*(state.files for state in states))
        if self.folder:
            if record.finished and not (self.record.finished or earlier):
                # A page drawn until now would pass for the run's present state.
                remove_output(self.folder / REPORT_FILE)
            data = plain(states[0].changed(successors=states[1:]).model_dump())
            write_json(self.folder / RUN_FILE, {"checksum": checksum(data), **data})
        self.record, self.earlier, self._uncommitted = record, states[:-1], set()
        self._remove(unlisted)
        self._replace_earlier_if_whole()

    def _replace_earlier_if_whole(self) -> None:
        """Drop the earlier states once the newest is whole.

        If a stop comes in between, readers get the whole state already, and the next writer does this again.
        """
        if self.folder and self.earlier and _is_whole([*self.earlier, self.record]):
            if _WAITING_POLICY in self._arrays and self.policy:
                self.policy.save_in_run(self.folder / POLICY_FILE)
            remove_output(self.folder / REPORT_FILE)
            self.drop([_WAITING_POLICY])
            self._commit({}, [])

    def _remove(self, names: Collection[str]) -> None:
        for name in names:
            self._memory.pop(name, None)
            if self.folder:
                (self.folder / DATA_FOLDER / name).unlink(missing_ok=True)

    def _write(self, name: str, arrays: Mapping[str, ArrayLike]) -> None:
        self._uncommitted.add(name)
        if self.folder is None:
            self._memory[name] = {key: np.asarray(values) for key, values in arrays.items()}
        else:
            write_arrays(self.folder / DATA_FOLDER / name, arrays)

    def _read(self, name: str) -> Arrays:
        return self._memory[name] if self.folder is None else read_arrays(self.folder / DATA_FOLDER / name)


def _is_whole(states: Sequence[Record]) -> bool:
    """Return whether the last state may replace the others. A study with failed cells may, if it only added."""
    only_added = not any(state.later_failure for state in states)
    return states[-1].finished or (states[-1].command == "study" and bool(states[-1].summary) and only_added)


def _doubted(states: Sequence[Record], failure: str) -> list[Record]:
    return [state.changed(later_failure=state.later_failure or failure) for state in states]


def _chunk_names(table: str, first_chunks: Mapping[str, int], counts: Mapping[str, int]) -> list[str]:
    return [_file_name(table, first_chunks.get(table, 0) + index) for index in range(counts.get(table, 0))]


def _file_name(name: str, number: int) -> str:
    return f"{name}-{number:06}.npz"
