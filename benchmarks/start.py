"""How long `evolve` takes to finish its first generation, with an empty cache and then again with a full one.

python -m benchmarks.start [TASK ...]

Each start is a new process, with a seed of its own. CPU seconds include those of LLVM's process and of any workers.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.table import figure, header, row

PUP = str(Path(__file__).parents[1] / "examples/robots/pup.xml")
TASKS = "Humanoid-v5", "Ant-v5", "Hopper-v5", "toddle/BipedWalk-v0", PUP, "FrozenLake-v1", "CartPole-v1"
SCRIPT = """
import sys, time
import psutil, toddle
from toddle.core.garbage import collecting_seldom

def arrive(generation):
    own = psutil.Process()
    print(time.time(), sum(sum(each.cpu_times()[:4]) for each in [own, *own.children(recursive=True)]))
    return True

with collecting_seldom():
    toddle.evolve(sys.argv[1], seed=int(sys.argv[2]), callback=arrive, final_episodes=2, quiet=True)
"""


def start(task, seed, cache):
    """Return the seconds to the end of the first generation, by the clock and of the CPU."""
    began, environment = time.time(), os.environ | {"TODDLE_CACHE": cache}
    said = subprocess.check_output([sys.executable, "-c", SCRIPT, task, str(seed)], env=environment, text=True)
    arrived, cpu = map(float, said.split()[-2:])
    return arrived - began, cpu


def main(tasks):
    start("CartPole-v1", 0, "off")  # Python and Numba keep what they compile beside toddle's source.
    columns = "First, s", "Second, s", "Ratio", "First, CPU s", "Second, CPU s", "Ratio"
    header("The first and the second start", "Task", *columns)
    for task in tasks:
        with tempfile.TemporaryDirectory() as cache:
            pairs = zip(start(task, 1, cache), start(task, 2, cache), strict=True)
        cells = [cell for first, second in pairs for cell in (figure(first), figure(second), f"{second / first:.2f}")]
        row(task.replace(PUP, "pup.xml"), *cells)


if __name__ == "__main__":
    main(sys.argv[1:] or TASKS)
