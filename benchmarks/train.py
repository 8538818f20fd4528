"""What `train` scores in a given time, and how many steps a second it learns from.

python -m benchmarks.train [scores] [classics] [rates] [--tasks TASK ...] [--seeds N]

A score is the mean of 100 fresh episodes of the stored policy in real MuJoCo, and seconds are `search_seconds`.
The rates include Stable-Baselines3 if the `sb3` extra is installed.
"""

import argparse
import time
from importlib.util import find_spec
from operator import itemgetter
from statistics import median

import toddle
from benchmarks.table import figure, header, row

EPISODES = 100
# The seconds, the score that it must reach, and the goal. The defaults were not tuned on the last three.
TASKS = {
    "Ant-v5": (60, 5850, 7000),
    "Humanoid-v5": (120, 6000, 10_000),
    "HalfCheetah-v5": (120, 7000, 12_139),
    "Walker2d-v5": (60, 5007, 7000),
    "Hopper-v5": (30, 3300, 3754),
    "Swimmer-v5": (30, "", ""),
    "Reacher-v5": (30, "", ""),
    "HumanoidStandup-v5": (60, "", ""),
}
CLASSICS, CLASSIC_SECONDS = ("CartPole-v1", "Acrobot-v1"), 5
RATE_TASK, RATE_UPDATES = "HalfCheetah-v5", 100
RATE_SETTINGS = {"environments": 512, "horizon": 32, "epochs": 4, "minibatches": 8, "critic_width": 64}
COLUMNS = "Task", "Seconds", "Median", "Each seed", "Million steps", "Must", "Goal"


def score_row(task, seconds, seeds, *targets):
    # A threshold does not steer the search, and showing that one is met takes about a thousand more real episodes.
    options = {"seconds": seconds, "final_episodes": EPISODES, "threshold": 1e9, "quiet": True}
    summaries = [toddle.train(task, seed=seed, **options).summary for seed in seeds]
    scores = [summary["champion"]["score"] for summary in summaries]
    each = [
        f"{x:,.1f}" + f" on {y['engine']}" * (y["engine"] != "native") for x, y in zip(scores, summaries, strict=True)
    ]
    steps = median(summary["total_steps"] for summary in summaries)
    row(task, seconds, f"{median(scores):,.1f}", "; ".join(each), figure(steps / 1e6), *targets)


def scores(asked, seeds):
    header("train, in real MuJoCo", *COLUMNS)
    for task in asked.tasks:
        seconds, *targets = TASKS.get(task, (60, "", ""))
        score_row(task, seconds, seeds, *targets)


def classics(_, seeds):
    header(f"train, for {CLASSIC_SECONDS} seconds", "Task", "Threshold", "Each seed", "Solved")
    for task in CLASSICS:
        summaries = [toddle.train(task, seconds=CLASSIC_SECONDS, seed=seed, quiet=True).summary for seed in seeds]
        champions = [summary["champion"] for summary in summaries]
        solved = f"{sum(champion['solved'] for champion in champions)} of {len(champions)}"
        row(task, summaries[0]["threshold"], "; ".join(f"{champion['score']:.1f}" for champion in champions), solved)


def own_rate(workers):
    options = {"settings": RATE_SETTINGS, "hidden": (64, 64), "engine": "native", "final_episodes": 1, "threshold": 1e9}
    summary = toddle.train(RATE_TASK, generations=RATE_UPDATES, workers=workers, seed=0, quiet=True, **options).summary
    return summary["total_steps"] / summary["search_seconds"]


def sb3_rate(workers):
    """Its default networks have the same shape as toddle's."""
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import VecNormalize

    torch.set_num_threads(workers)
    environments, horizon, epochs, minibatches = itemgetter("environments", "horizon", "epochs", "minibatches")(
        RATE_SETTINGS
    )
    envs = VecNormalize(toddle.to_sb3(toddle.make_vec(RATE_TASK, environments, engine="native", workers=workers)))
    steps = environments * horizon
    model = PPO("MlpPolicy", envs, n_steps=horizon, n_epochs=epochs, batch_size=steps // minibatches, device="cpu")
    model.learn(steps)
    began = time.perf_counter()
    model.learn(steps * RATE_UPDATES // 5)
    seconds = time.perf_counter() - began
    envs.close()
    return model.num_timesteps / seconds


def rates(*_):
    header(f"Steps learnt from in a second, on {RATE_TASK}", "Learner", "One core", "Two cores", "Ratio")
    peers = {"Stable-Baselines3 on make_vec": sb3_rate} if find_spec("stable_baselines3") else {}
    for name, rate in ({"toddle train": own_rate} | peers).items():
        one, two = rate(1), rate(2)
        row(name, figure(one), figure(two), figure(two / one))


PARTS = {"rates": rates, "classics": classics, "scores": scores}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=PARTS)
    parser.add_argument("--tasks", nargs="+", default=list(TASKS))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    for part in arguments.parts or PARTS:
        PARTS[part](arguments, range(arguments.seeds))
