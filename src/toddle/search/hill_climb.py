"""Hill climbing: the (1 + λ) evolution strategy with a fixed step (Rechenberg 1973)."""

import numpy as np

from toddle.core.arrays import Floats
from toddle.core.validation import Model
from toddle.search.base import Scale, Searcher, Size, Start
from toddle.search.state import fields


class HillClimbSettings(Model):
    children: Size = 1
    sigma: Scale = 0.2


class HillClimb(Searcher):
    Settings = HillClimbSettings
    step_settings = ("sigma",)
    checkpoint_fields = Searcher.checkpoint_fields | fields("parent", "tried")

    def __init__(self, start: Start, settings: HillClimbSettings | None = None) -> None:
        super().__init__(start, settings)
        self.parent = np.array(self.guess(1)[0] if start.origin is None else start.origin, float)
        self.tried = self.parent[None]

    def ask(self) -> Floats:
        """The parent plays again beside its children, or one score that noise raised would stop the climb for good."""
        children = self.parent + self.settings.sigma * self.noise(self.settings.children)
        self.tried = np.vstack([children, self.parent])
        return self.tried

    def tell(self, scores: Floats) -> None:
        """A tie goes to a child, so that the search drifts across plateaus."""
        self.parent = self.tried[np.argmax(scores)]
