"""What the default search scores on MuJoCo robots in a given time, beside published scores.

python -m benchmarks.locomotion [TASK ...] [--seeds N] [--seconds S]

Every score is the mean of 100 fresh episodes of real MuJoCo.
"""

import argparse
from statistics import median

import toddle
from benchmarks.table import figure, header, row
from toddle.robots.walking import Walking

EPISODES = 100
# The seconds, and the best published scores of PPO and of any deep method, on earlier versions of the tasks.
TASKS = {
    "Swimmer-v5": (30, 282, 366),
    "Hopper-v5": (120, 2609, 3754),
    "Walker2d-v5": (120, 3589, 5007),
    "HalfCheetah-v5": (120, 5819, 12_139),
    "Ant-v5": (600, 3258, 5850),
    "Humanoid-v5": (600, 787, 7239),
    "toddle/BipedWalk-v0": (60, "", ""),
}


def evolved(task, seconds, seed):
    """The champion's score, the search's steps, and a few words on the champion."""
    # A threshold does not steer the search, and showing that one is met takes about a thousand more real episodes.
    run = toddle.evolve(task, seconds=seconds, seed=seed, final_episodes=EPISODES, threshold=1e9, quiet=True)
    score, walking = run.summary["champion"]["score"], Walking.of(run.store)
    gait = f" ({walking.distance:.3f} m, {walking.fallen.mean():.0%} falls)" if walking else ""
    engine = "" if run.summary["engine"] == "native" else f" on {run.summary['engine']}"
    return score, run.summary["total_steps"], f"{score:,.1f}{gait}{engine}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", default=list(TASKS), help="or a robot's file, with --seconds")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seconds", type=float)
    asked = parser.parse_args()
    seeds = range(asked.first_seed, asked.first_seed + asked.seeds)
    columns = "Task", "Seconds", "Median", "Each seed", "Million steps", "Best PPO", "Best deep RL"
    header("Scores in real MuJoCo", *columns)
    for task in asked.tasks:
        seconds, *published = TASKS.get(task, (300, "", ""))
        seconds = asked.seconds or seconds
        scores, steps, each = zip(*(evolved(task, seconds, seed) for seed in seeds), strict=True)
        row(task, f"{seconds:g}", f"{median(scores):,.1f}", "; ".join(each), figure(median(steps) / 1e6), *published)


if __name__ == "__main__":
    main()
