"""The compiled episodes that are under way, with the actions that would play them again."""

from collections import deque
from itertools import islice
from typing import NamedTuple

import numpy as np
from gymnasium import Space

from toddle.core.errors import RunError
from toddle.engines.compiled.stepper import IDLE, RESET, STEP, Stepper
from toddle.lanes.llvm.crew import Crew
from toddle.tasks.dynamics import Dynamics
from toddle.tasks.task import Task
from toddle.vector.base import Info
from toddle.vector.results import Results

_STEPS_BETWEEN_TRIMS, _LONGEST_LOG = 256, 100_000


class Episode(NamedTuple):
    seed: int
    actions: np.ndarray
    """It has a row for each step, of the action space's shape and type."""


class Episodes:
    """A seed and its actions decide an episode. So they serve the audit, pictures, checkpoints and new machine code."""

    def __init__(self, task: Task, count: int, crew: Crew, space: Space, first_info: Info | None) -> None:
        """`space` and `first_info` are as for `Results`."""
        self._task, self._terms, self._shown = task, (count, task.spec.max_steps, crew), (space, first_info)
        self._log = deque[np.ndarray](maxlen=min(task.spec.max_steps or _LONGEST_LOG, _LONGEST_LOG))
        self._until_trim = _STEPS_BETWEEN_TRIMS

    def open(self, dynamics: Dynamics) -> None:
        """Take up these dynamics, with no episode begun."""
        self.results = Results(dynamics, *self._shown)
        self.stepper = Stepper(dynamics, self.results.outputs, *self._terms)
        self.results.attach(self.stepper.outputs)

    def give(self, actions: np.ndarray) -> None:
        """Set the actions of the next step. The array has a flat row for each environment, and is kept."""
        self.stepper.actions[:] = actions
        self._until_trim -= 1
        if not self._until_trim:
            self._until_trim = _STEPS_BETWEEN_TRIMS
            for _ in range(len(self._log) - self.stepper.lengths.max()):
                self._log.popleft()
        self._log.append(actions)

    @property
    def are_whole(self) -> np.ndarray:
        """Whether each episode's actions are all still known."""
        return self.stepper.lengths <= len(self._log)

    def episode(self, number: int, since: int = 0) -> Episode:
        """Return an environment's episode so far, without its first `since` steps."""
        space, rows = self._task.action_space, self._last(int(self.stepper.lengths[number]) - since)
        actions = np.array([row[number] for row in rows]).astype(getattr(space, "dtype", np.int8))
        return Episode(int(self.stepper.seeds[number]), actions.reshape(-1, *space.shape))

    def snapshot(self) -> dict[str, np.ndarray]:
        """Return the seed and the length of each episode, and the actions of those that had begun, step by step."""
        stepper, rows = self.stepper, self._last(int(self.stepper.lengths.max()))
        actions = [row[stepper.lengths >= len(rows) - number] for number, row in enumerate(rows)]
        return {
            "seeds": stepper.seeds.copy(),
            "lengths": stepper.lengths.copy(),
            "actions": np.concatenate([stepper.actions[:0], *actions]),
        }

    def replay(self, snapshot: dict[str, np.ndarray]) -> bool:
        """Play the episodes of a snapshot, so that all reach their last step together. Return the alarm."""
        stepper, lengths, actions = self.stepper, snapshot["lengths"], snapshot["actions"]
        stepper.next_seeds[:], stepper.orders[:] = snapshot["seeds"], RESET
        is_raised = stepper.advance(RESET)
        self._log.clear()
        for left in range(lengths.max(), 0, -1):
            count = np.count_nonzero(have_begun := lengths >= left)
            stepper.actions[have_begun], actions = actions[:count], actions[count:]
            stepper.orders[:] = np.where(have_begun, STEP, IDLE)
            self._log.append(stepper.actions.copy())
            is_raised |= stepper.advance(STEP)
        stepper.orders[lengths == 0] = STEP
        return is_raised

    def _last(self, count: int) -> list[np.ndarray]:
        if count > len(self._log):
            raise RunError(
                f"An episode has to be played again, which toddle can do only for {len(self._log):,} steps. "
                'Give make_vec a max_steps, or engine="gym".'
            )
        return list(islice(reversed(self._log), count))[::-1]
