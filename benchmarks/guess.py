"""Random weight guessing beside gymnax + JAX and a plain Gymnasium loop, in live steps a second.

python -m benchmarks.guess [--gpu] [--hidden none 4,4 32 64,64] [--tasks CartPole-v0 ...]
"""

import argparse
import os
import time
from itertools import pairwise
from statistics import geometric_mean

import gymnasium
import numpy as np

import toddle
from benchmarks.table import figure, header, row
from toddle.engines.shares import usable_cores

TASKS = ("CartPole-v0", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1", "Acrobot-v1")
MOST_SAMPLES = 1_000_000
CPU_BATCHES, GPU_BATCHES = (4, 16, 64, 256, 1024), (16_384, 65_536, 262_144, 1_048_576)
"""Networks that gymnax plays at once. Wide ones are spared the last, for memory."""


def toddle_rate(task, hidden, engine="native", seconds=0.3):
    """From `search_seconds`, after a small run that sizes the real one. Also gives that run."""
    samples = 20_000 if engine == "cuda" else 100
    for attempt in range(2):
        run = toddle.guess(task, hidden=hidden, samples=samples, engine=engine, seed=attempt, quiet=True)
        samples = min(MOST_SAMPLES, max(samples, int(samples * seconds / run.summary["search_seconds"])))
    return run.summary["total_steps"] / run.summary["search_seconds"], run


def layer_sizes(run):
    network = run.policy.architecture
    return [network.inputs, *network.hidden, network.outputs]


def plain_loop_rate(task, sizes, seconds=0.3):
    """One core, as the method's authors ran it."""
    env, random = gymnasium.make(task), np.random.default_rng(0)
    discrete, steps, began = isinstance(env.action_space, gymnasium.spaces.Discrete), 0, time.perf_counter()
    while time.perf_counter() - began < seconds:
        layers = [(random.normal(size=(a, b)), random.normal(size=b)) for a, b in pairwise(sizes)]
        signal, ended = env.reset()[0], False
        while not ended:
            for weights, biases in layers[:-1]:
                signal = np.tanh(signal @ weights + biases)
            raw = signal @ layers[-1][0] + layers[-1][1]
            signal, _, terminated, truncated, _ = env.step(
                raw.argmax() if discrete else np.tanh(raw) * env.action_space.high
            )
            steps, ended = steps + 1, terminated or truncated
    return steps / (time.perf_counter() - began)


def product_rate():
    """Multiply-adds a second in a large float32 matrix product."""
    matrix, times = np.random.default_rng(0).random((3000, 3000), np.float32), []
    for _ in range(3):
        began = time.perf_counter()
        matrix @ matrix
        times.append(time.perf_counter() - began)
    return 3000**3 / min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--hidden", nargs="+", default=["none", "4,4", "32", "64,64"])
    parser.add_argument("--tasks", nargs="+", default=TASKS)
    arguments = parser.parse_args()
    os.environ["JAX_PLATFORMS"] = "cuda" if arguments.gpu else "cpu"
    from benchmarks.peers import jax_guessing as peer

    columns = ["Task", "Hidden", "toddle", "gymnax", "Its batch", "Ratio"]
    if not arguments.gpu:
        columns += ["Plain loop", "Ratio a core", "Share of a matrix product's rate"]
        peak = product_rate()
    place = peer.device_name() if arguments.gpu else f"{usable_cores()} cores"
    header(f"Guessing on {place}: millions of live steps a second", *columns)
    ratios = {}
    for hidden in arguments.hidden:
        for task in arguments.tasks:
            ours, run = toddle_rate(task, hidden, "cuda" if arguments.gpu else "native")
            sizes, large = layer_sizes(run), run.policy.genome.size > 1000
            batches = GPU_BATCHES if arguments.gpu else CPU_BATCHES
            batches = batches[:-1] if large else batches
            theirs, batch = peer.steps_per_second(peer.Gymnax(task), sizes, run.options["max_steps"], batches)
            ratios[task, hidden] = ours / theirs
            cells = [figure(ours / 1e6), figure(theirs / 1e6), batch, f"{figure(ours / theirs)}x"]
            if not arguments.gpu:
                plain, work = plain_loop_rate(task, sizes), ours * sum(a * b for a, b in pairwise(sizes))
                cells += [
                    figure(plain / 1e6),
                    f"{figure(ours / usable_cores() / plain)}x",
                    f"{work / peak:.0%}" * large,
                ]
            row(task, hidden, *cells)
    if small := [ratio for (_, hidden), ratio in ratios.items() if hidden in ("none", "4,4")]:
        print(f"\nGeometric mean over the linear and 4,4 rows: {figure(geometric_mean(small))}x gymnax.")
    if not arguments.gpu:
        print(f"\nThe matrix product ran at {figure(peak / 1e9)} billion multiply-adds a second.")


if __name__ == "__main__":
    main()
