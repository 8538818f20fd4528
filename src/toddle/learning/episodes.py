"""Playing a vector environment's episodes a step at a time, and taking them up again from a checkpoint."""

from abc import ABC, abstractmethod
from collections import deque
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import VectorEnv

from toddle.core.arrays import Arrays, Floats
from toddle.core.console import say
from toddle.core.randomness import derive
from toddle.policy.inputs_outputs import batch_flattener, decoder
from toddle.search.state import Stateful, fields, stored_field
from toddle.tasks.task import Task

type Mask = np.ndarray
"""A boolean for each environment."""


class Step(NamedTuple):
    """What a step gave in each environment. An episode that ended is in exactly one of the three masks."""

    rewards: Floats
    terminated: Mask
    truncated: Mask
    failed: Mask
    """Its observation or reward was not finite. The reward is then 0."""
    last_observations: Floats
    """The observations with which the truncated episodes ended, shape (truncated, numbers)."""


class Episodes(Stateful, ABC):
    """An episode in progress in each environment. The vector environment must leave resetting to its user."""

    checkpoint_fields = fields("observations", "returns", "last_returns", "counts")

    def __init__(self, task: Task, envs: VectorEnv, key: int) -> None:
        self._task, self._envs, self._keys = task, envs, derive(key, np.arange(envs.num_envs))
        self._decode = decoder(task.action_space)
        self.counts = np.zeros(envs.num_envs, np.int64)
        """How many episodes each environment has had before this one."""
        self.returns, self.last_returns = np.zeros(envs.num_envs), np.full(envs.num_envs, np.nan)
        """Each environment's rewards so far, and the return of its last whole episode or NaN."""
        self.observations: Floats = np.empty((0, 0), np.float32)
        """Flat and finite, shape (environments, numbers). With masks, each ends with the mask."""
        self._reset_by_seed(np.ones(envs.num_envs, bool))

    def step(self, outputs: Floats) -> Step:
        """Act on a network's raw outputs, and begin a new episode wherever one ends."""
        observations, rewards, terminated, truncated = self._play(self._decode(outputs))
        failed = ~np.isfinite(rewards)
        if not np.isfinite(observations).all():
            failed |= ~np.isfinite(observations).all(axis=1)
        rewards, ended = np.where(failed, 0.0, rewards), terminated | truncated | failed
        terminated, truncated = terminated & ~failed, truncated & ~(terminated | failed)
        step = Step(rewards, terminated, truncated, failed, observations[truncated])
        self.observations = observations
        self.returns += rewards
        if ended.any():
            np.copyto(self.last_returns, self.returns, where=ended & ~failed)
            self._begin(ended)
        return step

    def stagger(self, steps: int) -> None:
        """After so many steps in all, cut short the first episodes whose turn has come.

        Episodes that all last to the time limit would stay in step, and most updates would then see no beginning.
        """
        turns = np.arange(len(self.counts)) * (self._task.spec.max_steps or 0) // len(self.counts)
        if (due := (self.counts == 0) & (turns > 0) & (turns <= steps)).any():
            self._begin(due)

    def restore_state(self, arrays: Arrays, prefix: str = "") -> None:
        super().restore_state(arrays, prefix)
        expected, replayed = self.observations, self._replay(arrays, prefix)
        if replayed is None or not np.array_equal(_finite(replayed), expected):
            say(
                "The episodes in progress did not play again as they had. They begin afresh, so the result may differ "
                "from that of an unbroken run."
            )
            self._begin(np.ones(len(self.counts), bool), by_seed=True)

    def _play(self, actions: np.ndarray) -> tuple[Floats, Floats, Mask, Mask]:
        observations, rewards, terminated, truncated, _ = self._envs.step(actions)
        return self._flatten(observations), rewards, terminated, truncated

    def _begin(self, chosen: Mask, by_seed: bool = False) -> None:
        self.counts += chosen
        self.returns[chosen] = 0
        if by_seed:
            self._reset_by_seed(chosen)
        else:
            self._reset(chosen, None)

    def _reset_by_seed(self, chosen: Mask) -> None:
        self._reset(chosen, self._task.reset_seeds(derive(self._keys, self.counts)))

    def _reset(self, chosen: Mask, seeds: Any) -> None:
        self.observations = _finite(self._flatten(self._envs.reset(seed=seeds, options={"reset_mask": chosen})[0]))

    @abstractmethod
    def _flatten(self, observations: Any) -> Floats: ...

    @abstractmethod
    def _replay(self, arrays: Arrays, prefix: str) -> Floats | None:
        """Play the checkpoint's episodes again. Return their observations, or None if one ended too soon."""


def _finite(observations: Floats) -> Floats:
    """Return observations with 0 for what is not finite. An episode that begins so still needs its first action."""
    return observations if np.isfinite(observations).all() else np.where(np.isfinite(observations), observations, 0)


class CompiledEpisodes(Episodes):
    """Its environments give flat observations, derive each seed from the last, and keep what a checkpoint needs."""

    _envs: Any

    def state_arrays(self, prefix: str = "") -> Arrays:
        snapshot = {f"{prefix}snapshot.{name}": array for name, array in self._envs.snapshot().items()}
        return super().state_arrays(prefix) | snapshot

    def _flatten(self, observations: Any) -> Floats:
        return observations

    def _replay(self, arrays: Arrays, prefix: str) -> Floats:
        return self._envs.restore(
            {name: stored_field(arrays, f"{prefix}snapshot.{name}") for name in self._envs.snapshot()}
        )


class RealEpisodes(Episodes):
    """A real environment's state cannot be stored. So each episode has a seed, and its actions are played again."""

    checkpoint_fields = Episodes.checkpoint_fields | fields("lengths")

    def __init__(self, task: Task, envs: VectorEnv, key: int) -> None:
        self._flattener = batch_flattener(task.observation_space)
        super().__init__(task, envs, key)
        self.lengths = np.zeros(envs.num_envs, np.int64)
        self._actions: deque[np.ndarray] = deque()
        """The actions of all the environments, since the oldest episode in progress began."""

    def state_arrays(self, prefix: str = "") -> Arrays:
        return super().state_arrays(prefix) | {f"{prefix}actions": np.array(self._actions)}

    def _play(self, actions: np.ndarray) -> tuple[Floats, Floats, Mask, Mask]:
        self._actions.append(actions)
        self.lengths += 1
        return super()._play(actions)

    def _begin(self, chosen: Mask, by_seed: bool = True) -> None:
        self.lengths[chosen] = 0
        for _ in range(len(self._actions) - self.lengths.max()):
            self._actions.popleft()
        super()._begin(chosen, by_seed=True)

    def _flatten(self, observations: Any) -> Floats:
        return self._flattener(observations)

    def _replay(self, arrays: Arrays, prefix: str) -> Floats | None:
        """The episodes end their replay together. Until its own begins, an environment takes any allowed action."""
        self._actions = deque(stored_field(arrays, f"{prefix}actions"))
        starts = len(self._actions) - self.lengths
        idle = np.zeros((len(starts), self._task.action_space.size), np.float32)
        self._reset_by_seed(np.ones(len(starts), bool))
        for number, stored in enumerate(self._actions):
            begun, actions = starts <= number, self._decode(self._task.only_allowed(idle, self.observations))
            actions[begun] = stored[begun]
            self.observations, _, terminated, truncated = super()._play(actions)
            ended = terminated | truncated | ~np.isfinite(self.observations).all(axis=1)
            if (ended & begun).any():
                return None
            if (chosen := ended | (starts == number + 1)).any():
                self._reset_by_seed(chosen)
        return self.observations
