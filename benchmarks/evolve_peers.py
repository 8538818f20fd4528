"""Time to the solved threshold, beside evosax + gymnax with the same method, network, population and episodes.

python -m benchmarks.evolve_peers [--population 128] [--episodes 16] [--seeds 5]

Each task gets a new process, and each side's first solve in it counts compilation. Imports are left out. Both start
CMA-ES from zero with the same observation scaling, and stop by the same rule. Times are medians over the seeds.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median

import gymnasium

import toddle
from benchmarks.table import figure, header, row

TASKS = ("Acrobot-v1", "MountainCar-v0")
SIGMA, MOST_GENERATIONS = 1.0, 1000


def toddle_solve(task, threshold, population, episodes, seed):
    """The run, and the seconds from the call to the last generation, with the engine's start and compilation."""
    settings = {"population": population, "guesses": 0, "sigma": SIGMA, "restarts": False}
    limits, moments = {"target": threshold, "generations": MOST_GENERATIONS}, [time.perf_counter()]
    run = toddle.evolve(
        task,
        settings=settings,
        episodes=episodes,
        seed=seed,
        quiet=True,
        callback=lambda _: moments.append(time.perf_counter()),
        **limits,
    )
    confirming = run.summary["search_seconds"] - run.history["seconds"][-1]
    return run, moments[-1] - moments[0] + confirming


def measure(task, population, episodes, seeds):
    """For each side: the start-up that its first solve paid, and each seed's seconds and generations once warm."""
    import evosax.algorithms  # noqa: F401
    import gymnax  # noqa: F401

    import toddle.api.evolve
    import toddle.engines.compiled.native
    import toddle.engines.compiled.scheduler  # noqa: F401
    from benchmarks.peers.evosax_cma import Solver

    spec = gymnasium.spec(task)
    runs, walls = zip(
        *(toddle_solve(task, spec.reward_threshold, population, episodes, s) for s in range(seeds)), strict=True
    )
    assert all(run.summary["stopped_by"] == "target" for run in runs)
    ours = [(run.summary["search_seconds"], run.summary["generations"]) for run in runs]

    began = time.perf_counter()
    solver = Solver(task, runs[0].policy.architecture, spec.max_episode_steps, population, episodes, SIGMA)
    solver.solve(0, runs[0].policy.scaling, spec.reward_threshold, MOST_GENERATIONS)
    cold = time.perf_counter() - began
    theirs = [
        solver.solve(seed, run.policy.scaling, spec.reward_threshold, MOST_GENERATIONS) for seed, run in enumerate(runs)
    ]
    return (walls[0] - ours[0][0], ours), (cold - theirs[0][0], theirs)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in {"population": 128, "episodes": 16, "seeds": 5}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    asked = parser.parse_args()
    title = f"Seconds to the solved threshold: CMA-ES, population {asked.population}, {asked.episodes} episodes"
    header(title, "Task", "Compilation", "toddle", "evosax + gymnax", "Ratio", "Generations")
    for task in TASKS:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            sides = process.submit(measure, task, asked.population, asked.episodes, asked.seeds).result()
        generations = " and ".join(figure(median(count for _, count in solves)) for _, solves in sides)
        for counted in (False, True):
            ours, theirs = (counted * start + median(seconds for seconds, _ in solves) for start, solves in sides)
            cells = figure(ours), figure(theirs), f"{figure(theirs / ours)}x", generations
            row(task, "counted" if counted else "left out", *cells)


if __name__ == "__main__":
    main()
