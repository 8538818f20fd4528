"""The task that is worked out from a robot's file, against MuJoCo and closed forms."""

import pickle
import re
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import toddle
from toddle.tasks.resolve import resolve_task

mujoco = pytest.importorskip("mujoco")
EXAMPLES = Path(__file__).parents[2] / "examples" / "robots"
PUP, BALANCER = EXAMPLES / "pup.xml", EXAMPLES / "balancer.urdf"
STEADY = {"vary_friction": 0, "vary_masses": 0, "vary_motors": 0, "push": 0}
TABLE = """<mujoco><worldbody>{world}<body name="top" pos="0 0 1">{joint}<geom type="box" size=".3 .2 .05"/>
<body name="flap" pos=".3 0 0"><joint name="hinge" axis="0 1 0" range="-20 90"/><geom size=".04" pos=".1 0 0"/></body>
</body></worldbody><actuator>{actuator}</actuator>{more}</mujoco>"""
LEG = """<robot name="leg"><link name="hip">{link}</link><link name="thigh">{link}</link>
<joint name="swing" type="revolute"><parent link="hip"/><child link="thigh"/><origin xyz="0 0 -0.1"/>
<axis xyz="0 1 0"/><limit lower="0.2" upper="2" effort="4" velocity="8"/></joint></robot>""".format(
    link="""<inertial><mass value="1"/><inertia ixx=".01" iyy=".01" izz=".01" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><geometry><box size=".2 .2 .1"/></geometry></collision>"""
)


@pytest.fixture
def table(tmp_path):
    def write(world="", joint="<freejoint/>", actuator='<position joint="hinge" kp="5"/>', more=""):
        (path := tmp_path / "table.xml").write_text(TABLE.format(**locals()))
        return path

    return write


def middle(env):
    return (env.action_space.low + env.action_space.high) / 2


def play(env, act=middle, seed=0):
    """The rewards, and the last step's end and info."""
    env.reset(seed=seed)
    rewards, ended = [], False
    while not ended:
        _, reward, terminated, truncated, info = env.step(act(env))
        rewards.append(reward)
        ended = terminated or truncated
    return rewards, terminated, info


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric|not having a spec)")
@pytest.mark.parametrize("path", [PUP, BALANCER])
def test_it_is_a_gymnasium_environment(path):
    check_env(toddle.robot_env(path).unwrapped, skip_render_check=True)


def test_the_middle_action_holds_the_initial_pose_for_ten_seconds():
    env = toddle.robot_env(PUP)
    np.testing.assert_allclose(middle(env), [0.5, -1] * 4, atol=1e-6)
    _, fell, info = play(env)
    assert env.unwrapped.data.time == pytest.approx(10)
    assert not fell and abs(info["distance_m"]) < 0.02 and info["saturated"] == 0
    assert env.unwrapped.bodies_on_ground() == {f"{a}_{b}_shin" for a in ("front", "rear") for b in ("left", "right")}
    # From the soles to the top of the head.
    assert env.unwrapped.robot.scene.height == pytest.approx(0.011 + 0.14 * np.cos(0.5) + 0.026 + 0.018)


def test_a_balancer_that_does_nothing_falls():
    env = toddle.robot_env(BALANCER)
    rewards, fell, info = play(env)
    assert fell and info["fallen"] and len(rewards) < 150
    assert rewards[-1] == pytest.approx(-0.75 * sum(rewards[:-1]))
    assert 45 < np.degrees(np.arccos(env.unwrapped.data.body("chassis").xmat[8])) < 60


def test_distance_is_that_of_the_centre_of_mass_and_is_paid_up_to_the_top_speed(table):
    def coast(speed):
        env = toddle.robot_env(table(more='<option gravity="0 0 0"/>'), top_speed=1, **STEADY).unwrapped
        env.reset(seed=0)
        env.data.qpos[2], env.data.qvel[0] = 5, speed
        return [env.step(middle(env)) for _ in range(50)][-1]

    env = toddle.robot_env(table(), smoothness=0, posture=0)
    assert coast(0.5)[4]["distance_m"] == pytest.approx(0.5, abs=0.005)
    pay = [coast(speed)[1] * 50 for speed in (-0.1, 0, 0.5, 1, 3)]
    np.testing.assert_allclose(np.array(pay) / pay[1], [0.5, 1, 3.5, 6, 6], rtol=0.02)
    assert sum(play(env)[0]) == pytest.approx(2, abs=0.02)


