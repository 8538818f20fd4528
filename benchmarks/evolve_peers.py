"""Time to the solved threshold, beside evosax + gymnax with the same method, network, population and episodes.

python -m benchmarks.evolve_peers [--population 128] [--episodes 16] [--seeds 5]

Each task gets a new process, and each side's first solve in it gives the cost of compilation. Both start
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
COUNTED = {"the search": (0, 0), "and compilation": (0, 1), "and loading libraries": (1, 1)}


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


def load_toddle():
    from numba.core.registry import cpu_target

    import toddle.api.evolve
    import toddle.engines.compiled.native  # noqa: F401

    cpu_target.target_context.refresh()  # Numba imports most of itself only now


def load_peer():
    import evosax.algorithms  # noqa: F401
    import gymnax  # noqa: F401

    from benchmarks.peers.evosax_cma import jnp

    jnp.zeros(1).block_until_ready()  # starts XLA


def measure(task, population, episodes, seeds):
    """For each side: the seconds of loading and of compiling, and each seed's seconds and generations once warm."""
    spec, began = gymnasium.spec(task), time.perf_counter()
    load_toddle()
    own_loading = time.perf_counter() - began
    solved = [toddle_solve(task, spec.reward_threshold, population, episodes, seed) for seed in range(seeds)]
    assert all(run.summary["stopped_by"] == "target" for run, _ in solved)
    ours = [(run.summary["search_seconds"], run.summary["generations"]) for run, _ in solved]
    policies = [run.policy for run, _ in solved]

    began = time.perf_counter()
    from benchmarks.peers.evosax_cma import Solver

    load_peer()
    loaded, goal = time.perf_counter(), (spec.reward_threshold, MOST_GENERATIONS)
    solver = Solver(task, policies[0].architecture, spec.max_episode_steps, population, episodes, SIGMA)
    solver.solve(0, policies[0].scaling, *goal)
    cold = time.perf_counter() - loaded
    theirs = [solver.solve(seed, policy.scaling, *goal) for seed, policy in enumerate(policies)]
    return (own_loading, solved[0][1] - ours[0][0], ours), (loaded - began, cold - theirs[0][0], theirs)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in {"population": 128, "episodes": 16, "seeds": 5}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    asked = parser.parse_args()
    title = f"Seconds to the solved threshold: CMA-ES, population {asked.population}, {asked.episodes} episodes"
    header(title, "Task", "Counted", "toddle", "evosax + gymnax", "Ratio", "Generations")
    for task in TASKS:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            sides = process.submit(measure, task, asked.population, asked.episodes, asked.seeds).result()
        generations = " and ".join(figure(median(count for _, count in solves)) for *_, solves in sides)
        for counted, (loads, compiles) in COUNTED.items():
            ours, theirs = (
                loads * loading + compiles * compiling + median(spent for spent, _ in solves)
                for loading, compiling, solves in sides
            )
            row(task, counted, figure(ours), figure(theirs), f"{figure(theirs / ours)}x", generations)


if __name__ == "__main__":
    main()
