"""Reading a checkpoint of format version 1, which held every array or number attribute under its own name."""

from toddle.core.arrays import Arrays
from toddle.core.console import say
from toddle.experiments.evolve.state import SearchState
from toddle.search.base import Searcher
from toddle.search.methods import AskTellAdapter
from toddle.search.state import restore_attribute, stored_field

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
    """The checkpoint in version 2. The fields that it lacks are taken from `search`, which is new."""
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
    """Give the searcher its stored attributes. Gives the names of those that it has and the checkpoint lacks."""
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
