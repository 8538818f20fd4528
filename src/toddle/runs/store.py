"""A run's data, in a folder or in memory. A folder is valid at every moment.

Data files are written once, under new names. `run.json` lists the ones that count, and replacing it commits them.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from filelock import FileLock
from numpy.typing import ArrayLike
from pydantic import Field, JsonValue, NonNegativeInt

from toddle.core.arrays import Arrays
from toddle.core.errors import InputError, UnsoundResultsError
from toddle.core.files import checksum, plain, write_json
from toddle.core.task_spec import TaskSpec
from toddle.core.validation import Model, read_stored
from toddle.policy.architecture import Architecture
from toddle.policy.policy import POLICY_FILE, Policy
from toddle.runs.data_files import read_arrays, write_arrays
from toddle.runs.engine_choice import EngineChoice
from toddle.runs.folder import DATA_FOLDER, abandon, claim, take_lock

RUN_FILE = "run.json"
REPORT_FILE = "report.html"
ONLY_IN_MEMORY = "This run is only in memory. Give it a folder first, with run.save(DIR)."

DataName = Annotated[str, Field(pattern=r"^[a-z0-9_-]+$")]


def _library_versions() -> dict[str, str]:
    return {name: version(name) for name in ("toddle", "numpy", "numba", "llvmlite", "gymnasium")}


class Record(Model):
    """`run.json`."""

    format: Literal["toddle-run"] = "toddle-run"
    version: Literal[3] = 3
    first_version: Literal[1, 2, 3] = 3
    """The format in which the run began. It is kept when the run is resumed."""
    command: Literal["guess", "evolve", "study"]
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
    summary: dict[str, JsonValue] = {}
    progress: dict[str, JsonValue] = {}
    """The command's own counters, from which it resumes."""
    tables: dict[DataName, NonNegativeInt] = {}
    """How many chunks each table has."""
    arrays: dict[DataName, NonNegativeInt] = {}
    """The current edition of each set of arrays."""

    @property
    def kind(self) -> str:
        """The command, or "floor" for a search on a robot, which is resumed and reported in its own way."""
        return "floor" if self.options.get("engine") == "floor" else self.command


class Store:
    """Tables grow by `append`; named sets of arrays are replaced by `put`. Neither lasts until `commit`."""

    def __init__(self, record: Record, folder: Path | None) -> None:
        self.record, self.folder = record, folder
        self._tables, self._arrays = dict(record.tables), dict(record.arrays)
        self._memory: dict[str, Arrays] = {}
        self._policy: Policy | None = None
        self._lock: FileLock | None = None

    @classmethod
    def create(cls, record: Record, folder: str | PathLike[str] | None) -> Self:
        """A new run, in a new or empty folder, or in memory. Close it to let other processes write."""
        store = cls(record, None)
        if folder is not None:
            with store._claiming(Path(folder)):
                store.commit()
        return store

    @classmethod
    def open(cls, path: str | PathLike[str], write: bool = False) -> Self:
        folder = Path(path).parent if Path(path).name == RUN_FILE else Path(path)
        if not (folder / RUN_FILE).is_file():
            raise InputError(
                f"{folder} is not a run folder: it has no {RUN_FILE}. Give the folder that toddle printed."
            )
        lock = take_lock(folder) if write else None
        try:
            store = cls(read_stored(folder / RUN_FILE, Record), folder)
            if reason := store.record.unsound:
                raise InputError(f"The returns in {folder} may be wrong, so toddle does not use them. {reason}")
        except InputError:
            if lock:  # a notebook keeps the traceback, and the lock would live on in it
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

    def append(self, table: str, **columns: ArrayLike) -> None:
        """Add rows to a table, as one chunk. All columns have the same length."""
        count = self._tables.get(table, 0)
        self._write(_file_name(table, count), columns)
        self._tables[table] = count + 1

    def chunks(self, table: str) -> Iterator[Arrays]:
        """A table's chunks in order, one in memory at a time."""
        for index in range(self._tables.get(table, 0)):
            yield self._read(_file_name(table, index))

    def table(self, table: str) -> Arrays:
        """A whole table, by column. Empty if it has no rows."""
        chunks = list(self.chunks(table))
        return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in (chunks[0] if chunks else ())}

    def put(self, name: str, /, **arrays: ArrayLike) -> None:
        edition = self.record.arrays.get(name, -1) + 1
        self._write(_file_name(name, edition), arrays)
        self._arrays[name] = edition

    def get(self, name: str) -> Arrays | None:
        return self._read(_file_name(name, self._arrays[name])) if name in self._arrays else None

    def commit(self, **changes: Any) -> None:
        """Make everything written so far count, together with `changes` to the record's fields."""
        replaced = [_file_name(name, old) for name, old in self.record.arrays.items() if old != self._arrays.get(name)]
        listed = {"tables": dict(self._tables), "arrays": dict(self._arrays)}
        record = self.record.model_copy(update=plain(changes) | listed)
        if self.folder:
            if record.finished != self.record.finished:
                # A page drawn until now would pass for the run's present state.
                (self.folder / REPORT_FILE).unlink(missing_ok=True)
            data = plain(record.model_dump())
            write_json(self.folder / RUN_FILE, {"checksum": checksum(data), **data})
        self.record = record
        self._remove(replaced)

    def discard(self, names: Collection[str], **changes: Any) -> None:
        """Commit the run, unfinished, without these tables and sets of arrays, and without its champion."""
        files = [_file_name(name, index) for name in names for index in range(self._tables.pop(name, 0))]
        files += [_file_name(name, self._arrays.pop(name)) for name in names if name in self._arrays]
        self._policy = None
        if self.folder:
            (self.folder / POLICY_FILE).unlink(missing_ok=True)
        self.commit(finished=False, summary={}, **changes)
        self._remove(files)

    @property
    def policy(self) -> Policy | None:
        """The champion, once there is one. A finished guess or evolve run must have it."""
        expected = self.record.finished and self.record.command != "study"
        if self._policy is None and self.folder and (expected or (self.folder / POLICY_FILE).exists()):
            self._policy = Policy.load(self.folder / POLICY_FILE)
        return self._policy

    @policy.setter
    def policy(self, policy: Policy) -> None:
        if self.folder:
            policy.save(self.folder / POLICY_FILE, force=True)
        self._policy = policy

    def copy_to(self, folder: str | PathLike[str]) -> Store:
        """The same run in a new folder."""
        with Store(self.record, None) as copy, copy._claiming(Path(folder)):
            names = [_file_name(table, index) for table, count in self.record.tables.items() for index in range(count)]
            for name in names + [_file_name(*edition) for edition in self.record.arrays.items()]:
                copy._write(name, self._read(name))
            if self.policy:
                copy.policy = self.policy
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
                self.commit(unsound=str(error), finished=False, summary={})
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

    def _remove(self, names: list[str]) -> None:
        for name in names:
            self._memory.pop(name, None)
            if self.folder:
                (self.folder / DATA_FOLDER / name).unlink(missing_ok=True)

    def _write(self, name: str, arrays: Any) -> None:
        if self.folder is None:
            self._memory[name] = {key: np.asarray(values) for key, values in arrays.items()}
        else:
            write_arrays(self.folder / DATA_FOLDER / name, arrays)

    def _read(self, name: str) -> Arrays:
        return self._memory[name] if self.folder is None else read_arrays(self.folder / DATA_FOLDER / name)


def _file_name(name: str, number: int) -> str:
    return f"{name}-{number:06}.npz"
