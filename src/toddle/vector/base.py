"""What every vector environment of toddle's shares: Gymnasium's interface, and the checks of what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import closing
from numbers import Integral
from typing import Any, Self

import numpy as np
from gymnasium import Space
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from toddle.core.errors import InputError, suggest
from toddle.tasks.global_random import globals_restored
from toddle.tasks.loading.maker import blaming, wrappers
from toddle.tasks.task import Task

type Info = dict[str, Any]
type Transition = tuple[Any, np.ndarray, np.ndarray, np.ndarray, Info]
"""Observations, rewards, terminations, truncations and info, each with a row for every environment."""


class MissingAttribute(InputError, AttributeError):
    """Other libraries look for an attribute by catching `AttributeError`."""


class TaskVectorEnv(VectorEnv, ABC):
    """`num_envs` copies of a task. A subclass plays them, and is given only arguments that have been checked."""

    engine: str
    """The name of the engine that plays, as in a summary."""
    engine_reason: str | None = None
    """Why `auto` took no faster engine."""
    workers = 1

    def __init__(
        self, task: Task, num_envs: int, autoreset_mode: AutoresetMode, render_mode: str | None = None
    ) -> None:
        self.task, self.num_envs = task, num_envs
        with blaming(InputError, "The task could not be made"), globals_restored(), closing(task.make_env()) as env:
            self.single_observation_space, self.single_action_space = env.observation_space, env.action_space
            self.metadata, self.spec, self.render_mode = dict(env.metadata), env.spec, render_mode or env.render_mode
            self.wrapper_classes = [type(wrapper) for wrapper in wrappers(env)]
        if render_mode and render_mode not in (modes := self.metadata.get("render_modes", ())):
            raise InputError(f'{task.spec.name} has no render mode "{render_mode}". {suggest(render_mode, modes)}')
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.autoreset_mode = autoreset_mode

    @property
    def autoreset_mode(self) -> AutoresetMode:
        """When an environment begins its next episode. After it is changed, all environments have to be reset."""
        return self.metadata["autoreset_mode"]

    @autoreset_mode.setter
    def autoreset_mode(self, mode: AutoresetMode | str) -> None:
        self.metadata["autoreset_mode"] = AutoresetMode(mode)
        self._running, self._ended = False, np.zeros(self.num_envs, bool)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        """Begin new episodes, in all environments or in those of `options["reset_mask"]`.

        A whole number `seed` gives environment `i` the seed `seed + i`. A list has a seed, or None, for each.
        """
        self._check_open()
        seeds, chosen = self._seeds(seed), np.ones(self.num_envs, bool)
        if options is not None and "reset_mask" in options:
            options = dict(options)
            chosen = self._reset_mask(options.pop("reset_mask"))
        if isinstance(seed, Integral):
            super().reset(seed=int(seed))
        result = self._reset(seeds, chosen, options)
        self._running = True
        self._ended &= ~chosen
        return result

    def step(self, actions: Any) -> Transition:
        """Give each environment its action. No later call changes the arrays that are returned."""
        self._check_running("step")
        by_hand = self.autoreset_mode is AutoresetMode.DISABLED
        if by_hand and self._ended.any():
            raise InputError(
                f"The episode of environment {self._ended.argmax()} has ended, and autoreset is disabled. "
                'Call reset(options={"reset_mask": terminated | truncated}) before the next step.'
            )
        result = self._step(_checked(self.action_space, actions))
        if by_hand:
            self._ended = result[2] | result[3]
        return result

    def render(self) -> tuple[Any, ...]:
        """Draw environment 0. Gymnasium's wrappers ask for a frame of each environment, so the others are blank."""
        self._check_running("render")
        if self.render_mode is None:
            raise InputError('To render, give make_vec a render mode, such as render_mode="rgb_array".')
        frame = self._render()
        return frame, *[_blank(frame)] * (self.num_envs - 1)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of each environment, or read an attribute."""
        return self.call_some(range(self.num_envs), name, *args, **kwargs)

    def call_some(self, indices: Sequence[int], name: str, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """As `call`, for only the environments with these numbers."""
        self._check_open()
        return self._call(indices, name, args, kwargs)

    def has_attr(self, name: str) -> bool:
        return self.call_some([0], "has_wrapper_attr", name)[0]

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute of each environment. A list or a tuple has a value for each, and anything else is shared."""
        self._check_open()
        values = list(values) if isinstance(values, list | tuple) else [values] * self.num_envs
        if len(values) != self.num_envs:
            raise InputError(f"There are {self.num_envs} environments, but {len(values)} values of {name}.")
        self._set_attr(name, values)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def _reset(self, seeds: list[int | None], chosen: np.ndarray, options: Info | None) -> tuple[Any, Info]:
        """Reset the `chosen` environments. Return the observations of all, and the info of those."""

    @abstractmethod
    def _step(self, actions: np.ndarray) -> Transition:
        """Step in the present `autoreset_mode`. The actions have the right shape, and the user's own dtype."""

    @abstractmethod
    def _render(self) -> Any:
        """Return what environment 0 renders."""

    @abstractmethod
    def _call(self, indices: Sequence[int], name: str, args: tuple[Any, ...], kwargs: Info) -> tuple[Any, ...]: ...

    @abstractmethod
    def _set_attr(self, name: str, values: list[Any]) -> None: ...

    def _check_open(self) -> None:
        if self.closed:
            raise InputError("These environments have been closed.")

    def _check_running(self, what: str) -> None:
        self._check_open()
        if not self._running:
            raise InputError(f"Reset all the environments before you {what} them.")

    def _seeds(self, seed: Any) -> list[int | None]:
        if seed is None:
            return [None] * self.num_envs
        seeds = [int(seed) + index for index in range(self.num_envs)] if isinstance(seed, Integral) else seed
        listed = isinstance(seeds, list | tuple | range) or np.ndim(seeds) == 1
        if not listed or not all(one is None or (isinstance(one, Integral) and int(one) >= 0) for one in seeds):
            raise InputError(f"The seed should be a whole number from 0 up, a list of such, or None, not {seed!r:.60}.")
        if len(seeds) != self.num_envs:
            raise InputError(f"There are {self.num_envs} environments, but {len(seeds)} seeds.")
        return [None if one is None else int(one) for one in seeds]

    def _reset_mask(self, mask: Any) -> np.ndarray:
        if not isinstance(mask, np.ndarray) or mask.dtype != bool or mask.shape != (self.num_envs,):
            raise InputError(f"reset_mask should be a NumPy array of {self.num_envs} booleans, not {mask!r:.60}.")
        if not mask.any():
            raise InputError("reset_mask should be true for at least one environment.")
        if not mask.all():
            self._check_running("use reset_mask on some of")
        return mask


def _checked(space: Space, actions: Any) -> np.ndarray:
    try:
        array = np.asarray(actions)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"The actions should be an array of shape {space.shape}: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"The actions should be numbers, not {actions!r:.60}.")
    if array.shape != space.shape:
        raise InputError(f"The actions should have shape {space.shape}, a row for each environment, not {array.shape}.")
    return array


def _blank(frame: Any) -> Any:
    """Return a black frame that takes no memory, or None for a mode that has no pictures."""
    if isinstance(frame, list):
        return list(map(_blank, frame))
    return np.broadcast_to(np.zeros((), frame.dtype), frame.shape) if isinstance(frame, np.ndarray) else None
