"""Playing episodes in real environments: several at a time, with one forward pass for all."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from toddle.core.arrays import Floats, Integers
from toddle.core.randomness import derive, unit_interval
from toddle.engines.base import Batch
from toddle.policy.actions import decoder, perturb
from toddle.policy.network import Networks
from toddle.policy.scaling import Scaling
from toddle.tasks.probe import LONGEST_UNLIMITED_EPISODE, endless
from toddle.tasks.task import Task


class Episodes(NamedTuple):
    """Results with a row for each episode."""

    returns: Floats
    lengths: Integers
    observed: Floats
    metrics: list[dict[str, float]]


def numbers_in(info: Mapping[Any, Any]) -> dict[str, float]:
    return {str(name): float(value) for name, value in info.items() if isinstance(value, Real | np.bool_)}


class Player:
    """Keeps its environments from one call to the next."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.envs = [task.make_env()]
        space = self.envs[0].observation_space
        self.decode = decoder(task.action_space)
        plain_vector = isinstance(space, gymnasium.spaces.Box) and len(space.shape) == 1
        self.flatten: Callable[[Any], Any] | None = None if plain_vector else partial(gymnasium.spaces.flatten, space)

    def play(self, batch: Batch, jobs: range, slots: int) -> Episodes:
        """Job `j` is episode `j % batch.episodes` of genome `j // batch.episodes`. At most `slots` run at once."""
        slots = min(slots, len(jobs))
        self.envs += [self.task.make_env() for _ in range(slots - len(self.envs))]
        with np.errstate(all="ignore"):  # what is not finite is counted as a failure
            return _Round(self, batch, jobs, slots).play()


class _Round:
    """One call's episodes. Each slot holds an environment, and takes the next episode when its own ends."""

    def __init__(self, player: Player, batch: Batch, jobs: range, slots: int) -> None:
        self.player, self.batch, self.genomes = player, batch, batch.drawn()
        inputs = batch.architecture.inputs
        self.genome_of, episodes = np.divmod(np.array(jobs), batch.episodes)
        self.seeds = derive(batch.keys[self.genome_of], episodes)
        self.waiting: Iterator[int] = iter(range(len(jobs)))
        observed = np.zeros((len(jobs), (1 + 2 * inputs) * batch.moments))
        self.results = Episodes(np.empty(len(jobs)), np.empty(len(jobs), int), observed, [{} for _ in jobs])
        self.networks = Networks(batch.architecture, slots)
        self.observations = np.zeros((slots, inputs), np.float32)
        self.sums = np.zeros((2, slots, inputs))
        self.job, self.began, self.totals = np.zeros(slots, int), np.zeros(slots, int), [0.0] * slots
        self.steppers: list[Any] = [None] * slots
        self.tick = 0
        self.live = [slot for slot in range(slots) if self._begin(slot)]

    def play(self) -> Episodes:
        rows, totals, steppers = list(self.observations), self.totals, self.steppers
        flatten, task = self.player.flatten, self.player.task
        while self.live:
            actions, broken = self._act()
            self.tick += 1
            ended: list[tuple[int, Any]] = []
            # The hot loop: all that toddle adds to a step is here.
            for slot in [slot for slot in self.live if slot not in broken] if broken else self.live:
                observation, reward, terminated, truncated, info = steppers[slot](actions[slot])
                rows[slot][...] = flatten(observation) if flatten else observation
                totals[slot] += float(reward)
                if terminated or truncated:
                    ended.append((slot, info))
            for slot in broken:
                totals[slot] = np.nan
                ended.append((slot, {}))
            for slot, info in ended:
                self._end(slot, info)
                if not self._begin(slot):
                    self.live.remove(slot)
            if task.spec.max_steps is None and any(self.tick - self.began[self.live] >= LONGEST_UNLIMITED_EPISODE):
                raise endless(task.spec.name)
        return self.results

    def _act(self) -> tuple[Any, list[int]]:
        """Every slot's action, and the live slots whose network gave none."""
        if self.batch.moments:
            self.sums[0] += self.observations
            self.sums[1] += np.square(self.observations, dtype=float)
        raw = self.networks.forward(self.observations)
        broken = [] if np.isfinite(raw).all() else [slot for slot in self.live if not np.isfinite(raw[slot]).all()]
        if self.batch.architecture.stochastic:
            keys = derive(self.seeds[self.job], self.tick - self.began)
            raw = perturb(self.player.task.action_space, raw, unit_interval(derive(keys[:, None], range(raw.shape[1]))))
        actions = self.player.decode(raw)
        # Python's own integers are what environments check fastest.
        return (
            actions.tolist() if actions.ndim == 1 and self.player.task.action_space.kind == "choices" else actions,
            broken,
        )

    def _begin(self, slot: int) -> bool:
        job, player = next(self.waiting, None), self.player
        if job is None:
            self.observations[slot] = 0
            return False
        genome, scaling = self.genome_of[job], self.batch.scaling
        scaling = scaling and Scaling(*(values[genome] if values.ndim == 2 else values for values in scaling))
        self.networks.load(slot, self.genomes[genome], scaling)
        if player.task.single_use:
            player.envs[slot].close()
            player.envs[slot] = player.task.make_env()
        observation, _ = player.envs[slot].reset(seed=int(self.seeds[job]))
        self.observations[slot] = player.flatten(observation) if player.flatten else observation
        self.job[slot], self.began[slot], self.totals[slot], self.steppers[slot] = (
            job,
            self.tick,
            0.0,
            player.envs[slot].step,
        )
        self.sums[:, slot] = 0
        return True

    def _end(self, slot: int, info: Mapping[Any, Any]) -> None:
        job, length = self.job[slot], self.tick - self.began[slot]
        sound = np.isfinite(self.totals[slot]) and np.isfinite(self.observations[slot]).all()
        self.results.returns[job], self.results.lengths[job] = self.totals[slot] if sound else np.nan, length
        if self.batch.moments and sound:
            self.results.observed[job] = [length, *self.sums[:, slot].ravel()]
        if self.batch.metrics:
            self.results.metrics[job] = numbers_in(info)
