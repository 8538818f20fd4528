"""New simulated bodies vary their servos' scale, and those that the first release's runs and policies met do not."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest

import toddle
from toddle.biped.robot import Robot
from toddle.biped.tasks.walk import BipedWalk
from toddle.core.files import plain
from toddle.tasks.resolve import reopen_task, resolve_task

FIRST_WALKER = Path(__file__).parents[2] / "samples/version-1/walker.json"


def hip_degrees(env, seed):
    """Where the left hip truly comes to rest after one move, less where it rests at home."""
    env.reset(seed=seed)
    body, places = env.unwrapped.body, []
    for action in ([0, 0, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0]):
        env.step(np.float32(action))
        places.append(body.poses[0, -1, 7])
    return np.degrees(places[-1] - places[0])


def wrapped():
    return gymnasium.wrappers.TransformReward(gymnasium.make("toddle/BipedWalk-v0"), lambda reward: 2 * reward)


def test_a_new_body_turns_by_its_own_scale():
    new, old = BipedWalk(), BipedWalk(body_version=1)
    for seed in range(5):
        extra = hip_degrees(new, seed) - hip_degrees(old, seed)
        assert extra == pytest.approx(30 * (new.body.variation.servo_scale[0, 0] - 1), abs=0.3)
    assert np.ptp(new.body.variation.servo_scale) > 0.01


@pytest.mark.parametrize("source", [None, wrapped], ids=["by its id", "inside a wrapper"])
def test_a_first_release_policy_keeps_its_bodies_and_details(source):
    spec = toddle.Policy.load(FIRST_WALKER).task
    task = reopen_task(spec, source)
    assert plain(task.spec.details) == spec.details != plain(resolve_task("toddle/BipedWalk-v0").spec.details)
    (env := task.make_env()).reset(seed=0)
    assert (env.unwrapped.body.variation.servo_scale == 1).all()


def test_a_first_release_policy_can_be_tried_on_new_bodies():
    scores = [
        toddle.evaluate(FIRST_WALKER, episodes=2, seed=0, workers=1, env_args=arguments)["score"]
        for arguments in ({}, {"body_version": 1}, {"body_version": 2})
    ]
    assert scores[0] == scores[1] != scores[2]


def test_a_first_release_robot_file_drives_its_servos_as_it_did(tmp_path):
    (tmp_path / "robot.toml").write_text("version = 1\nleft_hip = {home = 100, low = 60, high = 150, direction = -1}")
    robot = Robot.load(tmp_path / "robot.toml")
    assert robot.servo_degrees(np.full(4, 30)).tolist() == [70, 120, 120, 120] and not robot.scales_measured
