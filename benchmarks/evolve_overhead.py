"""How much of a search's time goes to anything but the engine: the searcher, the bookkeeping and the checkpoints.

python -m benchmarks.evolve_overhead
"""

import tempfile
import time
from pathlib import Path

import numpy as np

import toddle
from benchmarks.table import figure, header, row
from toddle.engines.compiled.native import NativeEngine

SECONDS = 6
CASES = [
    ("Acrobot-v1", "cma", 16),
    ("Pendulum-v1", "cma", 16),
    ("Acrobot-v1", "es", 16),
    ("Acrobot-v1", "ars", 16),
    ("CartPole-v1", "microbial", 16),
    ("Pendulum-v1", "cma", (64, 64)),
    ("Hopper-v5", "cma", (64, 64)),
    ("Hopper-v5", "es", (64, 64)),
]


def measure(task, method, hidden, folder):
    """The summary, and the seconds of the second half of the generations: all of them, and the engine's.

    Audits and small generations weigh more on the first half.
    """
    playing, totals, play = [0.0], [], NativeEngine.play

    def timed(engine, batch):
        began = time.perf_counter()
        outcome = play(engine, batch)
        playing[0] += time.perf_counter() - began
        return outcome

    def note(generation):
        totals.append((generation.seconds, playing[0]))

    NativeEngine.play = timed
    try:
        options = {"method": method, "seconds": SECONDS, "seed": 0, "out": folder, "report": False, "quiet": True}
        summary = toddle.evolve(task, hidden=hidden, callback=note, final_episodes=10, **options).summary
        return summary, np.subtract(totals[-1], totals[len(totals) // 2])
    finally:
        NativeEngine.play = play


def main():
    columns = "Task", "Method", "Hidden", "Million steps a second", "Time in the engine", "Other µs a generation"
    header(f"The second half of a default search of {SECONDS} s", *columns)
    for task, method, hidden in CASES:
        with tempfile.TemporaryDirectory() as folder:
            summary, (seconds, playing) = measure(task, method, hidden, Path(folder))
        other = (seconds - playing) / (summary["generations"] / 2) * 1e6
        rate = figure(summary["total_steps"] / summary["search_seconds"] / 1e6)
        row(task, method, hidden, rate, f"{playing / seconds:.0%}", figure(other))


if __name__ == "__main__":
    main()
