"""The mujoco engine: the biped's episodes, hundreds at a time, on MuJoCo's threads.

For a seed it plays the same episode as the Gymnasium environment.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np

from toddle.biped.ids import ENTRY_POINTS
from toddle.core.arrays import Arrays, Keys
from toddle.core.randomness import derive
from toddle.engines.base import Batch, Engine, Outcome
from toddle.policy.architecture import Architecture
from toddle.policy.inputs_outputs import decoder, perturb_by_seed
from toddle.policy.network import Networks
from toddle.tasks.task import Task

if TYPE_CHECKING:
    from toddle.biped.tasks.walk import Begin, Biped

ROBOTS_PER_WORKER = 128
"""With so many robots, Python's share of a move is a few per cent."""


class MujocoEngine(Engine):
    name = "mujoco"

    def __init__(self, task: Task, workers: int) -> None:
        super().__init__(task, workers)
        self._env = cast("Biped", task.make_env().unwrapped)
        self._capacity = ROBOTS_PER_WORKER * workers
        self._body = self._env.bodies(self._capacity, workers)
        self._decode = decoder(task.action_space)

    @classmethod
    def obstacle(cls, task: Task) -> str | None:
        if task.spec.name not in ENTRY_POINTS:
            return f"it plays only {', '.join(ENTRY_POINTS)}"
        return "it plays the biped without wrappers" if task.spec.is_wrapped else None

    def first_batch(self, architecture: Architecture, episodes: int) -> int:
        return -(-self._capacity // episodes)

    def close(self) -> None:
        self._env.close()

    def play(self, batch: Batch) -> Outcome:
        """A score that rests on a camera model comes with the same episodes' metrics from rendered pixels."""
        env = self._env
        outcome = self._play(batch, env.begin)
        if batch.real and batch.metrics and (begin := env.rendered_twin()):
            rendered = self._play(replace(batch, moments=False), begin).metrics
            outcome.metrics.update({f"rendered_{name}": rendered[name] for name in env.rendered_metrics})
        return outcome

    def _play(self, batch: Batch, begin: Begin) -> Outcome:
        genomes, count = batch.drawn(), len(batch) * batch.episodes
        parts = []
        for start in range(0, count, self._capacity):
            owners, episodes = np.divmod(np.arange(start, min(start + self._capacity, count)), batch.episodes)
            networks = Networks(batch.architecture, len(owners))
            networks.load(slice(None), genomes[owners], batch.scaling_of(owners))
            parts.append(self._play_together(networks, derive(batch.keys[owners], episodes), batch, begin))
        found = {
            name: np.concatenate([part[name] for part in parts]).reshape(len(batch), batch.episodes, *values.shape[1:])
            for name, values in parts[0].items()
        }
        returns, steps, observed = found.pop("returns"), found.pop("steps"), found.pop("observed", None)
        return Outcome(returns, steps.sum(axis=1), None if observed is None else observed.sum(axis=1), found)

    def _play_together(self, networks: Networks, seeds: Keys, batch: Batch, begin: Begin) -> Arrays:
        """Return arrays with a row for each episode: `returns`, `steps`, and what else the batch asks for."""
        env, body = self._env, self._body
        body.choose(np.array(self.task.reset_seeds(seeds), np.uint64))
        episode = begin(body)
        failed = np.zeros(len(seeds), bool)
        observed = np.zeros((len(seeds), 1 + 2 * networks.architecture.inputs))
        for move in range(self.task.spec.max_steps or 0):
            observations = episode.observe()
            with np.errstate(all="ignore"):
                raw = networks.forward(observations)
                failed |= episode.live & ~np.isfinite(raw).all(axis=1)
                if networks.architecture.stochastic:
                    raw = perturb_by_seed(self.task.action_space, raw, seeds, move)
                actions = self._decode(raw)
            episode.live &= ~failed
            if not episode.live.any():
                break
            if batch.moments:
                seen = observations[episode.live].astype(float)
                observed[episode.live] += np.hstack([np.ones((len(seen), 1)), seen, seen**2])
            episode.step(actions)
        failed |= body.diverged
        found: Arrays = {"returns": np.where(failed, np.nan, env.score(episode, body)), "steps": episode.moves}
        if batch.moments:
            found["observed"] = np.where(failed[:, None], 0, observed)
        if batch.metrics:
            found |= {name: np.where(failed, np.nan, values) for name, values in env.metrics(episode, body).items()}
        return found
