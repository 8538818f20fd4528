"""Trial episodes before a run, with the run's own kinds of seed and action. They check Gymnasium's interface."""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain, islice, zip_longest
from numbers import Real
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from toddle.core.arrays import Floats
from toddle.core.errors import InputError
from toddle.core.randomness import derive
from toddle.core.spaces import Box
from toddle.policy.inputs_outputs import decoder, flattener, one_by_one
from toddle.policy.masks import only_allowed
from toddle.tasks.global_random import globals_state, seed_globals, with_private_globals
from toddle.tasks.loading.maker import unknown_arguments
from toddle.tasks.task import Pace, Task

LONGEST_UNLIMITED_EPISODE = 100_000
_PATIENCE_SECONDS = 2.0
_ACTIONS_AT_ONCE = 50
_FEWEST_EPISODES, _MOST_EPISODES = 4, 32
_FEWEST_STEPS, _MOST_STEPS = 50, 2000
_EPISODE_SECONDS, _ALL_SECONDS = 0.02, 0.08
"""Past the fewest steps and episodes, recording stops after this long. Each episode is then replayed three times."""
_SLOW_STEPS, _SLOW_EPISODE_SECONDS = 8, 1.0
"""Where steps are slow, so few of them are enough once they have taken this long."""


class Step(NamedTuple):
    """What a reset or a step gave."""

    observation: Floats
    reward: float

    @property
    def digest(self) -> tuple[int, str]:
        """A small value that is equal for equal steps, even if they hold NaN."""
        return hash(self.observation.tobytes()), self.reward.hex()


def endless(name: str) -> InputError:
    return InputError(
        f"{name} has no step limit, and an episode ran {LONGEST_UNLIMITED_EPISODE:,} steps without ending. "
        "Give one with --max-steps."
    )


def flags_in(info: Any) -> set[str]:
    """Return the names in an `info` whose values are true or false."""
    return {str(name) for name, value in info.items() if isinstance(value, bool | np.bool_)}


def numbers_in(info: Mapping[Any, Any]) -> dict[str, Any]:
    """Return the numbers in an `info`. True and false stay bools, so that a flag can be told from a measurement."""
    return {
        str(name): bool(value) if isinstance(value, bool | np.bool_) else float(value)
        for name, value in info.items()
        if isinstance(value, Real | np.bool_)
    }


class Trial:
    """Numbered episodes. The number decides the seed and the actions, whatever but a mask the environment shows."""

    def __init__(self, task: Task) -> None:
        self.task, self._decode, self._flatten = task, decoder(task.action_space), flattener(task.observation_space)
        self.used_globals = False
        """Whether an episode in `alone` drew from a global generator, or seeded one."""
        self.flags: set[str] = set()
        """The flags that any episode's last `info` held."""
        self.info: Mapping[Any, Any] = {}
        """The `info` of the latest step."""
        self._reset_seconds: list[float] = []
        self._step_seconds, self._steps, self._ends = 0.0, 0, 0

    @property
    def pace(self) -> Pace:
        """The pace of the episodes so far. A first reset often loads data, so the quickest one counts."""
        episode_steps = self._steps / self._ends if self._ends else None
        return Pace(min(self._reset_seconds), max(1e-7, self._step_seconds / self._steps), self._steps, episode_steps)

    def seed(self, number: int) -> int:
        return self.task.reset_seeds(derive(0, number))[0]

    def steps(self, env: gymnasium.Env, seed: int | None, actions_number: int) -> Iterator[Step]:
        """Play one episode, and yield its reset and then each step."""
        began, start = time.perf_counter(), env.reset(seed=seed)
        self._reset_seconds.append(time.perf_counter() - began)
        if not isinstance(start, tuple | list) or len(start) != 2:
            raise _old_interface("The environment's reset does not return two values")
        yield Step(self._flat(observation := start[0]), 0.0)
        for choose in self.actions(actions_number):
            action, began = choose(observation), time.perf_counter()
            step: Any = env.step(action)
            self._step_seconds += time.perf_counter() - began
            self._steps += 1
            if not isinstance(step, tuple | list) or len(step) != 5:
                raise _old_interface("The environment's step does not return five values")
            observation, reward, terminated, truncated, info = step
            if type(reward) is not float and (reward is None or np.size(reward) != 1):
                raise InputError(f"The environment's reward should be one number, not {reward!r:.60}.")
            self.info = info if isinstance(info, dict) else {}
            yield Step(self._flat(observation), np.asarray(reward, float).item())
            if terminated or truncated:
                self._ends += 1
                self.flags |= flags_in(self.info)
                return

    def alone(self, env: gymnasium.Env, number: int) -> Iterator[Step]:
        """Play one episode with the global generators seeded, as for an environment that is alone in its process."""
        seed_globals(self.seed(number))
        seeded = globals_state()
        try:
            yield from self.steps(env, self.seed(number), number)
        finally:
            self.used_globals |= globals_state() != seeded

    def check_interface(self, env: gymnasium.Env) -> None:
        """Refuse an environment whose first steps are not Gymnasium's, or that random actions never end."""
        if unknown_arguments(env.reset, ["seed"]):
            raise _old_interface("The environment's reset takes no seed")
        unlimited, deadline = self.task.spec.max_steps is None, time.monotonic() + _PATIENCE_SECONDS
        for count, _ in enumerate(islice(self.steps(env, self.seed(0), 0), None if unlimited else 3)):
            if count and time.monotonic() > deadline:  # A slow one is left for the engine to catch.
                return
            if count > LONGEST_UNLIMITED_EPISODE:
                raise endless(self.task.spec.name)

    def actions(self, number: int) -> Iterator[Callable[[Any], Any]]:
        """Yield random actions, each as a function of the observation, whose mask may put another in its place.

        Odd episodes hold each for a while, as networks do, which reaches other states.
        """
        space, random = self.task.action_space, np.random.default_rng(number)
        while True:
            drawn = random.normal(size=(1 if number % 2 else _ACTIONS_AT_ONCE, space.size)).astype(np.float32)
            raw = np.broadcast_to(drawn, (_ACTIONS_AT_ONCE, space.size))
            for outputs, action in zip(raw, one_by_one(space, self._decode(raw)), strict=True):
                yield partial(self._allowed, outputs, action)

    def _allowed(self, outputs: Floats, action: Any, observation: Any) -> Any:
        return self._decode(only_allowed(outputs[None], observation[1]))[0] if self.task.spec.mask else action

    def _flat(self, observation: Any) -> Floats:
        space, inputs = self.task.input_space, observation[0] if self.task.spec.mask else observation
        if isinstance(space, Box) and (size := np.size(inputs)) != space.size:
            raise InputError(
                f"The environment gave an observation of size {size}, but its observation_space has size "
                f"{space.size}. Make them agree."
            )
        return np.array(self._flatten(observation), np.float32)


