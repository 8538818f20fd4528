"""Simpler contacts between a robot's own parts: when they are chosen, what they keep, and who plays on them."""

import numpy as np
import pytest

import toddle
from toddle.core.randomness import derive
from toddle.engines.base import Batch
from toddle.engines.choose import open_engine
from toddle.tasks.resolve import resolve_task

mujoco = pytest.importorskip("mujoco")


@pytest.fixture
def tongs(tmp_path):
    """A slab with two arms, whose servos can press them together."""
    arms = "".join(
        f"""<body name="{name}" pos="0.1 {side * 0.04} 0.04"><joint name="{name}" axis="0 0 {-side}" range="-60 60"/>
        <geom type="cylinder" fromto="0 0 0 0.2 0 0" size="0.015"/></body>"""
        for name, side in (("left", 1), ("right", -1))
    )
    (path := tmp_path / "tongs.xml").write_text(
        f"""<mujoco><option integrator="implicitfast" timestep="0.004"/><worldbody><geom type="plane" size="0 0 1"/>
        <body name="slab" pos="0 0 0.02"><freejoint/><geom type="box" size="0.2 0.1 0.02"/>{arms}</body></worldbody>
        <actuator><position joint="left" kp="1" kv="0.1"/><position joint="right" kp="1" kv="0.1"/></actuator>
        </mujoco>"""
    )
    return path


def pressed_angles(make_env):
    with make_env() as env:
        env.reset(seed=0)
        for _ in range(25):
            env.step(env.action_space.high)
        return env.unwrapped.data.qpos[7:].copy()


def test_capsules_stop_the_parts_about_where_the_files_shapes_do(tongs):
    task = resolve_task(tongs)
    assert "simple_contacts=true" in task.spec.details["description"]
    whole, simple = pressed_angles(task.make_env).sum(), pressed_angles(task.searched.make_env).sum()
    assert simple != whole and simple == pytest.approx(whole, rel=0.15)
    assert pressed_angles(resolve_task(tongs, env_args={"self_collisions": False}).make_env).sum() > 3 * whole


def test_the_simpler_model_has_the_same_masses_and_ground(tongs):
    task = resolve_task(tongs)
    steps = []
    for make_env in (task.make_env, task.searched.make_env):
        env = make_env()
        env.reset(seed=0)
        steps.append([env.step(env.action_space.low)[0] for _ in range(20)])
    np.testing.assert_allclose(*steps, atol=1e-7)


@pytest.mark.parametrize("floor", ['<geom type="plane" size="0 0 1"/>', ""])
def test_height_above_the_feet_is_the_same_whatever_geoms_are_added_or_left_out(tongs, floor):
    seen = '<geom size="0.01" pos="0 0 0.5" mass="0" contype="0" conaffinity="0"/>'
    text = tongs.read_text().replace('<geom type="plane" size="0 0 1"/>', floor)
    tongs.write_text(text.replace("<freejoint/>", "<freejoint/>" + seen))
    task, usual = resolve_task(tongs, env_args={"height_above": "feet"}), resolve_task(tongs)
    rewards = []
    for make_env in (usual.make_env, task.make_env, task.searched.make_env):
        (env := make_env()).reset(seed=0)
        rewards.append(env.step(env.action_space.low)[1])
    np.testing.assert_allclose(rewards, rewards[0], rtol=1e-2)


def test_quick_shapes_stay_exact_unless_the_user_says_otherwise(tongs):
    assert resolve_task(tongs, env_args={"simple_contacts": False}).make_simpler is None
    tongs.write_text(tongs.read_text().replace("cylinder", "capsule"))
    assert resolve_task(tongs).make_simpler is None
    assert resolve_task(tongs, env_args={"simple_contacts": True}).make_simpler


def test_a_users_function_that_makes_a_robot_keeps_every_contact(tongs):
    assert resolve_task(lambda: toddle.robot_env(tongs)).make_simpler is None


def test_the_audit_is_of_the_capsules_and_scores_come_from_the_file(tongs):
    task = resolve_task(tongs, max_steps=25)
    network = task.architecture()
    genome = np.zeros((1, network.size), np.float32)
    genome[0, -2:] = 5
    scoring = Batch(network, genome, derive(0, [0]), 2, real=True)
    with open_engine(task, "gym", 1) as whole, open_engine(task.searched, "gym", 1) as simple:
        expected = whole.play(scoring).returns, simple.play(scoring).returns
    with open_engine(task, "native", 1) as engine:
        np.testing.assert_array_equal(engine.play(scoring).returns, expected[0])
        assert engine.audit.agrees
    assert (expected[0] != expected[1]).all()
