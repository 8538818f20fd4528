"""Stable-Baselines3's PPO and SAC with their defaults, trained for a time and scored as toddle's champions are."""

import time

import numpy as np
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

import toddle  # noqa: F401 (registers the biped)

_SCORING_COPIES = 20


class _Clock(BaseCallback):
    def __init__(self, seconds):
        super().__init__()
        self.end = time.perf_counter() + seconds

    def _on_step(self):
        return time.perf_counter() < self.end


def train(method, task, seconds, seed, episodes):
    """The mean return of the last policy, acting without noise, and the steps that it learnt from."""
    env, scoring = make_vec_env(task, seed=seed), make_vec_env(task, _SCORING_COPIES, seed=seed + 1000)
    if method == "PPO":
        # The RL Baselines3 Zoo normalises for PPO on these tasks, and PPO is far worse without it.
        env, scoring = VecNormalize(env), VecNormalize(scoring, training=False, norm_reward=False)
        scoring.obs_rms = env.obs_rms
    model = {"PPO": PPO, "SAC": SAC}[method]("MlpPolicy", env, seed=seed, device="cpu")
    model.learn(10**9, _Clock(seconds))
    returns, _ = evaluate_policy(model, scoring, episodes, return_episode_rewards=True)
    return float(np.mean(returns)), model.num_timesteps
