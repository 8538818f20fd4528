"""The biped's camera: chasing and judging distance from rendered pixels, the vision step's time, and rehearsals.

python -m benchmarks.vision [chase] [distance] [step] [floor] [beat] [--chaser RUN] [--blind RUN] [--ranger RUN]
"""

import argparse
import sys
import tempfile
import time
from contextlib import chdir
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import gymnasium
import numpy as np

import toddle
from toddle.api.load import as_policy
from toddle.biped.ids import CHASE, RANGE
from toddle.biped.robot import Robot
from toddle.biped.rules.body import MOVE_SECONDS
from toddle.biped.rules.ranging import trigonometry_mm
from toddle.biped.sight.own_view import OwnView
from toddle.biped.sight.pixels import PixelEye
from toddle.core.randomness import Stream
from toddle.engines.choose import open_engine
from toddle.experiments.champion import fresh_batch
from toddle.tasks.resolve import resolve_task

BANDS_MM = (200, 500, 1000, 1500)
MOVES = 60
sys.path.append(str(Path(__file__).parent.parent / "tests"))


def chase(given: argparse.Namespace) -> None:
    """Every row has the same bodies and balls. The control is a policy that was evolved with `camera=blind`."""
    rows = [("The chaser", given.chaser, camera) for camera in ("rendered", "model", "blind")]
    rows += [("Evolved blind", given.blind, "blind")] if given.blind else []
    print("| Policy | Camera | Reached | To the left | To the right | Falls | Median moves to the ball |")
    print("|---|---|---|---|---|---|---|")
    for label, policy, camera in rows:
        batch = fresh_batch(as_policy(policy), 0, Stream.EVALUATION, given.episodes)
        with open_engine(resolve_task(CHASE, {"camera": camera}), "mujoco", None) as engine:
            # Without `real`, the engine does not play the model's episodes a second time from pixels.
            played = engine.play(replace(batch, real=False))
        found = {name: values[0] for name, values in played.metrics.items()}
        reached, left = found["reached"] == 1, found["ball_left_mm"] > 0
        shares = " | ".join(
            f"{flags.mean():.1%}" for flags in (reached, reached[left], reached[~left], found["fallen"])
        )
        moves = f"{np.median(found['moves'][reached]):.0f}" if reached.any() else ""
        print(f"| {label} | {camera} | {shares} | {moves} |")


def distance(given: argparse.Namespace) -> None:
    """Each judgement counts once. Trigonometry is given the very observations that the network was."""
    policy, rows = as_policy(given.ranger), []
    with gymnasium.make(RANGE, camera="rendered") as env:
        for seed in range(given.episodes):
            (observation, info), ended = env.reset(seed=seed), False
            policy.reset()
            while not ended:
                action = policy.act(observation)
                rows.append([info["wall_mm"], action[0], *observation])
                observation, _, terminated, truncated, info = env.step(action)
                ended = terminated or truncated
        robot = env.unwrapped.robot
    table = np.array(rows)
    true, judged, observed = table[:, 0], table[:, 1], table[:, 2:]
    bands = [(BANDS_MM[0], BANDS_MM[-1]), *pairwise(BANDS_MM)]
    within = [(near <= true) & (true <= far) for near, far in bands]
    print("| Median error | " + " | ".join(f"{near / 1000:g} to {far / 1000:g} m" for near, far in bands), end="")
    print(" | 90th percentile, 0.2 to 1.5 m |\n" + "|---" * (len(bands) + 2) + "|")
    for label, guesses in {
        "The ranger": judged,
        "Trigonometry": trigonometry_mm(observed, robot),
        "Trigonometry, with the accelerometer's pitch": trigonometry_mm(observed, robot, use_accelerometer=True),
    }.items():
        errors = np.abs(guesses / true - 1)
        medians = " | ".join(f"{np.median(errors[inside]):.1%}" for inside in within)
        print(f"| {label} | {medians} | {np.percentile(errors[within[0]], 90):.1%} |")
    print(f"\n{within[0].sum():,} judgements in {given.episodes} episodes.")


def step(given: argparse.Namespace) -> None:
    """From a frame to a `Sight`, in processor time."""
    with gymnasium.make(CHASE) as env:
        body = env.unwrapped.bodies(given.episodes, 1)
        body.choose(np.arange(given.episodes, dtype=np.uint64))
        body.stand()
    view = OwnView(body.robot)
    frames = [view.frame(body, row) for row in range(given.episodes)]
    view.close()
    times = []
    for frame in frames:
        eye, began = PixelEye(body.robot, lambda _, frame=frame: frame), time.thread_time()
        eye.look(np.ones(1, bool))
        times.append(1000 * (time.thread_time() - began))
    print("| The vision step | Median | Slowest |\n|---|---|---|")
    print(f"| {len(frames)} frames | {np.median(times):.2f} ms | {max(times):.2f} ms |")


def floor(given: argparse.Namespace) -> None:
    """`toddle robot run --rehearse`, where the robot has to tell for itself that it has arrived."""
    runs = [toddle.run_robot(given.chaser, rehearse=True, seed=seed, quiet=True) for seed in range(given.episodes // 4)]
    gaps = [run["metrics"]["true_ball_mm"] for run in runs if run["ended_by"] == "ball"]
    low, median, high = np.percentile(gaps, [10, 50, 90])
    print("| Rehearsals | Stopped at the ball | True distance then | Its middle 80% |\n|---|---|---|---|")
    print(f"| {len(runs)} | {len(gaps)} | {median:.0f} mm | {low:.0f} to {high:.0f} mm |")


def beat(_: argparse.Namespace) -> None:
    """The real command in real time, on fake wires and a fake camera."""
    import wired

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("robot.toml").write_text(Robot().toml(), encoding="utf-8")
        run = wired.walk_in_real_time(MOVES, "chaser")
    late = 1000 * np.abs(np.array(run["moves"]) - run["moves"][0] - MOVE_SECONDS * np.arange(MOVES))
    loaded = " and ".join(sorted({"numba", "mujoco"} & set(run["modules"]))) or "neither"
    print("| `toddle robot run chaser` | Off the beat at most | At the last move | Memory | Numba or MuJoCo |")
    print(
        "|---" * 5
        + f"|\n| {MOVES} moves | {late.max():.1f} ms | {late[-1]:.1f} ms | {run['peak_mb']:.0f} MB | {loaded} |"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (chase, distance, step, floor, beat)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"any of {', '.join(parts)}")
    parser.add_argument("--chaser", default="chaser", help="a run or policy.json; by default the shipped one")
    parser.add_argument("--ranger", default="ranger", help="likewise")
    parser.add_argument("--blind", help="a run or policy.json that was evolved with --env-arg camera=blind")
    parser.add_argument("--episodes", type=int, default=200)
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments)
        print()
