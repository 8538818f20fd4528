"""The biped: its engine beside bare MuJoCo, a walker at smaller time steps, and the paper's whole experiment.

python -m benchmarks.biped [rate] [steps] [paper] [--policy RUN]
"""

import argparse
import time

import mujoco.batch
import numpy as np

import toddle
from toddle.biped import WALKER
from toddle.core.randomness import Stream
from toddle.engines.choose import open_engine
from toddle.engines.rollout import roll_out
from toddle.experiments.champion import fresh_batch
from toddle.tasks.resolve import resolve_task

WALK = "toddle/BipedWalk-v0"
PAPER_NETWORKS = ((), (5,), (15,), (5, 5), (5, 5, 5))


def rate(policy: toddle.Policy) -> None:
    """Bare MuJoCo makes the same moves, with no sensors, networks or variation. Each is the best of three turns."""
    task = resolve_task(WALK)
    model, steps = (body := task.make_env().unwrapped.body).model, body.steps
    targets = np.radians(np.tile(roll_out(task, policy, 0).observations[:, :4], 2))
    with open_engine(task, "mujoco", None) as engine:
        episodes = 128 * engine.workers
        batch, bare = (
            fresh_batch(policy, 0, Stream.EVALUATION, episodes),
            mujoco.batch.Batch(model, episodes, engine.workers),
        )

        def step_bare() -> int:
            bare.reset()
            for target in targets:
                bare.ctrl = target
                bare.step(nstep=steps)
            return episodes * len(targets)

        # Standing before the first move takes as long as a move.
        players = {
            "`mujoco.batch.Batch`": step_bare,
            "mujoco engine": lambda: engine.play(batch).steps.sum() + episodes,
        }
        best = dict.fromkeys(players, 0.0)
        for name, play in [*players.items()] * 3:
            began = time.perf_counter()
            best[name] = max(best[name], play() / (time.perf_counter() - began))
    print(f"| On {engine.workers} cores | Physics steps a second | Episodes a second | Ratio |\n|---|---|---|---|")
    for name, moves in best.items():
        print(
            f"| {name} | {moves * steps:,.0f} | {moves / len(targets):.0f} | {moves / next(iter(best.values())):.2f} |"
        )


def steps(policy: toddle.Policy) -> None:
    print("| Time step | Median on 200 bodies | Middle 80% | Falls | Of the default's |\n|---|---|---|---|---|")
    medians = []
    for timestep in (0.005, 0.00125):
        with open_engine(resolve_task(WALK, {"timestep": timestep}), "mujoco", None) as engine:
            outcome = engine.play(fresh_batch(policy, 0, Stream.EVALUATION, 200))
        low, median, high = np.percentile(outcome.returns, [10, 50, 90])
        medians.append(median)
        falls, kept = outcome.metrics["fallen"].mean(), median / medians[0]
        print(f"| {1000 * timestep:g} ms | {median:.0f} mm | {low:.0f} to {high:.0f} mm | {falls:.1%} | {kept:.0%} |")


def paper(_: toddle.Policy) -> None:
    """Five networks, three trials each, one run after another on real MuJoCo. The time includes the champions."""
    began, options = time.perf_counter(), {"method": "microbial", "generations": 150, "episodes": 1, "quiet": True}
    options["engine"] = "mujoco"
    summaries = [
        toddle.evolve("toddle/Biped-v0", hidden=hidden, seed=seed, scale_observations=False, **options).summary
        for hidden in PAPER_NETWORKS
        for seed in range(3)
    ]
    episodes, moves = (sum(summary[key] for summary in summaries) for key in ("total_episodes", "total_steps"))
    print("| The paper's experiment | Robot time | Simulated in |\n|---|---|---|")
    print(f"| {episodes:,} episodes | {0.3 * moves / 3600:.1f} hours | {time.perf_counter() - began:.0f} s |")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (rate, steps, paper)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"any of {', '.join(parts)}")
    parser.add_argument("--policy", default=WALKER, help="a run or policy.json; by default the shipped walker")
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](toddle.Policy.load(arguments.policy))
        print()