def _old_interface(problem: str) -> InputError:
    return InputError(
        f"{problem}. In Gymnasium, reset(self, *, seed=None, options=None) returns (observation, info), "
        "and step(self, action) returns (observation, reward, terminated, truncated, info)."
    )


class Recordings:
    """Episodes recorded in a solitary environment, to see whether they repeat in other circumstances."""

    def __init__(self, trial: Trial, env: gymnasium.Env, only_starts: bool = False) -> None:
        self._trial, self._digests = trial, list[list[object]]()
        deadline = time.monotonic() + _ALL_SECONDS
        for number in range(_MOST_EPISODES):
            if number >= _FEWEST_EPISODES and time.monotonic() > deadline:
                break
            self._digests.append(_recorded(islice(trial.alone(env, number), 1 if only_starts else _MOST_STEPS)))

    def replay_alone(self, env: gymnasium.Env) -> bool:
        """Return whether the episodes repeat when played in reverse, where none has the history that it had."""
        numbers = reversed(range(len(self._digests)))
        return all(all(self._matches(number, self._trial.alone(env, number))) for number in numbers)

    def replay_interleaved(self, first: gymnasium.Env, second: gymnasium.Env, private_globals: bool = False) -> bool:
        """Return whether the episodes repeat when two copies take turns, each being reset while the other plays.

        With `private_globals`, each has the global generators to itself, so only other shared state can show.
        """
        trial, count = self._trial, len(self._digests)

        def matches(env: gymnasium.Env, numbers: range) -> Iterator[bool]:
            for number in numbers:
                steps = trial.steps(env, seed := trial.seed(number), number)
                yield from self._matches(number, with_private_globals(steps, seed) if private_globals else steps)

        lanes = matches(first, range(0, count, 2)), chain([True], matches(second, range(1, count, 2)))
        return all(map(all, zip_longest(*lanes, fillvalue=True)))

    def _matches(self, number: int, steps: Iterator[Step]) -> Iterator[bool]:
        for digest in self._digests[number]:
            yield (step := next(steps, None)) is not None and step.digest == digest


def _recorded(steps: Iterator[Step]) -> list[object]:
    digests, began = list[object](), time.monotonic()
    for step in steps:
        digests.append(step.digest)
        patience = _EPISODE_SECONDS if len(digests) >= _FEWEST_STEPS else _SLOW_EPISODE_SECONDS
        if len(digests) >= _SLOW_STEPS and time.monotonic() - began > patience:
            break
    return digests
