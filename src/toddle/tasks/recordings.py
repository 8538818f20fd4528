"""Episodes recorded in a solitary environment, and whether they come out the same in other circumstances."""

import time
from collections.abc import Iterator
from itertools import chain, islice, zip_longest

import gymnasium

from toddle.tasks.global_random import with_private_globals
from toddle.tasks.probe import Step, Trial

_FEWEST_EPISODES, _MOST_EPISODES = 4, 32
_FEWEST_STEPS, _MOST_STEPS = 50, 2000
_EPISODE_SECONDS, _ALL_SECONDS = 0.02, 0.08
"""Past the fewest steps and episodes, recording stops after this long. Each episode is then replayed three times."""
_SLOW_STEPS, _SLOW_EPISODE_SECONDS = 8, 1.0
"""Where steps are slow, so few of them are enough once they have taken this long."""


class Recordings:
    def __init__(self, trial: Trial, env: gymnasium.Env, only_starts: bool = False) -> None:
        self._trial, self._digests = trial, list[list[object]]()
        deadline = time.monotonic() + _ALL_SECONDS
        for number in range(_MOST_EPISODES):
            if number >= _FEWEST_EPISODES and time.monotonic() > deadline:
                break
            self._digests.append(_recorded(islice(trial.alone(env, number), 1 if only_starts else _MOST_STEPS)))

    def replay_alone(self, env: gymnasium.Env) -> bool:
        """Whether the episodes repeat when played in reverse, where none has the history that it had."""
        numbers = reversed(range(len(self._digests)))
        return all(all(self._matches(number, self._trial.alone(env, number))) for number in numbers)

    def replay_interleaved(self, first: gymnasium.Env, second: gymnasium.Env, private_globals: bool = False) -> bool:
        """The two take steps in turn, the second starting late, so that each is reset while the other is playing.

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
