"""The former names, until their last callers have moved."""

from typing import Any

from toddle.experiments.evolve.loop import Callback as Callback
from toddle.experiments.evolve.opening import open_search
from toddle.experiments.evolve.state import SearchState


class Search(SearchState):
    def __init__(self, setup: Any, lean: bool = False) -> None:
        vars(self).update(vars(open_search(setup, lean=lean)))

    def restore(self, checkpoint: Any) -> None:
        store: Any = {"checkpoint": checkpoint}
        vars(self).update(vars(open_search(self.setup, store)))