def test_rough_motion_pays_less():
    def shake(env):
        return middle(env) + 0.1 * (-1) ** round(env.unwrapped.data.time * 50)

    still, shaken = (sum(play(toddle.robot_env(PUP, goal="stand"), act)[0]) for act in (middle, shake))
    assert 9.5 < still <= 10 and shaken < still / 2


def test_observations_are_what_their_labels_say():
    env = toddle.robot_env(PUP, **STEADY).unwrapped
    env.reset(seed=0)
    turn = np.zeros(4)
    mujoco.mju_euler2Quat(turn, [0.3, 0.2, 0], "zyx")
    env.data.qpos[2], env.data.qpos[3:7], env.data.qvel[3:6] = 5, turn, (1, 2, 3)
    env.data.joint("rear_left_knee").qvel = 7
    mujoco.mj_forward(env.model, env.data)
    seen = dict(zip(env.robot.input_labels(), env._observe(), strict=True))
    expected = {
        "rear_left_knee: angle in rad": -1,
        "rear_left_knee: speed in rad/s": 7,
        "trunk: the upward unit vector along its forward axis": -np.sin(0.2),
        "trunk: turning about its left axis in rad/s": 2,
        "trunk: sine of its heading to the left of the way to go": np.sin(0.3),
    }
    assert {name: seen[name] for name in expected} == pytest.approx(expected, abs=1e-6)


def test_friction_masses_and_motors_vary_within_their_shares():
    env = toddle.robot_env(PUP).unwrapped
    drawn = []
    for seed in range(200):
        env.reset(seed=seed)
        drawn.append(
            [env.model.geom_friction[-1, 0] / 0.8, env.model.body_mass[1] / 0.54, env.model.actuator_gainprm[0, 0] / 3]
        )
    np.testing.assert_allclose(np.abs(np.array(drawn) - 1).max(axis=0), [0.3, 0.1, 0.15], rtol=0.05)
    assert env.model.body_subtreemass[1] == pytest.approx(env.model.body_mass.sum())


def test_a_urdf_gets_a_free_base_a_floor_and_a_servo_within_its_limits(tmp_path):
    (path := tmp_path / "leg.urdf").write_text(LEG)
    env = toddle.robot_env(path, **STEADY).unwrapped
    assert env.model.jnt_type[0] == mujoco.mjtJoint.mjJNT_FREE
    np.testing.assert_allclose([*middle(env), *env.robot.motors[0].stops], [0.2, 0.2, 0.2 + np.radians(30)], 1e-6)
    np.testing.assert_allclose(env.model.actuator_forcerange, [[-4, 4]])
    assert env.model.dof_damping[-1] == 4 / 8
    env.reset(seed=0)
    env.step(middle(env))
    assert env.bodies_on_ground() == {"thigh"}
    env.data.qpos[2] = 100
    for _ in range(100):
        env.step(np.array([0.4]))
    assert env.data.joint("swing").qpos[0] == pytest.approx(0.4, abs=1e-3)


def test_a_urdf_wheel_turns_no_faster_than_its_limit():
    env = toddle.robot_env(BALANCER, **STEADY).unwrapped
    env.reset(seed=0)
    env.data.qpos[2] = 100
    for _ in range(50):
        env.step(env.action_space.high)
    assert env.data.joint("left_axle").qvel[0] == pytest.approx(35, rel=0.01)


@pytest.mark.parametrize("actuator", ['<motor gear="-50" ctrlrange="-1 1"', '<position gear="3" kp="5" kv=".2"'])
def test_an_action_is_the_joints_angle_whatever_the_gear(table, actuator):
    env = toddle.robot_env(table(actuator=f'{actuator} joint="hinge"/>', more='<option gravity="0 0 0"/>'), **STEADY)
    play(env, lambda _: np.array([-0.2]))
    assert env.unwrapped.data.joint("hinge").qpos[0] == pytest.approx(-0.2, abs=1e-3)


def test_motors_can_be_left_as_they_are(table):
    env = toddle.robot_env(table(actuator='<motor joint="hinge" gear="50" ctrlrange="-1 1"/>'), servos=False)
    assert (env.action_space.high[0], env.unwrapped.robot.motors[0].label) == (50, "hinge: torque in N m")


