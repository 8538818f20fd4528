"""What a run's episodes cost, counted in arithmetic operations. Budgets and amounts of selection follow from it."""

import math
from dataclasses import dataclass

MINUTE_OF_OPERATIONS = 1e12
"""About what a compiled engine does in a minute on a few cores."""
_CHEAP_EPISODE = 1e6
"""A hundred thousand episodes of so many operations take a few seconds."""
_REAL_STEP = 1e5
"""A compiled engine does about so many operations in the time of one step of a real environment."""
USUAL_STEP_LIMIT = 1000


@dataclass(frozen=True)
class Costs:
    step_operations: float
    """The operations in a step of the search, task and network together. They are infinite in a real environment."""
    max_steps: int | None
    audited: bool
    """Whether the search plays a compiled copy of the environment, while scores come from the real one."""

    @property
    def search_is_compiled(self) -> bool:
        return math.isfinite(self.step_operations)

    @property
    def scores_are_compiled(self) -> bool:
        return self.search_is_compiled and not self.audited

    @property
    def scoring_ratio(self) -> float:
        """How many of the search's episodes take as long as one episode that gives a score."""
        return max(1.0, _REAL_STEP / self.step_operations) if self.audited else 1.0

    def steps_within(self, operations: float) -> int:
        """Return the steps of search that so many operations pay for. None are cheap enough in a real environment."""
        return int(operations / self.step_operations)

    def episodes_within(self, operations: float) -> int:
        """Return the episodes of search that so many operations pay for, were each to reach the step limit."""
        return self.full_episodes(self.steps_within(operations))

    def full_episodes(self, steps: int) -> int:
        """Return the episodes that so many steps make, were each to reach the step limit."""
        return steps // (self.max_steps or USUAL_STEP_LIMIT)

    def affordable(self, fewest: int, most: int) -> int:
        """Return an amount of work on the search's episodes: `most` if they are cheap, and less as they cost more.

        A real environment gets `fewest`.
        """
        return max(fewest, min(most, self.episodes_within(most * _CHEAP_EPISODE)))
