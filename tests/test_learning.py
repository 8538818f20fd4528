"""Robots learn to walk on compiled physics, as a plain loop in real MuJoCo shows."""

import re
import shlex
from pathlib import Path

import gymnasium
import pytest

import toddle
from toddle.cli import main

pytest.importorskip("mujoco")

ROOT = Path(__file__).parents[1]


def last_infos(env, policy):
    for seed in range(3):
        policy.reset()
        observation, ended = env.reset(seed=seed)[0], False
        while not ended:
            observation, _, terminated, truncated, info = env.step(policy.act(observation))
            ended = terminated or truncated
        yield info


def test_the_readmes_first_command_teaches_its_robot_to_walk(tmp_path, monkeypatch):
    """A count of steps takes the clock's place, so that the machine's speed does not matter."""
    monkeypatch.chdir(ROOT)
    words = shlex.split(re.search(r"^toddle (?!is )(.*)", Path("README.md").read_text("utf-8"), re.M)[1], comments=True)
    shorter = "--seconds 1000 --budget-steps 250000 --max-steps 100 --final-episodes 4 --seed 0".split()
    with pytest.raises(SystemExit, match="0"):
        main([*words, *shorter, "--out", str(tmp_path / "run")])
    run = toddle.load_run(tmp_path / "run")
    assert (run.summary["engine"], run.summary["audit"]["agrees"]) == ("native", True)
    assert (tmp_path / "run/report.html").is_file()
    # The best of the first generation goes nowhere.
    for info in last_infos(gymnasium.wrappers.TimeLimit(toddle.robot_env(words[1]), 100), run.policy):
        assert info["distance_m"] > 0.35 and not info["fallen"]


def test_the_biped_learns_to_walk():
    options = {"mirror": True, "hidden": (), "budget": 4000, "final_episodes": 4, "seed": 0, "quiet": True}
    run = toddle.evolve("toddle/BipedWalk-v0", engine="native", **options)
    # The best of the first generation goes about 25 mm.
    for info in last_infos(gymnasium.make("toddle/BipedWalk-v0"), run.policy):
        assert info["distance_mm"] > 120 and not info["fallen"]
