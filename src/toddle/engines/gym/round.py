"""One call's episodes in real environments: several at a time, with one forward pass for all."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from toddle.core.arrays import Floats, Integers
from toddle.core.randomness import derive
from toddle.core.spaces import Box
from toddle.engines.base import Batch
from toddle.policy.inputs_outputs import decoder, flattener, one_by_one, perturb_by_seed
from toddle.policy.network import Networks
from toddle.tasks.task import Task
from toddle.tasks.trial.episodes import LONGEST_UNLIMITED_EPISODE, endless, numbers_in

Start = Callable[[int, int], tuple[gymnasium.Env, Any]]
"""Begins an episode in a slot, with a seed. It gives the slot's environment and the first observation."""


class Episodes(NamedTuple):
    """Results with a row for each episode."""

    returns: Floats
    lengths: Integers
    observed: Floats
    metrics: list[dict[str, float]]


class Round:
    """Each slot holds an environment, and takes the next episode when its own ends.

    A cheap environment's step takes as long as five NumPy calls, so bookkeeping is done for many slots at once.
    """

    def __init__(self, task: Task, batch: Batch, jobs: range, slots: int, start: Start) -> None:
        self.task, self.batch, self.genomes, self.start = task, batch, batch.drawn(), start
        self.decode, self.flatten = decoder(task.action_space), flattener(task.observation_space)
        inputs = batch.architecture.inputs
        self.genome_of, episodes = np.divmod(np.arange(jobs.start, jobs.stop), batch.episodes)
        self.seeds = derive(batch.keys[self.genome_of], episodes)
        self.reset_seeds = task.reset_seeds(self.seeds)
        observed = np.zeros((len(jobs), 1 + 2 * inputs if batch.moments else 0))
        self.results = Episodes(np.empty(len(jobs)), np.empty(len(jobs), int), observed, [])
        if batch.metrics:
            self.results.metrics.extend({} for _ in jobs)
        self.networks = Networks(batch.architecture, slots)
        self.observations = np.zeros((slots, task.observation_space.size), np.float32)
        """Each row has a network's inputs, and then any mask."""
        self.rows = list(self.observations)
        self.sums = np.zeros((slots, 2, inputs))
        self.job, self.began, self.totals = np.zeros(slots, int), np.zeros(slots, int), [0.0] * slots
        self.steppers: dict[int, Any] = {}
        """The `step` of each live slot's environment."""
        self.tick = self.next_job = 0
        self._begin(list(range(slots)))

    def play(self) -> Episodes:
        flatten, space = self.flatten, self.task.observation_space
        vector = isinstance(space, Box) and len(space.shape) == 1
        overdue = np.inf if self.task.spec.max_steps else LONGEST_UNLIMITED_EPISODE
        while self.steppers:
            if 2 * len(self.steppers) <= len(self.rows):
                self._drop_idle_slots()
            rows, totals, steppers = self.rows, self.totals, self.steppers
            actions, broken = self._act()
            self.tick += 1
            ended: dict[int, Any] = {}
            for slot in broken:
                totals[slot], ended[slot] = np.nan, {}
                del steppers[slot]
            for slot, step in steppers.items():
                observation, reward, terminated, truncated, info = step(actions[slot])
                try:
                    rows[slot][...] = observation if vector else flatten(observation)
                except ValueError:  # a column, say, where the space has a vector
                    rows[slot][...] = flatten(observation)
                try:
                    totals[slot] += float(reward)
                except TypeError:  # an array of one number, as a reward computed from a Box often is
                    totals[slot] += np.asarray(reward).item()
                if terminated or truncated:
                    ended[slot] = info
            if ended:
                self._end(ended)
                self._begin(list(ended))
            if self.tick >= overdue and steppers:
                overdue = self.began[list(steppers)].min() + LONGEST_UNLIMITED_EPISODE
                if self.tick >= overdue:
                    raise endless(self.task.spec.name)
        return self.results

    def _drop_idle_slots(self) -> None:
        """Once no episode is waiting, the last long ones need not pay for a forward pass on empty rows."""
        live = np.array(list(self.steppers))
        self.networks, self.observations, self.sums = self.networks.only(live), self.observations[live], self.sums[live]
        self.job, self.began, self.totals = self.job[live], self.began[live], [self.totals[slot] for slot in live]
        self.rows, self.steppers = list(self.observations), dict(enumerate(self.steppers.values()))

    def _act(self) -> tuple[Any, list[int]]:
        """Return every slot's action, and the live slots whose network gave none."""
        space, inputs = self.task.action_space, self.observations[:, : self.batch.architecture.inputs]
        if self.batch.moments:
            self.sums[:, 0] += inputs
            self.sums[:, 1] += np.square(inputs, dtype=float)
        raw = self.networks.forward(inputs)
        broken = [] if np.isfinite(raw).all() else [slot for slot in self.steppers if not np.isfinite(raw[slot]).all()]
        if self.batch.architecture.stochastic:
            raw = perturb_by_seed(space, raw, self.seeds[self.job], self.tick - self.began)
        return one_by_one(space, self.decode(self.task.only_allowed(raw, self.observations))), broken

    def _begin(self, free: list[int]) -> None:
        first = self.next_job
        self.next_job = min(first + len(free), len(self.seeds))
        for slot in free[self.next_job - first :]:
            self.rows[slot][...] = 0
            self.steppers.pop(slot, None)
        for slot, seed in zip(free, self.reset_seeds[first : self.next_job], strict=False):
            env, observation = self.start(slot, seed)
            self.rows[slot][...] = self.flatten(observation)
            self.totals[slot], self.steppers[slot] = 0.0, env.step
        slots, owners = np.array(free[: self.next_job - first], int), self.genome_of[first : self.next_job]
        self.networks.load(slots, self.genomes[owners], self.batch.scaling_of(owners))
        self.job[slots], self.began[slots], self.sums[slots] = range(first, self.next_job), self.tick, 0

    def _end(self, infos: dict[int, Mapping[Any, Any]]) -> None:
        slots, totals = np.array(list(infos)), np.array([self.totals[slot] for slot in infos])
        jobs, lengths = self.job[slots], self.tick - self.began[slots]
        sound = np.isfinite(totals + self.observations[slots].sum(axis=1, dtype=float))
        self.results.returns[jobs], self.results.lengths[jobs] = np.where(sound, totals, np.nan), lengths
        if self.batch.moments:
            self.results.observed[jobs[sound]] = np.column_stack([lengths, self.sums[slots].reshape(len(slots), -1)])[
                sound
            ]
        if self.batch.metrics:
            for job, info in zip(jobs, infos.values(), strict=True):
                self.results.metrics[job] = numbers_in(info)
