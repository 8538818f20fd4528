"""Ordinary environments, compiled, beside the gym engine on the same cores.

python -m benchmarks.ordinary [--episodes 5000] [--tasks Maze FrozenLake-v1 ...]
"""

import argparse
import time
from dataclasses import replace
from statistics import median

import gymnasium
from gymnasium.wrappers import TransformReward

from benchmarks.table import figure, header, row
from tests.ordinary_envs import DOZEN
from toddle.core.console import silenced
from toddle.core.randomness import derive
from toddle.engines.audited.returns import distance
from toddle.engines.base import Batch
from toddle.engines.choose import open_engine
from toddle.engines.shares import usable_cores
from toddle.policy.architecture import Architecture
from toddle.policy.priors import Guesses
from toddle.tasks.resolve import resolve_task

CLASSIC = ("CartPole-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1", "Acrobot-v1")
MOST_STEPS = 200
"""For Gymnasium's own tasks, so that 5,000 real episodes of each take seconds."""


def wrapped(name):
    return lambda: TransformReward(gymnasium.make(name), lambda reward: 2 * reward)


OWN = {env.__name__: env for env in DOZEN}
GYMNASIUMS = {name: name for name in ("FrozenLake-v1", "CliffWalking-v1", "Taxi-v4")}
GYMNASIUMS |= {f"{name}, wrapped": wrapped(name) for name in CLASSIC}


def timed(engine, batch):
    began = time.perf_counter()
    outcome = engine.play(batch)
    return outcome, outcome.steps.sum() / (time.perf_counter() - began)


def measure(task, episodes):
    """The rates are of whole batches, so the compiled one includes the audits that fall due in it."""
    network = Architecture(inputs=task.observation_space.size, outputs=task.action_space.size)

    def guesses(count, each=1):
        return Batch(network, Guesses(network, "normal", 1.0, 1, range(count)), derive(1, range(count)), each)

    began = time.perf_counter()
    with open_engine(task, "native", None) as engine:
        start_up = time.perf_counter() - began
        compiled = engine.play(guesses(episodes))
        samples = int(min(2e5, 4e10 / engine.step_operations(network) / (20 * compiled.steps.mean())))
        _, rate = timed(engine, guesses(samples, 20))
        real, real_rate = timed(engine, replace(guesses(episodes), real=True))
    with open_engine(task, "gym", None) as engine:
        engine.play(guesses(50))
        _, real_rate = timed(engine, guesses(max(100, int(real_rate / real.steps.mean()))))
    return start_up, rate, real_rate, distance(compiled.returns, real.returns, 1e-4)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=5000)
    parser.add_argument("--tasks", nargs="+", default=[*OWN, *GYMNASIUMS])
    arguments = parser.parse_args()
    title = f"Random linear networks on {usable_cores()} cores: millions of steps a second"
    header(title, "Task", "Compiled", "gym engine", "Ratio", "KS distance", "Start-up, s")
    ratios = {}
    for name in arguments.tasks:
        task = resolve_task(OWN[name]) if name in OWN else resolve_task(GYMNASIUMS[name], max_steps=MOST_STEPS)
        with silenced():
            start_up, rate, real_rate, apart = measure(task, arguments.episodes)
        ratios[name] = rate / real_rate
        row(
            name,
            figure(rate / 1e6),
            figure(real_rate / 1e6),
            f"{figure(ratios[name])}x",
            f"{apart:.3f}",
            f"{start_up:.1f}",
        )
    if own := [ratio for name, ratio in ratios.items() if name in OWN]:
        print(f"\nMedian over the {len(own)} environments of tests/ordinary_envs.py: {figure(median(own))}x.")


if __name__ == "__main__":
    main()
