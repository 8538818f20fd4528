"""Where the cuda engine starts to win: whole processes with nothing cached, and the speed of their searches.

python -m benchmarks.gpu_choice
"""

import os
import subprocess
import sys
import time

from benchmarks.table import figure, header, row

WORKERS = 2
CASES = [
    ("guess", "CartPole-v0", {"samples": 10_000}),
    ("guess", "Acrobot-v1", {"samples": 500_000}),
    ("guess", "Pendulum-v1", {"hidden": (64, 64), "samples": 50_000}),
    ("guess", "Hopper-v5", {"samples": 100_000}),
    ("guess", "HalfCheetah-v5", {"samples": 3000}),
    ("evolve", "Pendulum-v1", {"generations": 200}),
    ("evolve", "Hopper-v5", {"generations": 100}),
]
ENGINES = ("native", "cuda")


def measure(command, task, options, engine):
    """Return the seconds of a whole process, and the millions of steps a second in its search."""
    options = options | {"engine": engine, "workers": WORKERS, "seed": 0, "quiet": True}
    program = f"""import toddle
summary = toddle.{command}({task!r}, **{options!r}).summary
print(summary["total_steps"] / summary["search_seconds"] / 1e6)"""
    began = time.perf_counter()
    rate = subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"TODDLE_CACHE": "off"})
    return time.perf_counter() - began, float(rate)


def main():
    measure("guess", "CartPole-v0", {"samples": 1}, "native")  # compiles the scheduler
    columns = [f"{engine}: {unit}" for engine in ENGINES for unit in ("seconds", "million steps a second")]
    header(f"Whole processes, with {WORKERS} workers", "Command", "Task", "Options", *columns)
    for case in CASES:
        row(*case, *(figure(number) for engine in ENGINES for number in measure(*case, engine)))


if __name__ == "__main__":
    main()
