"""What `auto` costs on a small job, beside `--engine gym`. It should take at most twice as long, plus 2 s.

python -m benchmarks.choice [--samples 100] [--episodes 1] [--cpu] [TASK ...]

Each guess run is a new process with an empty cache, and writes no report. A name may be any part of a task's. With
`--cpu`, times are CPU seconds, which a busy machine disturbs less.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

from benchmarks.packages import PACKAGES, load
from benchmarks.table import figure, header, row

GYMNASIUMS = """LunarLander-v3 BipedalWalker-v3 Hopper-v5 HalfCheetah-v5 Ant-v5 Pusher-v5 Humanoid-v5
HumanoidStandup-v5"""
PUP = str(Path(__file__).parents[1] / "examples/robots/pup.xml")
TASKS = {name: (module, options) for (_, module), tasks in PACKAGES.items() for name, options in tasks.items()}
TASKS |= {name: ("gymnasium", {}) for name in GYMNASIUMS.split()} | {"pup.xml": ("mujoco", {"task": PUP})}
SCRIPT = "import sys; from benchmarks.choice import play; play(*sys.argv[1:])"


def play(name, engine, samples, episodes):
    import toddle
    from toddle.core.garbage import collecting_seldom

    module, options = TASKS[name]
    load(module)
    with collecting_seldom():
        run = toddle.guess(**{"task": name} | options, engine=engine, samples=samples, episodes=episodes, seed=1)
    print(run.summary["engine"])


def cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def timed(clock, *arguments):
    """Return the run's seconds, and its engine, which is None if it failed."""
    with tempfile.TemporaryDirectory() as cache:
        began, command = clock(), [sys.executable, "-c", SCRIPT, *arguments]
        done = subprocess.run(command, env=os.environ | {"TODDLE_CACHE": cache}, capture_output=True, text=True)
        return clock() - began, None if done.returncode else done.stdout.split()[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", default=[""])
    parser.add_argument("--samples", default="100")
    parser.add_argument("--episodes", default="1")
    parser.add_argument("--cpu", action="store_true")
    asked = parser.parse_args()
    clock, size = cpu_seconds if asked.cpu else time.perf_counter, (asked.samples, asked.episodes)
    timed(clock, "FrozenLake-v1", "native", "1", "1")  # Python and Numba keep what they compile beside toddle's source.
    header(f"{asked.samples} networks with {asked.episodes} episodes each", "Task", "gym, s", "auto, s", "Took", "Met")
    for name, (module, _) in TASKS.items():
        if any(part in name for part in asked.tasks) and find_spec(module.partition(".")[0]):
            (real, played), (seconds, engine) = (timed(clock, name, each, *size) for each in ("gym", "auto"))
            met = "yes" if seconds <= 2 * real + 2 else "NO"
            row(name, *((figure(real), figure(seconds), engine, met) if played and engine else ["failed"] * 4))


if __name__ == "__main__":
    main()
