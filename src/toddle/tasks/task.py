"""A task, found and ready to play."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import TYPE_CHECKING

import gymnasium

from toddle.core.arrays import Floats
from toddle.core.errors import InputError
from toddle.core.spaces import ActionSpace, Space
from toddle.core.task_spec import TaskSpec
from toddle.policy.architecture import Architecture
from toddle.policy.policy import Policy
from toddle.policy.scaling import Scaling

if TYPE_CHECKING:
    from toddle.tasks.native import NativeTask


class Independence(StrEnum):
    """How far an environment's episodes are independent of one another, which decides how they may be played."""

    FULL = "full"
    """The seed and the actions decide an episode. Many environments may share a process."""
    ONE_PER_PROCESS = "one per process"
    """They decide it too, if the environment is alone in its process and the global generators are seeded with it."""
    NONE = "none"
    """The seed does not decide an episode. One lasting environment plays them all in order, as a plain loop does."""


@dataclass(frozen=True)
class Task:
    """Survives cloudpickle, so that workers can make their own environments."""

    spec: TaskSpec
    observation_space: Space
    action_space: ActionSpace
    make_env: Callable[..., gymnasium.Env]
    """Makes the real environment, with its arguments and step limit. Takes an optional `render_mode`."""
    native: "NativeTask | None" = None
    """The same dynamics for the compiled engines, if they exist."""
    reproducible: bool = True
    """False when the environment was seen to ignore `reset(seed=...)`."""
    independence: Independence = Independence.FULL
    independence_note: str | None = None
    """A sentence for the user that says why independence is not full, and what follows."""
    seed_bits: int = 31
    """The size of the seeds that `reset` is given. Many simulators take no more than a signed 32-bit integer."""
    single_use: bool = False
    """True when one episode leaves traces in the next, so that each needs a new environment."""

    def with_spec(self, **changes: object) -> "Task":
        """The same task under other stored terms, such as its name or threshold."""
        return replace(self, spec=self.spec.model_copy(update=changes))

    def policy(self, architecture: Architecture, genome: Floats, scaling: Scaling | None = None) -> Policy:
        return Policy(self.spec, architecture, self.observation_space, self.action_space, genome, scaling)

    def check_fits(self, policy: Policy) -> None:
        """Refuse a policy whose inputs or actions are not this task's."""
        if policy.observation_space.build() != self.observation_space.build():
            raise InputError(
                f"The policy reads {policy.architecture.inputs} inputs from {policy.task.name}, but {self.spec.name} "
                f"has other observations ({self.observation_space.size} inputs)."
            )
        if policy.action_space != self.action_space:
            raise InputError(
                f"The policy's actions, made for {policy.task.name}, are ({policy.action_space}), "
                f"but {self.spec.name} takes ({self.action_space})."
            )
