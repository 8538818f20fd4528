"""The `[simulation]` table of robot.toml."""

import numpy as np

from toddle.biped.robot import Robot, Simulation
from toddle.biped.simulation.variation import draw_variation
from toddle.biped.tasks.walk import BipedWalk

HIPS = ("left_hip", "right_hip")


def test_a_body_seed_gives_every_episode_that_seeds_body():
    fixed = draw_variation(np.arange(3, dtype=np.uint64), True, simulation=Simulation(body_seed=7))
    for ours, theirs in zip(fixed, draw_variation(np.array([7], np.uint64), True), strict=True):
        np.testing.assert_allclose(ours, theirs.repeat(3, axis=0), rtol=1e-4)


def test_a_stuck_servo_stays_at_home_unknown_to_the_policy(tmp_path):
    damaged = Robot(simulation=Simulation(travel=(0, 1, 1, 1), torque=(1, 1, 1, 0.5), load_mm=(10, 0)))
    (file := tmp_path / "robot.toml").write_text(damaged.toml())
    env, sound = BipedWalk(robot=file), BipedWalk()
    env.reset(seed=0), sound.reset(seed=0)
    seen = env.step(np.array([1, 0, 1, 0]))[0]
    left, right = (np.degrees(env.body.poses[0, -1, env.body.model.joint(hip).qposadr[0]]) for hip in HIPS)
    assert seen[0] == seen[2] == 30 and abs(left) < 5 < 20 < right
    np.testing.assert_allclose(env.body.variation.strength / sound.body.variation.strength, [[1, 1, 1, 0.5]])
    np.testing.assert_allclose(env.body.variation.balance_mm - sound.body.variation.balance_mm, [[10, 0, 0]])
