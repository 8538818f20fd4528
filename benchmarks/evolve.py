"""What evolution scores, beside the best of the RL Baselines3 Zoo. Each figure is a median over seeds.

python -m benchmarks.evolve [TASK ...] [--seeds N] [--seconds S]

Without tasks, the five classic ones run with default settings for 20 s a seed. Their champions are then played in the
real Gymnasium environment too. LunarLander-v3 runs to a target.
"""

import argparse
from statistics import median

import toddle
from benchmarks.table import figure, header, row

CLASSIC = {"seconds": 20, "final_episodes": 10_000}
# The Zoo's best, the seeds, and the options. Its figures are on earlier versions of some tasks.
TASKS = {
    "CartPole-v1": (500, 5, CLASSIC),
    "MountainCar-v0": (-100.8, 5, CLASSIC),
    "MountainCarContinuous-v0": (96.7, 5, CLASSIC),
    "Pendulum-v1": (-151.9, 5, CLASSIC),
    "Acrobot-v1": (-69.1, 5, CLASSIC),
    "LunarLander-v3": (242, 3, {"target": 270, "seconds": 600}),
}
REAL_EPISODES = 500


def measure(task, seeds, options):
    runs = [toddle.evolve(task, seed=seed, quiet=True, **options) for seed in range(seeds)]
    scores = [run.summary["champion"]["score"] for run in runs]
    middle, real = runs[sorted(range(seeds), key=scores.__getitem__)[seeds // 2]], "the same"
    if middle.summary["engine"] != "gym":
        scored = toddle.evaluate(middle, engine="gym", episodes=REAL_EPISODES, seed=0, quiet=True)
        real = f"{scored['score']:.1f} ± {scored['high'] - scored['score']:.1f}"
    steps, seconds = (median(run.summary[name] for run in runs) for name in ("total_steps", "search_seconds"))
    spent = figure(steps / 1e6), figure(seconds)
    return f"{median(scores):.1f}", ", ".join(f"{score:.1f}" for score in scores), real, *spent


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", default=[task for task in TASKS if TASKS[task][2] is CLASSIC])
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--seconds", type=float)
    asked = parser.parse_args()
    if unknown := set(asked.tasks) - set(TASKS):
        parser.error(f"{', '.join(unknown)}: choose from {', '.join(TASKS)}")
    columns = "Task", "Zoo's best", "Median", "Each seed", "Median champion in Gymnasium", "Million steps", "Seconds"
    header("Champions' scores on fresh episodes", *columns)
    for task in asked.tasks:
        zoo, seeds, options = TASKS[task]
        options = options | {"seconds": asked.seconds or options["seconds"]}
        row(task, zoo, *measure(task, asked.seeds or seeds, options))


if __name__ == "__main__":
    main()
