"""The robot's software, on the tests' fake wires: distance through the drivers, and the beat and memory of a walk.

python -m benchmarks.robot [distance] [beat]
"""

import argparse
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np

import toddle
from benchmarks.table import header, row
from toddle.biped.robot import Robot
from toddle.biped.rules.body import MOVE_SECONDS

TESTS = Path(__file__).parent.parent / "tests"
BODIES, MOVES = 100, 100
sys.path.append(str(TESTS))


def distance() -> None:
    import wired

    through_drivers = []
    for seed in range(BODIES):
        wires = wired.Wires(wired.simulated_world(seed=seed), setattr)
        toddle.run_robot("walker", quiet=True)
        through_drivers.append(wires.world.body.truth()["distance_mm"][0])
    simulated = [wired.simulated_distance(seed) for seed in range(BODIES)]
    header(f"The shipped walker on {BODIES} bodies", "Played", "Mean distance (mm)", "Ratio")
    for name, values in (("In simulation", simulated), ("Through the drivers", through_drivers)):
        row(name, f"{np.mean(values):.0f}", f"{np.mean(values) / np.mean(simulated):.2f}")


def beat() -> None:
    import wired

    walk = wired.walk_in_real_time(MOVES)
    late = 1000 * (np.array(walk["moves"]) - walk["moves"][0] - MOVE_SECONDS * np.arange(MOVES))
    header(f"`toddle robot run`, {MOVES} moves", "Off the beat at most (ms)", "At the last move (ms)", "Memory (MB)")
    row(f"{np.abs(late).max():.1f}", f"{late[-1]:.1f}", f"{walk['peak_mb']:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="distance, beat, or by default both")
    parts = parser.parse_args().parts or ["distance", "beat"]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("robot.toml").write_text(Robot().toml(), encoding="utf-8")
        for part in parts:
            {"distance": distance, "beat": beat}[part]()
