"""`toddle robot adapt` on 30 bodies that its map never met, in rehearsal, beside four other ways to get a gait.

python -m benchmarks.adapt [WAY ...] [--bodies N] [--budget EPISODES] [--keep FOLDER]

Every gait is judged alike: by its mean true distance on that body in real MuJoCo, which a fall forfeits.
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import toddle
from benchmarks.other_bodies import KINDS, other_bodies
from benchmarks.table import header, row
from toddle.biped import WALKER
from toddle.biped.commands.adapt import GAITS

TASK, TRIALS, JUDGING_EPISODES = "toddle/BipedWalk-v0", 15, 10


def walker(robot: Path, seed: int, budget: int) -> tuple[toddle.Policy, list[float]]:
    """Each way gives its gait, and for each of its trials on the floor whether the robot fell."""
    return toddle.Policy.load(WALKER), []


def evolution(robot: Path, seed: int, budget: int) -> tuple[toddle.Policy, list[float]]:
    """A search in a simulation of this very body, which nobody has for a real robot."""
    options = {"mirror": True, "episodes": 1, "budget": budget, "final_episodes": JUDGING_EPISODES}
    return toddle.evolve(TASK, env_args={"robot": robot}, seed=seed, quiet=True, **options).policy, []


def adapt(robot: Path, seed: int, budget: int) -> tuple[toddle.Policy, list[float]]:
    run = toddle.adapt_robot(rehearse=True, robot=robot, trials=TRIALS, final_episodes=1, seed=seed, quiet=True)
    return run.policy, run.store.table("trials")["fallen"][: run.summary["total_episodes"]].tolist()


def random_elites(robot: Path, seed: int, budget: int) -> tuple[toddle.Policy, list[float]]:
    archive = toddle.load_archive(GAITS)
    policies = list(map(archive.policy, np.random.default_rng(seed).choice(len(archive), TRIALS, replace=False)))
    walks = [toddle.run_robot(policy, rehearse=True, robot=robot, seed=seed, quiet=True) for policy in policies]
    return policies[np.argmax([walk["fitness"] or 0 for walk in walks])], [walk["metrics"]["fallen"] for walk in walks]


def paper(robot: Path, seed: int, budget: int) -> tuple[toddle.Policy, list[float]]:
    """The paper's search, with the floor's default score."""
    run = toddle.evolve_robot(rehearse=True, robot=robot, seed=seed, quiet=True)
    return run.policy, run.store.table("trials")["fallen"].tolist()


WAYS = {way.__name__: way for way in (walker, adapt, random_elites, paper, evolution)}


def result(way: str, number: int, folder: Path, budget: int) -> dict[str, float]:
    """One way on one body. A result that the folder holds is not measured again."""
    if not (file := folder / f"{way}-{number}.json").exists():
        policy, falls = WAYS[way](robot := folder / f"robot-{number}.toml", number, budget)
        body = {"robot": robot, "body_version": 2}
        judged = toddle.evaluate(policy, env_args=body, engine="mujoco", episodes=JUDGING_EPISODES, seed=0, quiet=True)
        found = {"mm": judged["score"], "falls": judged["metrics"]["fallen"]}
        file.write_text(json.dumps(found | {"trials": len(falls), "trial_falls": float(np.nansum(falls))}))
    return json.loads(file.read_text())


def measure(ways: list[str], count: int, folder: Path, budget: int) -> None:
    bodies = other_bodies(count)
    for number, (_, robot) in enumerate(bodies):
        (folder / f"robot-{number}.toml").write_text(robot.toml(), encoding="utf-8")
    found = {way: [result(way, number, folder, budget) for number in range(count)] for way in ways}
    columns = {way: {key: np.array([one[key] for one in found[way]]) for key in found[way][0]} for way in ways}
    names = "Trials", "Trials that fell", "Distance", "Gaits that ever fall", "Of evolution's", "Gap closed"
    header(f"Medians over {count} bodies. Evolution has {budget:,} episodes", "Way", *names)
    for way, own in columns.items():
        fell = f"{own['trial_falls'].sum() / own['trials'].sum():.0%}" if own["trials"].any() else ""
        cells = f"{np.median(own['trials']):.0f}", fell, f"{np.median(own['mm']):.0f} mm", f"{(own['falls'] > 0).sum()}"
        row(way, *cells, *_beside_evolution(own["mm"], columns))
    header("Median millimetres by kind of body", "Kind", *ways)
    for kind in KINDS[:count]:
        among = np.array([kind == its_kind for its_kind, _ in bodies])
        row(kind, *(f"{np.median(columns[way]['mm'][among]):.0f}" for way in ways))


def _beside_evolution(distances: np.ndarray, columns: dict[str, dict[str, np.ndarray]]) -> tuple[str, str]:
    """Medians of each body's ratios. Only a body on which evolution beats the walker has a gap to close."""
    if not {"walker", "evolution"} <= columns.keys():
        return "", ""
    low, high = columns["walker"]["mm"], columns["evolution"]["mm"]
    closed = ((distances - low) / (high - low))[high > low]
    return f"{np.median(distances / high):.0%}", f"{np.median(closed):.0%} on {len(closed)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ways", nargs="*", help=f"any of {', '.join(WAYS)}, or by default all")
    parser.add_argument("--bodies", type=int, default=30)
    parser.add_argument("--budget", type=int, default=40_000, help="episodes of evolution on each body")
    parser.add_argument("--keep", type=Path, help="a folder that keeps each result, so that a second run reuses it")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        (kept := arguments.keep or Path(scratch)).mkdir(exist_ok=True)
        measure(arguments.ways or list(WAYS), arguments.bodies, kept, arguments.budget)
