"""Making the state of an evolve run, new or from a checkpoint of any version."""

from toddle.core.arrays import Arrays
from toddle.core.console import say
from toddle.core.errors import InputError
from toddle.experiments.evolve.options import EvolveOptions
from toddle.experiments.evolve.state import Evolution
from toddle.experiments.generations.checkpoint import CHECKPOINT
from toddle.experiments.generations.state import Origin
from toddle.experiments.setup import Setup
from toddle.runs.store import Store
from toddle.search.base import Searcher
from toddle.search.methods import AskTellAdapter
from toddle.search.state import restore_attribute, stored_field, unstorable_message


def open_search(setup: Setup[EvolveOptions], store: Store | None = None, *, lean: bool = False) -> Evolution:
    """Return the search at the checkpoint in `store`, if there is one, or else at its beginning.

    A `lean` search keeps no snapshots or diversity of its population and, in memory, no checkpoint.
    """
    checkpoint = store.get(CHECKPOINT) if store else None
    search = Evolution(setup, Origin.of(setup.options, checkpoint), lean)
    if checkpoint:
        _restore_checkpoint(search, checkpoint)
    elif setup.options.out:
        for attribute, kind in search.searcher.unstorable_attributes().items():
            raise InputError(f"This run could not be resumed. {unstorable_message(attribute, kind)}")
    return search


def _restore_checkpoint(search: Evolution, checkpoint: Arrays) -> None:
    """Bring a new search to where the checkpoint was made."""
    if "version" not in checkpoint:
        checkpoint = from_version_1(checkpoint, search)
    elif checkpoint["version"] == 2:
        checkpoint = checkpoint | {"partial.observed": search.partial.observed}
    search.restore_state(checkpoint)


_RENAMED = {
    "mean": "scaling_mean",
    "gain": "scaling_gain",
    "keeper.returns": "partial.returns",
    "keeper.steps": "partial.steps",
    "target.episodes": "tally.screening_episodes",
    "target.rest_until": "target.wait_until",
    "target.tries": "target.batches",
}


def from_version_1(old: Arrays, search: Evolution) -> Arrays:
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
