"""Every command and its Python call as a whole process, on an input and on ten times as much.

python -m benchmarks.commands [NAME ...]

The tasks and networks are not those that the engines were tuned on. Peak memory needs Linux or macOS.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.table import figure, header, row

SWING_UP = f"{Path(__file__).parents[1] / 'examples/swing_up.py'}:SwingUp"
STUDY = """
[options]
task = "MountainCarContinuous-v0"
budget = 2000
final_episodes = 100
[vary]
method = ["cma", "es", "hill-climb"]
"""

# What is sized, the smaller size, the command, and the call. Later rows read the folders that earlier ones wrote.
CASES = {
    "guess": (
        "samples", 30_000,
        "guess CartPole-v1 --hidden 6 --activation relu --samples {n} --out guess{n}",
        "guess('CartPole-v1', hidden=6, activation='relu', samples={n}, out='py-guess{n}')",
    ),
    "guess, gym engine": (
        "samples", 100,
        "guess FrozenLake-v1 --engine gym --samples {n} --no-report",
        "guess('FrozenLake-v1', engine='gym', samples={n})",
    ),
    "evolve": (
        "episodes", 50_000,
        "evolve MountainCar-v0 --hidden 12,6 --budget {n} --out evolve{n}",
        "evolve('MountainCar-v0', hidden=(12, 6), budget={n}, out='py-evolve{n}')",
    ),
    "study": (
        "repeats", 10,
        "study study.toml --seeds {n}",
        "study('study.toml', seeds={n}, out='py-study{n}')",
    ),
    "resume": (
        "samples, doubled", 30_000,
        "resume guess{n} --samples {double} --no-report",
        "resume('py-guess{n}', samples={double}, report=False)",
    ),
    "report": ("samples, doubled", 30_000, "report guess{n}", "write_report('py-guess{n}')"),
    "export, CSV": ("samples, doubled", 30_000, "export guess{n} --out a.csv", "write_export('guess{n}', 'b.csv')"),
    "export, C": ("episodes", 50_000, "export evolve{n} --out a.h", "write_export('evolve{n}', 'b.h')"),
    "eval": ("episodes", 500_000, "eval evolve50000 --episodes {n}", "evaluate('evolve50000', episodes={n})"),
    "replay": ("steps", 50, "replay swing{n} --out a.gif", "replay('swing{n}', 'b.gif')"),
    "robot run": (
        "moves", 3,
        "robot run walker --rehearse --seed 0 --max-steps {n}",
        "run_robot('walker', rehearse=True, seed=0, max_steps={n})",
    ),
    "robot evolve": (
        "tournaments", 10,
        "robot evolve --rehearse --seed 0 --generations {n} --no-report",
        "evolve_robot(rehearse=True, seed=0, generations={n}, report=False, out='py-floor{n}')",
    ),
}  # fmt: skip
UNSIZED = {
    "--help": None,
    "tasks": None,
    "guess CartPole-v0 --no-report": "guess('CartPole-v0')",
    "guess CartPole-v0": "guess('CartPole-v0', out='demo')",
    "guess CartPole-v0 --samples 5e6": None,
    f"check-task {SWING_UP}": f"check_task({SWING_UP!r})",
    "robot check --rehearse": "check_robot(rehearse=True)",
    "robot calibrate --rehearse": "calibrate_robot(rehearse=True)",
}


def measure(*arguments):
    """Seconds, and the peak memory of the largest process."""
    began = time.perf_counter()
    with tempfile.TemporaryFile("w+") as said:
        process = subprocess.Popen([sys.executable, *arguments], stdout=said, stderr=said)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            said.seek(0)
            raise SystemExit(f"{arguments} failed:\n{said.read()}")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return f"{figure(time.perf_counter() - began)} s, {megabytes:.0f} MB"


def both(line, call, **sizes):
    command = measure("-m", "toddle", *line.format(**sizes).split())
    return command, measure("-c", f"import toddle; toddle.{call.format(**sizes)}") if call else ""


def main(names):
    Path("study.toml").write_text(STUDY)
    for steps in (50, 500):  # for `replay`; this also warms the caches
        both(f"guess Pendulum-v1 --samples 100 --max-steps {steps} --out swing{steps} --no-report", None)
    header("Commands with no size", "Command", "Command line", "Python")
    for line, call in UNSIZED.items():
        if not names or line.split()[0] in names:
            row(f"`{line.replace(SWING_UP, 'swing_up.py:SwingUp')}`", *both(line, call))
    header("Commands at two sizes", "Command", "Size", "Command line", "Ten times", "Python", "Ten times")
    for name, (unit, size, line, call) in CASES.items():
        if not names or name in names:
            small, large = (both(line, call, n=n, double=2 * n) for n in (size, 10 * size))
            row(name, f"{size:,} {unit}", small[0], large[0], small[1], large[1])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(sys.argv[1:])
