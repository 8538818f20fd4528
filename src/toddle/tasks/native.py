"""Dynamics written once, for the SIMD engine, for CUDA and as a Gymnasium environment."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from toddle.lanes.numbers import Number, NumberGenerator

State = Any
"""A tuple, named tuple or list of numbers, always of one length."""


class NativeTask(ABC):
    """Subclass this, with pure methods that use arithmetic and `toddle.lanes`, and never branch on the state.

    The methods run on plain numbers in `make_env`, and on lane values in the compiled engines.
    Arguments of the constructor are the task's `env_args`.
    """

    observation_space: gymnasium.spaces.Box
    action_space: gymnasium.Space
    max_steps: int | None = None
    threshold: float | None = None
    """The mean return that solves the task."""
    float_type: type[np.floating[Any]] = np.float32
    """What the compiled engines compute in. `np.float64` takes about twice as long."""
    fast_math: bool = False
    """Allows the shortcuts of `lanes.graph.fast_math`."""

    @abstractmethod
    def reset(self, random: Any) -> State:
        """Return the first state. `random` has NumPy's `random`, `uniform` and `normal`.

        A parameter that varies by episode is drawn here and carried in the state.
        """

    @abstractmethod
    def step(self, state: State, action: Any, random: Any) -> tuple[State, Any, Any]:
        """Return the next state, the reward, and whether the episode has ended.

        A `Discrete` action is one number; any other is a flat sequence of numbers.
        """

    def observe(self, state: State) -> Sequence[Any]:
        """Return the flat observation."""
        return state

    def metrics(self, state: State) -> Mapping[str, Any]:
        """Return numbers worth reporting about a state. They are the environment's `info`."""
        return {}

    def make_env(self, render_mode: str | None = None) -> gymnasium.Env:
        """Make the task a Gymnasium environment with its step limit. It renders if the task has a `render(state)`."""
        env = NativeEnv(self, render_mode)
        return gymnasium.wrappers.TimeLimit(env, self.max_steps) if self.max_steps else env


def same_kind(state: State, numbers: Sequence[Any], unnamed: type[tuple[Any, ...]] = tuple) -> State:
    """Return `numbers` with the field names of `state`, if it has any."""
    return state._make(numbers) if hasattr(state, "_make") else unnamed(numbers)


class NativeEnv(gymnasium.Env):
    """A native task on float64 numbers, without a step limit."""

    def __init__(self, task: NativeTask, render_mode: str | None = None) -> None:
        self.task, self.render_mode = task, render_mode
        self.observation_space, self.action_space = task.observation_space, task.action_space
        self.metadata = {"render_modes": ["rgb_array"] if hasattr(task, "render") else [], "render_fps": 30}
        self.toddle_details = getattr(task, "toddle_details", {})

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._first = self.task.reset(NumberGenerator(self.np_random))
        return self._enter(self._first)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        numbers = tuple(map(Number, np.ravel(action)))
        action = numbers if self.action_space.shape else numbers[0]
        state, reward, ended = self.task.step(self.state, action, NumberGenerator(self.np_random))
        observation, info = self._enter(state)
        return observation, float(reward), bool(ended), False, info

    def render(self) -> Any:
        draw = getattr(self.task, "render", None)
        return draw(self.state) if draw and self.render_mode else None

    def _enter(self, state: State) -> tuple[Any, dict[str, Any]]:
        self.state = same_kind(self._first, list(map(Number, np.array(state, np.float64))))
        space = self.task.observation_space
        observation = np.array(self.task.observe(self.state), space.dtype).reshape(space.shape)
        return observation, {name: float(value) for name, value in self.task.metrics(self.state).items()}
