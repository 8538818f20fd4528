"""Evolution on the floor, in rehearsal: how well its score follows the true distance, and what its searches find.

python -m benchmarks.floor [varied] [walker] [nothing] [--robots N]
"""

import argparse

import numpy as np

import toddle
from benchmarks.table import header, row
from toddle.biped.commands.adapt import GAITS

SEARCHES = {"walker": {"start_from": "walker", "generations": 40}, "nothing": {}}
VARIED_GAITS = 10


def measure(start: str, robots: int) -> None:
    runs = [toddle.evolve_robot(rehearse=True, seed=seed, quiet=True, **SEARCHES[start]) for seed in range(robots)]
    tables = [run.store.table("trials") for run in runs]
    scores, truths, fallen, measured = (
        np.concatenate([table[name] for table in tables]) for name in ("fitness", "distance_mm", "fallen", "measured")
    )
    upright = fallen == 0
    champions = np.array([_walked(run.store.get("champion"), "metric:") for run in runs])
    errors = np.array([run.summary["champion"]["score"] for run in runs]) - champions
    header(f"`toddle robot evolve` from {start}, on {robots} rehearsal robots", "What", "Result")
    row("Trials that fell, and that could not be measured", f"{fallen.mean():.0%}, {1 - measured.mean():.0%}")
    row("Correlation of score and true distance", f"{np.corrcoef(scores[upright], truths[upright])[0, 1]:.2f}")
    row("Largest overstatement by one trial", f"{(scores - truths)[upright & (measured == 1)].max():.0f} mm")
    row("Median error on champions", f"{np.median(np.abs(errors)):.0f} mm")
    row(
        "Champions' true distance: least, median, most",
        ", ".join(f"{mm:.0f}" for mm in np.percentile(champions, [0, 50, 100])),
    )
    if start == "walker":
        walkers = np.array([_walked(run.store.get("origin"), "") for run in runs])
        row("Champions within 10% of the walker, or better", f"{(champions >= 0.9 * walkers).sum()} of {robots}")


def measure_varied(robots: int) -> None:
    """Each robot walks gaits from the shipped map, a third as they are and the rest mutated."""
    archive, random, walks = toddle.load_archive(GAITS), np.random.default_rng(0), []
    for seed in np.repeat(range(robots), VARIED_GAITS):
        policy = archive.policy(random.integers(len(archive)))
        policy.genome += random.choice([0, 0.02, 0.05]) * random.standard_normal(policy.genome.shape)
        walks.append(toddle.run_robot(policy, rehearse=True, seed=int(seed), quiet=True))
    upright = [
        (walk["fitness"] or 0, walk["metrics"]["distance_mm"]) for walk in walks if not walk["metrics"]["fallen"]
    ]
    scores, truths = np.transpose(upright)
    header(f"{len(walks)} varied gaits on {robots} rehearsal robots", "What", "Result")
    row("Trials that fell", f"{1 - len(upright) / len(walks):.0%}")
    row("Trials that could not be measured, and score 0", f"{np.mean([walk['fitness'] is None for walk in walks]):.0%}")
    row("Correlation of score and true distance", f"{np.corrcoef(scores, truths)[0, 1]:.2f}")
    row("Largest overstatement by one trial", f"{(scores - truths).max():.0f} mm")


def _walked(trials: dict[str, np.ndarray], prefix: str) -> float:
    """The mean true distance, which a fall forfeits."""
    return float(np.mean(trials[f"{prefix}distance_mm"] * (1 - trials[f"{prefix}fallen"])))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("starts", nargs="*", help="varied, walker, nothing, or by default all")
    parser.add_argument("--robots", type=int, default=30)
    arguments = parser.parse_args()
    for start in arguments.starts or ["varied", *SEARCHES]:
        if start == "varied":
            measure_varied(arguments.robots)
        else:
            measure(start, arguments.robots)
