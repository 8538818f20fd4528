"""`make_vec` beside EnvPool and Gymnasium's vector environments, from Python, with actions in and observations out.

python -m benchmarks.vector [TASK ...] [--sizes 16 256 4096] [--seconds S]

Every contender takes the same random actions, resets on the next step, and may use all cores. toddle's time includes
its audit. Set TODDLE_NO_AVX512=1 to measure AVX2, with 8 lanes.
"""

import argparse
import os
import time
import warnings
from contextlib import closing
from importlib.util import find_spec
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import gymnasium
import mujoco
import numpy as np
import psutil

import toddle
from benchmarks.table import figure, header, row
from toddle.engines.shares import usable_cores
from toddle.lanes.llvm.machine import register_floats

ROBOTS = (
    "InvertedPendulum-v5", "InvertedDoublePendulum-v5", "Reacher-v5", "Swimmer-v5", "Hopper-v5", "Walker2d-v5",
    "HalfCheetah-v5", "Ant-v5", "Humanoid-v5",
)  # fmt: skip
CLASSIC = ("CartPole-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1")
SIZES = (16, 256, 4096)
ACTIONS = 32
"""The batches of random actions that are drawn beforehand, and taken in turn."""
SETTLING_STEPS, SETTLING_SECONDS = 50, 1.0
"""Steps cost more once robots touch the ground, so the first ones are not timed."""
TURNS = 2
MOST_PROCESSES, MOST_SYNC_ROBOTS = 16, 256
"""`AsyncVectorEnv` has a process for each environment. `SyncVectorEnv` gains nothing from size, and is slow to make."""
ROBOT_BYTES = 2**20
"""About the memory that EnvPool uses for one robot."""


def with_toddle(task, count):
    return toddle.make_vec(task, count, engine="native", quiet=True)


def with_envpool(task, count):
    if not find_spec("envpool") or (task in ROBOTS and count * ROBOT_BYTES > psutil.virtual_memory().available):
        return None
    import envpool

    return envpool.make_gymnasium(task, num_envs=count, num_threads=usable_cores())


def with_sync(task, count):
    return None if task in ROBOTS and count > MOST_SYNC_ROBOTS else gymnasium.make_vec(task, count, "sync")


def with_async(task, count):
    # Forked processes start at once, and then step as fast as any.
    forked = {"context": "fork"} if psutil.LINUX else {}
    return None if count > MOST_PROCESSES else gymnasium.make_vec(task, count, "async", forked)


def with_numpy(task, count):
    return gymnasium.make_vec(task, count, "vector_entry_point") if gymnasium.spec(task).vector_entry_point else None


CONTENDERS = {
    "toddle": with_toddle,
    "EnvPool": with_envpool,
    "Sync": with_sync,
    "Async": with_async,
    "NumPy": with_numpy,
}


def rate(envs, actions, seconds):
    """Return the steps a second of the best turn."""
    envs.reset()
    began, steps, best = time.perf_counter(), 0, 0.0
    while steps < SETTLING_STEPS and time.perf_counter() - began < SETTLING_SECONDS:
        envs.step(actions[steps % ACTIONS])
        steps += 1
    for _ in range(TURNS):
        began, first = time.perf_counter(), steps
        while (spent := time.perf_counter() - began) < seconds / TURNS:
            envs.step(actions[steps % ACTIONS])
            steps += 1
        best = max(best, (steps - first) * actions.shape[1] / spent)
    return best


def measure(task, count, seconds):
    """Return the rate of each contender that can play so many environments of the task."""
    with closing(gymnasium.make(task)) as env:
        space = gymnasium.vector.utils.batch_space(env.action_space, count)
    space.seed(0)
    actions, rates = np.array([space.sample() for _ in range(ACTIONS)]), {}
    for name, make in CONTENDERS.items():
        if (envs := make(task, count)) is not None:
            with closing(envs):
                rates[name] = rate(envs, actions, seconds)
    return rates


def ratio(rates, peers):
    """Return toddle's best rate over the best of the peers, each at any of these sizes."""
    theirs = [by_name[peer] for by_name in rates for peer in peers if peer in by_name]
    return max(by_name["toddle"] for by_name in rates) / max(theirs)


def summarise(results):
    robots, classic = ([task for task in results if task in group] for group in (ROBOTS, CLASSIC))
    if robots and find_spec("envpool"):
        header("Times EnvPool", "Task", "Each at its best size", f"At {min(results[robots[0]])} environments")
        ratios = [
            (ratio(results[task].values(), ["EnvPool"]), ratio([results[task][min(results[task])]], ["EnvPool"]))
            for task in robots
        ]
        for task, pair in zip(robots, ratios, strict=True):
            row(task, *(f"{figure(value)}x" for value in pair))
        row("Geometric mean", *(f"{figure(geometric_mean(column))}x" for column in zip(*ratios, strict=True)))
    if classic:
        peers, sizes = list(CONTENDERS)[1:], results[classic[0]]
        header("Times the fastest peer", "Task", "Each at its best size", *(f"At {size:,}" for size in sizes))
        for task in classic:
            groups = [results[task].values(), *([rates] for rates in results[task].values())]
            row(task, *(f"{figure(ratio(rates, peers))}x" for rates in groups))
    if not find_spec("envpool"):
        print("\nEnvPool is not installed.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=(*ROBOTS, *CLASSIC))
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES)
    parser.add_argument("--seconds", type=float, default=0.8, help="the time for each figure")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".*precision lowered")  # The peers warn for each environment that they make.
    mujoco.set_mju_user_warning(lambda message: None)
    cache = TemporaryDirectory()  # Compiling is not timed here, so each task is compiled once for all sizes.
    os.environ["TODDLE_CACHE"] = cache.name
    title = (
        f"Vector environments on {usable_cores()} cores, with {register_floats()} lanes: thousands of steps a second"
    )
    header(title, "Task", "Environments", *CONTENDERS)
    measured = {name: {} for name in arguments.tasks}
    for name, by_size in measured.items():
        for size in arguments.sizes:
            found = by_size[size] = measure(name, size, arguments.seconds)
            row(name, f"{size:,}", *(figure(found[who] / 1e3) if who in found else "" for who in CONTENDERS))
    summarise(measured)