@pytest.mark.parametrize(
    ("keys", "choices", "angle"),
    [(["a", "home"], {}, 0.2), (["a", "b"], {}, 0.1), ([], {}, 0), (["a", "home"], {"pose": "a"}, 0.1),
     (["a"], {"angles": {"hinge": 1}}, 1)],
)  # fmt: skip
@pytest.mark.parametrize("free", [True, False])
def test_the_initial_pose(table, keys, choices, angle, free):
    base = "0 0 1 1 0 0 0" if free else ""
    frames = "".join(f'<key name="{name}" qpos="{base} {0.1 * (i + 1)}"/>' for i, name in enumerate(keys))
    env = toddle.robot_env(table(joint="<freejoint/>" * free, more=f"<keyframe>{frames}</keyframe>"), **choices)
    assert env.reset(seed=0)[0][0] == pytest.approx(angle)
    assert env.unwrapped.model.nq == 8


@pytest.mark.parametrize(
    ("world", "ground"),
    [
        ("", None),
        ('<geom type="plane" size=".1 .1 1" pos="5 0 .9"/>', 0.9),
        ('<geom type="box" size="9 9 .1" pos="0 0 .8"/>', 0.9),
        ('<geom type="plane" size="0 0 1" contype="0" conaffinity="0"/>', None),
        ('<geom type="plane" size="0 0 1" pos="3 0 0" zaxis="-1 0 0"/>', None),
    ],
)
def test_a_floor_is_added_only_where_there_is_none(table, world, ground):
    env = toddle.robot_env(table(world))
    assert env.unwrapped.robot.choices.floor == (ground is None)
    assert not play(env)[1]
    assert env.unwrapped.data.qpos[2] == pytest.approx((ground or 0.95) + 0.05, abs=0.005)


def test_a_robot_with_shapes_only_on_its_feet_is_as_high_as_its_trunk(tmp_path):
    text = re.sub(
        '<geom type="box".*', '<inertial pos="0 0 0" mass=".3" diaginertia="1e-3 1e-3 1e-3"/>', PUP.read_text(), count=1
    )
    (path := tmp_path / "feet.xml").write_text(
        re.sub('<geom type="box".*', "", text).replace("0 0 0 0 0 -0.07", "0 0 -.06 0 0 -.07")
    )
    assert toddle.robot_env(path).unwrapped.robot.scene.height == pytest.approx(0.134, abs=1e-3)


def test_a_diverged_simulation_is_a_failure_and_not_a_new_start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env = toddle.robot_env(PUP)
    env.reset(seed=0)
    env.step(middle(env))
    env.unwrapped.data.qvel[:] = 1e12
    assert np.isnan(env.step(middle(env))[1])


def test_a_loaded_robot_needs_its_file_no_longer(table):
    task = resolve_task(path := table(), max_steps=5)
    path.unlink()
    assert len(play(pickle.loads(cloudpickle.dumps(task)).make_env())[0]) == 5


@pytest.mark.parametrize(
    ("parts", "choices", "message"),
    [
        ({"actuator": ""}, {}, "nothing to drive: it has no actuators"),
        ({"actuator": '<velocity joint="hinge"/>'}, {}, '"hinge" may be driven. Give it a ctrlrange'),
        ({"actuator": '<motor joint="knee"/>'}, {}, "MuJoCo cannot load .*table.xml.*knee"),
        ({"more": "<oops"}, {}, "MuJoCo cannot load .*table.xml"),
        ({"more": '<default><geom contype="0" conaffinity="0"/></default>'}, {}, "No shape .* collides"),
        ({}, {"gaol": "walk"}, 'Did you mean "goal"'),
        ({}, {"goal": "fly"}, "goal"),
        ({}, {"base": "flap"}, "directly in the world"),
        ({}, {"pose": "home"}, 'no keyframe "home"'),
        ({}, {"angles": {"hing": 0}}, 'Did you mean "hinge"'),
        ({}, {"angles": {"hinge": 45}}, "in radians"),
        ({}, {"free_base": True}, "joints of its own"),
    ],
)
def test_bad_input_is_named(table, parts, choices, message):
    with pytest.raises(toddle.InputError, match=message):
        toddle.robot_env(table(**parts), **choices)
