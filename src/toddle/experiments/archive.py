"""The archive of a finished MAP-Elites run, and the map file that holds one by itself."""

import json
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import IO, Self

import numpy as np

from toddle.analysis.scores import METRIC, network_scores
from toddle.core.arrays import Arrays, Floats
from toddle.core.errors import InputError
from toddle.core.files import plain
from toddle.policy.policy import Policy
from toddle.runs.folder import read_arrays
from toddle.runs.store import RUN_FILE, Store
from toddle.search.map_elites import MeasureGrid

ARCHIVE = "archive"
"""The name of a run's arrays."""
_FORMAT, _VERSION = "toddle-map", 1


def archive_arrays(
    genomes: Floats, returns: Floats, metrics: Arrays, names: Sequence[str], grid: MeasureGrid
) -> Arrays:
    """Return the arrays to store. `metrics` has each elite's means, and `names` says which of them are the measures."""
    layout = {"measure_names": np.array(names), "bins": grid.bins, "ranges": grid.ranges}
    return {"genomes": genomes, "returns": returns, **layout} | {METRIC + name: metrics[name] for name in metrics}


def makes_archive(store: Store) -> bool:
    """Return whether the run is of MAP-Elites, or of a user's searcher that has given it an archive."""
    return store.record.resolved.method == "map-elites" or store.get(ARCHIVE) is not None


class Archive:
    """The best policy found in each cell of a grid of measures. Elites are numbered from 0, in the order of the cells.

    Scores and measures come from fresh episodes, which played no part in choosing the elites.
    """

    def __init__(self, arrays: Arrays, champion: Policy) -> None:
        """Every elite has the task, network and scaling of the run's `champion`."""
        self._arrays, self.champion = arrays, champion
        self.genomes: Floats = arrays["genomes"]
        """Shape (elites, size)."""
        self.returns: Floats = arrays["returns"]
        """Shape (elites, episodes). All the elites played the same episodes."""
        self.scores = network_scores(self.returns)
        self.metrics = {name.removeprefix(METRIC): arrays[name] for name in arrays if name.startswith(METRIC)}
        """Each elite's mean of each of the task's metrics."""
        self.measure_names: tuple[str, ...] = tuple(arrays["measure_names"].tolist())
        self.measures = np.column_stack([self.metrics[name] for name in self.measure_names])
        self.grid = MeasureGrid(arrays["bins"], arrays["ranges"])

    @classmethod
    def of_run(cls, store: Store) -> Self:
        run = store.folder or "This run"
        if not makes_archive(store):
            raise InputError(f"{run} has no archive. Only toddle evolve --method map-elites makes one.")
        if not (store.record.finished and store.policy):
            raise InputError(f"{run} has no archive until it is finished. {store.remedy}")
        if not ((arrays := store.get(ARCHIVE)) and len(arrays["genomes"])):
            raise InputError(f"{run} has no elites: every genome failed, lacked a measure or scored too little.")
        return cls(arrays, store.policy)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Return the archive in a run folder or a map file. No code is run."""
        if Path(path).is_dir() or Path(path).name == RUN_FILE:
            return cls.of_run(Store.open(path))
        if not is_map_file(Path(path)):
            raise InputError(f"{path} is not a map. Give a run of --method map-elites, or its exported .npz file.")
        return cls.from_map_arrays(read_arrays(Path(path)), str(path))

    @classmethod
    def from_map_arrays(cls, arrays: Arrays, where: str) -> Self:
        """Undo `map_arrays`. `where` opens an error's message."""
        try:
            if (version := int(arrays["version"])) > _VERSION:
                raise InputError(f"{where} is map version {version}; this toddle reads up to {_VERSION}. Upgrade it.")
            champion = Policy.from_json(arrays["champion"].tobytes(), where)
            archive = cls(arrays, champion)
            numbers = np.column_stack([archive.genomes, archive.returns, archive.grid.shares(archive.measures)])
        except InputError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"{where} is damaged ({error!r:.100}). Export it again.") from None
        if not (len(numbers) and np.isfinite(numbers).all() and archive.genomes.shape[1:] == champion.genome.shape):
            raise InputError(f"{where} is damaged: its elites do not fit its network. Export it again.")
        return archive

    def map_arrays(self) -> Arrays:
        """Return all of the archive, with its champion as the bytes of a policy.json."""
        champion = np.frombuffer(json.dumps(plain(self.champion.stored().model_dump())).encode(), np.uint8)
        return self._arrays | {"format": np.array(_FORMAT), "version": np.array(_VERSION), "champion": champion}

    def write_map(self, file: IO[bytes]) -> None:
        np.savez_compressed(file, allow_pickle=False, **self.map_arrays())

    def __len__(self) -> int:
        return len(self.genomes)

    @property
    def cells(self) -> int:
        """How many cells the grid has, empty ones included."""
        return int(self.grid.bins.prod())

    def policy(self, elite: int) -> Policy:
        if not 0 <= elite < len(self):
            raise InputError(f"This archive's elites are numbered from 0 to {len(self) - 1}, so it has no {elite}.")
        like = self.champion
        spaces = like.observation_space, like.action_space
        return Policy(like.task, like.architecture, *spaces, self.genomes[elite], like.scaling)

    def table(self) -> Arrays:
        """Return a row for each elite, by column: its number, its score and its mean metrics, the measures first."""
        names = dict.fromkeys([*self.measure_names, *self.metrics])
        own = {"elite": np.arange(len(self)), "score": self.scores}
        return own | {METRIC * (name in own) + name: self.metrics[name] for name in names}

    def __repr__(self) -> str:
        return f"<Archive: {len(self):,} elites in {self.cells:,} cells, by {', '.join(self.measure_names)}>"


def is_map_file(path: Path) -> bool:
    try:
        return path.suffix.lower() == ".npz" and str(read_arrays(path).get("format")) == _FORMAT
    except InputError:
        return False
