"""Saving a search, and taking it up again. docs/formats.md lists a checkpoint's fields."""

import time

import numpy as np

from toddle.core.arrays import Arrays
from toddle.core.console import say
from toddle.experiments.evolve.history import History
from toddle.experiments.evolve.state import SearchState
from toddle.runs.store import Store
from toddle.search.base import Searcher
from toddle.search.methods import AskTellAdapter
from toddle.search.state import restore_attribute, stored_field

CHECKPOINT = "checkpoint"
_VERSION = 3


def restore_checkpoint(search: SearchState, checkpoint: Arrays) -> None:
    """Bring a new search to where the checkpoint was made."""
    if "version" not in checkpoint:
        checkpoint = from_version_1(checkpoint, search)
    elif checkpoint["version"] == 2:
        checkpoint = checkpoint | {"partial.observed": search.partial.observed}
    search.restore_state(checkpoint)


class Checkpointer:
    """Saves a search with its history, as often as the engine asks."""

    def __init__(self, search: SearchState, store: Store, history: History) -> None:
        self.search, self.store, self.history = search, store, history
        self._next_save = -np.inf

    def save_if_due(self) -> None:
        if self.store.folder and time.perf_counter() >= self._next_save:
            self.save()

    def save(self) -> None:
        search, store, tally, began = self.search, self.store, self.search.tally, time.perf_counter()
        if store.folder and (tally.generations or len(search.origin)) and "champion" not in store.record.arrays:
            # An unfinished run then has a policy to try.
            store.policy = search.policy(search.best) if tally.generations else search.origin_policy()
        self.history.flush()
        store.put(CHECKPOINT, version=_VERSION, **search.state_arrays())
        progress = {"generations": tally.generations, "episodes": tally.episodes, "steps": tally.steps}
        store.commit(finished=False, progress=progress | {"seconds": tally.seconds})
        ended, wait = time.perf_counter(), search.setup.engine.checkpoint_seconds
        # A huge network, or a slow disk, should not spend more than a fifth of the time on saving.
        self._next_save = ended + (wait and max(wait, 4 * (ended - began)))


_RENAMED = {
    "mean": "scaling_mean",
    "gain": "scaling_gain",
    "keeper.returns": "partial.returns",
    "keeper.steps": "partial.steps",
    "target.episodes": "tally.screening_episodes",
    "target.rest_until": "target.wait_until",
    "target.tries": "target.batches",
}


def from_version_1(old: Arrays, search: SearchState) -> Arrays:
    """Return the checkpoint in version 2. The fields that it lacks are taken from `search`, which is new."""
    if not isinstance(search.searcher, AskTellAdapter) and (lost := _adopt(search.searcher, old, "searcher.")):
        say(
            f"The release that began this run did not store the searcher's {', '.join(lost)}. What it did not store "
            "begins afresh, so the result may differ from that of an unbroken run."
        )
    renamed = {_RENAMED.get(name, name): value for name, value in old.items() if not name.startswith("searcher.")}
    new = search.state_arrays() | renamed
    if stored_field(old, "target.confirmed") >= search.target.value:
        say("The release that began this run confirmed targets that luck had reached, so this one is tested again.")
        new["target.stage"] = stored_field(old, "target.stage") + 1
    return new


def _adopt(searcher: Searcher, old: Arrays, prefix: str) -> list[str]:
    """Give the searcher its stored attributes. Return the names of those that it has and the checkpoint lacks."""
    stored = {name.removeprefix(prefix).partition(".")[0] for name in old if name.startswith(prefix)}
    lost = [name for name in searcher.undeclared_state() if name not in stored]
    for name in sorted(stored - set(searcher.not_stored)):
        attribute = searcher.checkpoint_fields.get(name, name)
        if prefix + name in old:
            restore_attribute(searcher, attribute, old[prefix + name])
        elif isinstance(part := getattr(searcher, attribute), Searcher):
            lost += _adopt(part, old, f"{prefix}{name}.")
        else:
            part.restore_state(old, f"{prefix}{name}.")
    return lost
