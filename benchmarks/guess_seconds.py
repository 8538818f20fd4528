"""How near `guess --seconds` ends to its time. The aim is 20%, after start-up.

python -m benchmarks.guess_seconds [SECONDS [NAME ...]]
"""

import sys
import time

import gymnasium

import toddle
from benchmarks.table import figure, header, row
from toddle.experiments.timing import GuessClock


class Slowed(gymnasium.Wrapper):
    def __init__(self, env, seconds):
        super().__init__(env)
        self.seconds = seconds

    def step(self, action):
        time.sleep(self.seconds)
        return self.env.step(action)


def slowed(seconds):
    return {
        "task": lambda: Slowed(gymnasium.make("CartPole-v1", max_episode_steps=200), seconds),
        "threshold": 195,
        "engine": "gym",
    }


CASES = {
    "CartPole": {"task": "CartPole-v1"},
    "Acrobot": {"task": "Acrobot-v1"},
    "FrozenLake": {"task": "FrozenLake-v1"},
    "LunarLander": {"task": "LunarLander-v3"},
    "Hopper": {"task": "Hopper-v5"},
    "biped": {"task": "toddle/BipedWalk-v0"},
    "1ms": slowed(0.001),
    "10ms": slowed(0.01),
}


def main(seconds=8.0, *names):
    starts, start = [], GuessClock.start
    GuessClock.start = lambda clock, spent: starts.append(time.perf_counter()) or start(clock, spent)
    header(f"guess --seconds {seconds}", "Task", "Start-up, s", "After it, s", "Networks", "Episodes each", "Fresh")
    for name in names or CASES:
        began = time.perf_counter()
        run = toddle.guess(**CASES[name], seconds=float(seconds), seed=0, quiet=True)
        times = figure(starts[-1] - began), figure(time.perf_counter() - starts[-1])
        row(name, *times, f"{run.summary['samples']:,}", run.options["episodes"], run.summary["champion"]["episodes"])


if __name__ == "__main__":
    main(*sys.argv[1:])
