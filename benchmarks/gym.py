"""The gym engine beside bare environments and `AsyncVectorEnv`, on the same cores.

python -m benchmarks.gym [TASK ...]
"""

import sys
import time
from dataclasses import replace

import gymnasium
import numpy as np
from loky import ProcessPoolExecutor

from benchmarks.table import figure, header, row
from toddle.core.randomness import derive
from toddle.engines.base import Batch
from toddle.engines.choose import open_engine
from toddle.policy.architecture import Architecture
from toddle.policy.inputs_outputs import decoder
from toddle.policy.network import Networks
from toddle.policy.priors import Guesses
from toddle.tasks.resolve import resolve_task

SAMPLES = {"CartPole-v1": 1000, "LunarLander-v3": 30, "HalfCheetah-v5": 4}
EPISODES, TURNS = 20, 3
_recorded = []


def record(task, batch):
    """Keep, in this worker, the seed and actions of each of the batch's episodes."""
    env = task.make_env()
    for key, genome in zip(batch.keys, batch.drawn(), strict=True):
        policy = task.policy(batch.architecture, genome)
        for seed in task.reset_seeds(derive(key, range(batch.episodes))):
            observation, ended, actions = env.reset(seed=seed)[0], False, []
            while not ended:
                actions.append(policy.act(observation))
                observation, _, terminated, truncated, _ = env.step(actions[-1])
                ended = terminated or truncated
            _recorded.append((seed, actions))


def replay(task):
    """The same episodes with no policy, in steps a second."""
    env, episodes = task.make_env(), _recorded
    began = time.perf_counter()
    for seed, actions in episodes:
        env.reset(seed=seed)
        for action in actions:
            env.step(action)
    return sum(len(actions) for _, actions in episodes) / (time.perf_counter() - began)


def vector_rate(task, batch, count, seconds=0.7):
    envs = gymnasium.vector.AsyncVectorEnv([task.make_env] * count, autoreset_mode="SameStep")
    networks, decode = Networks(batch.architecture, count), decoder(task.action_space)
    networks.load(slice(None), replace(batch.genomes, samples=range(count)).draw(), None)
    observations, steps, began = envs.reset(seed=0)[0], 0, time.perf_counter()
    while (elapsed := time.perf_counter() - began) < seconds:
        observations, steps = envs.step(decode(networks.forward(np.float32(observations))))[0], steps + count
    envs.close()
    return steps / elapsed


def measure(name):
    task = resolve_task(name)
    network = Architecture(inputs=task.observation_space.size, outputs=task.action_space.size, hidden=(4, 4))
    samples = range(SAMPLES[name])
    batch = Batch(network, Guesses(network, "normal", 1.0, 0, samples), derive(0, samples), EPISODES)
    with open_engine(task, "gym", None) as engine:
        # One process a core, each replaying its own share, so that their rates add up with no time lost waiting.
        pools = [ProcessPoolExecutor(1) for _ in range(engine.workers)]
        share = -(-len(batch) // len(pools))
        for job in [pool.submit(record, task, batch[i * share :][:share]) for i, pool in enumerate(pools)]:
            job.result()
        engine.play(batch[:1])
        ours = bare = 0.0
        for _ in range(TURNS):
            bare = max(bare, sum(job.result() for job in [pool.submit(replay, task) for pool in pools]))
            began = time.perf_counter()
            ours = max(ours, engine.play(batch).steps.sum() / (time.perf_counter() - began))
        for pool in pools:
            pool.shutdown()
    vector = max(vector_rate(task, batch, count * engine.workers) for count in (1, 4, 16))
    row(
        name,
        *(figure(rate / 1e3) for rate in (ours, bare)),
        f"{ours / bare:.0%}",
        figure(vector / 1e3),
        f"{ours / vector:.1f}x",
    )


if __name__ == "__main__":
    from benchmarks import gym  # so that workers find `_recorded` under one name

    header("The gym engine: thousands of steps a second", "Task", "toddle", "Bare", "Share", "AsyncVectorEnv", "Ratio")
    for task_name in sys.argv[1:] or SAMPLES:
        gym.measure(task_name)
