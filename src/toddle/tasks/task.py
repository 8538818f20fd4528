"""A task, found and ready to play."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium
import numpy as np

from toddle.core.arrays import Floats, Keys
from toddle.core.errors import InputError
from toddle.core.spaces import ActionSpace, Group, Space, same_actions
from toddle.core.task_spec import TaskSpec
from toddle.core.validation import parse
from toddle.policy.architecture import Architecture
from toddle.policy.masks import only_allowed
from toddle.policy.policy import Policy
from toddle.policy.scaling import Scaling

if TYPE_CHECKING:
    from toddle.tasks.dynamics import Dynamics
    from toddle.tasks.native import NativeTask


class Independence(StrEnum):
    """How far an environment's episodes are independent of one another, which decides how they may be played."""

    FULL = "full"
    """The seed and the actions decide an episode. Many environments may share a process."""
    ONE_PER_PROCESS = "one per process"
    """They decide it too, if the environment is alone in its process and the global generators are seeded with it."""
    NONE = "none"
    """The seed does not decide an episode. One lasting environment plays them all in order, as a plain loop does."""


class Pace(NamedTuple):
    """How fast the real environment was in its trial, under random actions."""

    reset_seconds: float
    step_seconds: float
    steps: int
    """The number of steps that were timed."""
    episode_steps: float | None
    """The steps for each episode that ended. None if none did."""


class _RenewedOnReset(gymnasium.Wrapper):
    def __init__(self, make_env: Callable[[], gymnasium.Env]) -> None:
        super().__init__(make_env())
        self._make_env = make_env

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        self.env.close()
        self.env = self._make_env()
        return self.env.reset(**arguments)


@dataclass(frozen=True)
class Task:
    """A task that is ready to play. It survives cloudpickle, so that workers can make their own environments."""

    spec: TaskSpec
    observation_space: Space
    """What `make_env`'s environment observes. With `spec.mask` that is a pair, whose second part is the mask."""
    action_space: ActionSpace
    make_env: Callable[..., gymnasium.Env]
    """Makes the real environment, with its arguments and step limit. Takes an optional `render_mode`."""
    native: NativeTask | None = None
    """The same dynamics for the compiled engines, if they exist."""
    traced: Dynamics | None = None
    """The compiled dynamics of an ordinary environment.

    Only the task that an audited engine gives to a compiled one has them.
    """
    make_simpler: Callable[..., gymnasium.Env] | None = None
    """Makes the simpler environment that is compiled in its place, if toddle made the task and chose one."""
    independence: Independence = Independence.FULL
    independence_note: str | None = None
    """A sentence for the user that says why independence is not full, and what follows."""
    notes: tuple[str, ...] = ()
    """Sentences for the user that say where toddle plays the task otherwise than a plain loop would."""
    seed_bits: int = 31
    """The size of the seeds that `reset` is given. Many simulators take no more than a signed 32-bit integer."""
    single_use: bool = False
    """True when a physics engine's cache outlives `reset`, so that each episode needs a new environment."""
    flags: frozenset[str] = frozenset()
    """The true-or-false entries that the trial saw in an episode's last `info`."""
    pace: Pace | None = field(default=None, compare=False)
    """The real environment's speed, or None for toddle's own tasks, which need no trial."""

    @property
    def reproducible(self) -> bool:
        """Whether a run's seed decides its results."""
        return self.independence is not Independence.NONE

    @property
    def searched(self) -> Task:
        """The task that is compiled and audited. Scores come from this one all the same."""
        return replace(self, make_env=self.make_simpler, make_simpler=None) if self.make_simpler else self

    @property
    def input_space(self) -> Space:
        """The observations that a network reads, which lack the mask."""
        space = self.observation_space
        return space.parts[0] if self.spec.mask and isinstance(space, Group) else space

    def architecture(self, **shape: Any) -> Architecture:
        """Return a network with this task's inputs and outputs. By default it is linear."""
        return parse(Architecture, {"inputs": self.input_space.size, "outputs": self.action_space.size, **shape})

    def only_allowed(self, raw: Floats, observations: Floats) -> Floats:
        """Return raw outputs that respect the masks with which flat observations end, if the task has masks."""
        return only_allowed(raw, observations[..., -raw.shape[-1] :]) if self.spec.mask else raw

    def reset_seeds(self, episode_seeds: Keys) -> list[int]:
        """Return what `env.reset(seed=...)` is given for episodes with these 64-bit seeds."""
        return (episode_seeds >> np.uint64(64 - self.seed_bits)).tolist()

    def make_lasting_env(self) -> gymnasium.Env:
        """Return an environment for many episodes."""
        return _RenewedOnReset(self.make_env) if self.single_use else self.make_env()

    def with_spec(self, **changes: object) -> Task:
        """Return the same task under other stored terms, such as its name or threshold."""
        return replace(self, spec=self.spec.changed(**changes))

    def policy(self, architecture: Architecture, genome: Floats, scaling: Scaling | None = None) -> Policy:
        return Policy(self.spec, architecture, self.input_space, self.action_space, genome, scaling)

    def check_fits(self, policy: Policy) -> None:
        """Refuse a policy whose inputs or actions are not this task's."""
        policy.check_masked(self.spec.mask)
        if policy.observation_space.build() != self.input_space.build():
            raise InputError(
                f"The policy reads {policy.architecture.inputs} inputs from {policy.task.name}, but {self.spec.name} "
                f"has other observations ({self.input_space.size} inputs)."
            )
        if not same_actions(policy.action_space, self.action_space):
            raise InputError(
                f"The policy's actions, made for {policy.task.name}, are ({policy.action_space}), "
                f"but {self.spec.name} takes ({self.action_space})."
            )
