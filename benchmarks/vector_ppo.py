"""Stable-Baselines3's own PPO on `make_vec` and on real environments, with the same steps, seeds and settings.

python -m benchmarks.vector_ppo [TASK] [--seeds N] [--steps N] [--on toddle DummyVecEnv "toddle, real"]

The seconds include making the environments, and so compiling. A score is the mean of episodes in real MuJoCo.
"""

import argparse
import time
from statistics import mean

import gymnasium
import mujoco
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecNormalize

import toddle
from benchmarks.table import figure, header, row

ENVIRONMENTS, EPISODES = 256, 20
SETTINGS = {
    "n_steps": 32,
    "batch_size": 1024,
    "n_epochs": 5,
    "gamma": 0.98,
    "gae_lambda": 0.92,
    "learning_rate": LinearSchedule(2e-3, 0.0, 1.0),
    "policy_kwargs": {"log_std_init": -1.0},
    "device": "cpu",
}
MAKERS = {
    "toddle": lambda task: toddle.to_sb3(toddle.make_vec(task, ENVIRONMENTS, engine="native", quiet=True)),
    "DummyVecEnv": lambda task: make_vec_env(lambda: gymnasium.make(task), ENVIRONMENTS),
    "toddle, real": lambda task: toddle.to_sb3(toddle.make_vec(task, ENVIRONMENTS, engine="gym")),
}


def train(maker, task, steps, seed):
    """Return the score of the last policy, acting without noise, and the seconds that it took."""
    began = time.perf_counter()
    envs = VecNormalize(MAKERS[maker](task), gamma=SETTINGS["gamma"])
    model = PPO("MlpPolicy", envs, seed=seed, **SETTINGS).learn(steps)
    seconds = time.perf_counter() - began
    envs.close()
    scoring = make_vec_env(lambda: gymnasium.make(task), EPISODES, seed=10**6 + seed)
    scoring = VecNormalize(scoring, training=False, norm_reward=False)
    scoring.obs_rms = envs.obs_rms
    return evaluate_policy(model, scoring, EPISODES)[0], seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", nargs="?", default="HalfCheetah-v5")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--on", nargs="+", choices=MAKERS, default=["toddle", "DummyVecEnv"])
    arguments = parser.parse_args()
    mujoco.set_mju_user_warning(lambda message: None)  # It would warn for each environment.
    torch.set_num_threads(1)  # More threads slow so small a network.
    header(f"PPO on {arguments.task}, {arguments.steps:,} steps", "Environments", "Mean score", "Scores", "Seconds")
    for name in arguments.on:
        runs = [train(name, arguments.task, arguments.steps, 1000 * seed) for seed in range(arguments.seeds)]
        scores, seconds = zip(*runs, strict=True)
        row(name, f"{mean(scores):,.0f}", "; ".join(f"{score:,.0f}" for score in scores), figure(mean(seconds)))
