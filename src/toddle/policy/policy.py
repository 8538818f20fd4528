"""A policy that acts, and `policy.json`, which holds all of it."""

import json
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from toddle.core.arrays import Floats
from toddle.core.errors import InputError
from toddle.core.files import plain
from toddle.core.migrations import migrated
from toddle.core.outputs import check_replaceable, renew_output, write_output
from toddle.core.spaces import ActionSpace, Space
from toddle.core.task_spec import TaskSpec
from toddle.core.validation import Model, parse, read_stored
from toddle.policy.architecture import Architecture
from toddle.policy.inputs_outputs import decoder, flattener, one_by_one, perturb
from toddle.policy.masks import flat_mask, maskable, only_allowed
from toddle.policy.network import Networks
from toddle.policy.scaling import Scaling

POLICY_FILE = "policy.json"

Float32 = Annotated[float, Field(strict=True, ge=-3.4028235e38, le=3.4028235e38)]


class StoredScaling(Model):
    mean: list[Float32]
    gain: list[Float32]


class StoredPolicy(Model):
    format: Literal["toddle-policy"] = "toddle-policy"
    version: Literal[4] = 4
    task: TaskSpec
    architecture: Architecture
    observation_space: Space
    action_space: ActionSpace
    scaling: StoredScaling | None
    genome: list[Float32]

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        network = self.architecture
        if self.task.mask and self.action_space.kind != "choices":
            raise ValueError("task.mask needs an action_space of choices")
        sizes = {
            "genome": (len(self.genome), network.size),
            "observation_space": (self.observation_space.size, network.inputs),
            "action_space": (self.action_space.size, network.outputs),
        }
        if self.scaling:
            sizes |= {f"scaling.{name}": (len(values), network.inputs) for name, values in self.scaling}
        for name, (found, needed) in sizes.items():
            if found != needed:
                raise ValueError(f"{name} has {found} numbers, but the architecture needs {needed}")
        return self


class Policy:
    """Raw observation in, valid action out. Call `reset` before each episode."""

    def __init__(
        self,
        task: TaskSpec,
        architecture: Architecture,
        observation_space: Space,
        action_space: ActionSpace,
        genome: Floats,
        scaling: Scaling | None = None,
    ) -> None:
        self.task, self.architecture = task, architecture
        self.observation_space, self.action_space = observation_space, action_space
        self.genome, self.scaling = np.array(genome, np.float32), scaling
        if self.genome.shape != (architecture.size,):
            raise InputError(
                f"The genome has shape {self.genome.shape}, but this network needs ({architecture.size},)."
            )
        self._flatten = flattener(observation_space)
        self._decode = decoder(action_space)
        self._network = Networks(architecture, rows=1)
        self._random = np.random.default_rng()
        self.reset()

    def reset(self, seed: int | None = None) -> None:
        """Clear the memory. A `seed` makes a stochastic policy's draws repeatable."""
        self._network.load(0, self.genome, self.scaling)
        if seed is not None:
            self._random = np.random.default_rng(seed)

    def act(self, observation: Any, mask: Any = None) -> Any:
        """Return an action. With a `mask` it is an allowed one, and a policy that was made with masks needs one."""
        if mask is None and self.task.mask:
            raise InputError(
                "This policy was made with --mask, so each action needs the task's mask: "
                'act(observation, info["action_mask"]), or act(observation, env.action_masks()).'
            )
        allowed = None if mask is None else flat_mask(mask, maskable(self.action_space).counts)
        try:
            flat = np.asarray(self._flatten(observation), np.float32).reshape(1, self.architecture.inputs)
        except (ValueError, TypeError, LookupError, AssertionError) as error:
            raise InputError(f"{observation!r:.80} is not an observation of {self.task.name}: {error}") from error
        raw = self._network.forward(flat)
        if not np.isfinite(raw).all():
            raise InputError(f"The policy has no action for {observation!r:.80}: its outputs are not finite.")
        if self.architecture.stochastic:
            raw = perturb(self.action_space, raw, self._random.uniform(2.0**-53, 1, raw.shape))
        if allowed is not None:
            raw = only_allowed(raw, allowed)
        return one_by_one(self.action_space, self._decode(raw))[0]

    def check_masked(self, masked: bool) -> None:
        """Refuse to play without masks, if the policy was made with them."""
        if self.task.mask and not masked:
            raise InputError("The policy was made with --mask, and cannot be played without masks. Give --mask.")

    def __reduce__(self) -> tuple[Any, ...]:
        # For worker processes and `copy`. The copy starts a new episode.
        spaces = self.observation_space, self.action_space
        return Policy, (self.task, self.architecture, *spaces, self.genome, self.scaling)

    def __repr__(self) -> str:
        return f"<Policy: a {self.architecture.label} network for {self.task.name}, {self.genome.size} parameters>"

    def stored(self) -> StoredPolicy:
        return StoredPolicy(
            task=self.task,
            architecture=self.architecture,
            observation_space=self.observation_space,
            action_space=self.action_space,
            scaling=StoredScaling(**plain(self.scaling._asdict())) if self.scaling else None,
            genome=self.genome.tolist(),
        )

    def save(self, path: str | PathLike[str], force: bool = False) -> None:
        """Write a `policy.json`. An edited file, or one that toddle did not write, is replaced only with `force`."""
        check_replaceable(Path(path), force)
        write_output(Path(path), self._as_json(), "policy")

    def save_in_run(self, path: Path) -> None:
        """Write one of a run's own policy files. An edited one is moved aside."""
        renew_output(path, self._as_json(), "policy")

    def _as_json(self) -> bytes:
        return json.dumps(plain(self.stored().model_dump()), indent=1).encode() + b"\n"

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Policy:
        """Read a `policy.json`, or the one in a run folder. No code is run."""
        return cls.from_stored(read_stored(Path(path, POLICY_FILE) if Path(path).is_dir() else path, StoredPolicy))

    @classmethod
    def from_json(cls, text: bytes, where: str = "") -> Policy:
        """Read a policy of any version that another of toddle's files holds. `where` opens an error's message."""
        return cls.from_stored(parse(StoredPolicy, migrated(json.loads(text)), where))

    @classmethod
    def from_stored(cls, file: StoredPolicy) -> Policy:
        scaling = Scaling(*(np.array(values, np.float32) for _, values in file.scaling)) if file.scaling else None
        return cls(
            file.task, file.architecture, file.observation_space, file.action_space, np.array(file.genome), scaling
        )
