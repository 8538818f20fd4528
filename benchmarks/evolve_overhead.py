"""How much of a search's time goes to anything but the engine: the searcher, the bookkeeping and the checkpoints.

python -m benchmarks.evolve_overhead
"""

import tempfile
import time
from pathlib import Path

import toddle
from benchmarks.table import figure, header, row
from toddle.engines.compiled.native import NativeEngine

SECONDS = 2
CASES = [
    ("Acrobot-v1", "cma"),
    ("Pendulum-v1", "cma"),
    ("Acrobot-v1", "es"),
    ("Acrobot-v1", "ars"),
    ("CartPole-v1", "microbial"),
]


def measure(task, method, folder):
    """The summary, and the seconds that the engine had played when the last generation ended."""
    playing, totals, play = [0.0], [], NativeEngine.play

    def timed(engine, batch):
        began = time.perf_counter()
        outcome = play(engine, batch)
        playing[0] += time.perf_counter() - began
        return outcome

    NativeEngine.play = timed
    try:
        options = {"method": method, "seconds": SECONDS, "seed": 0, "out": folder, "report": False, "quiet": True}
        return toddle.evolve(task, callback=lambda _: totals.append(playing[0]), **options).summary, totals[-1]
    finally:
        NativeEngine.play = play


def main():
    columns = "Task", "Method", "Million steps a second", "Time in the engine", "Other µs a generation"
    header(f"The first {SECONDS} s of a default search", *columns)
    for task, method in CASES:
        with tempfile.TemporaryDirectory() as folder:
            summary, playing = measure(task, method, Path(folder))
        seconds = summary["search_seconds"]
        other = (seconds - playing) / summary["generations"] * 1e6
        row(task, method, figure(summary["total_steps"] / seconds / 1e6), f"{playing / seconds:.0%}", figure(other))


if __name__ == "__main__":
    main()
