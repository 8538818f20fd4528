"""From a robot's file to a robot that stands: its motors, its pose and its ground, against plain MuJoCo."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import toddle
from toddle.cli import main
from toddle.robots.choices import BEFORE_IT_WAS_A_CHOICE, RobotChoices
from toddle.tasks.resolve import reopen_task, resolve_task

mujoco = pytest.importorskip("mujoco")
SAMPLES = Path(__file__).parents[1] / "samples"
PUP = (Path(__file__).parents[2] / "examples" / "robots" / "pup.xml").read_text()
STEADY = {"vary_friction": 0, "vary_masses": 0, "vary_motors": 0, "push": 0}
LIMIT = '<limit lower="-2" upper="2" effort="1" velocity="10"/>'


def link(name, mass, shape, at="0 0 0"):
    moments = " ".join(f'i{axes}="{mass * 5e-4 * (axes[0] == axes[1])}"' for axes in "xx yy zz xy xz yz".split())
    inertial = f'<inertial><origin xyz="{at}"/><mass value="{mass}"/><inertia {moments}/></inertial>'
    collision = f'<collision><origin xyz="{at}"/><geometry><{shape}/></geometry></collision>'
    return f'<link name="{name}">{inertial}{collision}</link>'


def joint(name, parent, child, at, limit=LIMIT, axis="0 1 0", turn="0 0 0"):
    kind = "revolute" if "upper" in limit or "lower" in limit else "continuous"
    ends = f'<parent link="{parent}"/><child link="{child}"/>'
    return (
        f'<joint name="{name}" type="{kind}">{ends}<origin xyz="{at}" rpy="{turn}"/><axis xyz="{axis}"/>{limit}</joint>'
    )


def urdf(*parts):
    return f'<robot name="bot">{"".join(parts)}</robot>'


def dog(hip=LIMIT, knee=LIMIT, pitch=0.0, more=""):
    """Its thighs and shins are 6 cm long. At zero they are straight, and turned by `pitch` from straight down."""
    parts = [link("trunk", 0.6, 'box size=".2 .1 .03"'), more]
    for name, x, y in (("fl", 0.08, 0.06), ("fr", 0.08, -0.06), ("rl", -0.08, 0.06), ("rr", -0.08, -0.06)):
        parts += [
            link(f"{name}_thigh", 0.06, 'sphere radius=".01"', "0 0 -.03"),
            link(f"{name}_shin", 0.02, 'sphere radius=".012"', "0 0 -.06"),
            joint(f"{name}_hip", "trunk", f"{name}_thigh", f"{x} {y} 0", hip, turn=f"0 {pitch} 0"),
            joint(f"{name}_knee", f"{name}_thigh", f"{name}_shin", "0 0 -.06", knee),
        ]
    return urdf(*parts)


def hexapod():
    """At zero its legs stick straight out, and it lies on its belly."""
    parts = [link("trunk", 0.6, 'cylinder radius=".08" length=".04"')]
    for leg, angle in enumerate(np.radians(np.arange(30, 360, 60))):
        at = f"{0.08 * np.cos(angle)} {0.08 * np.sin(angle)} 0"
        parts += [
            link(f"{part}{leg}", 0.02, 'sphere radius=".01"', f"{x} 0 0")
            for part, x in zip("abc", (0, 0.03, 0.1), strict=True)
        ]
        parts += [
            joint(f"swing{leg}", "trunk", f"a{leg}", at, axis="0 0 1", turn=f"0 0 {angle}"),
            joint(f"lift{leg}", f"a{leg}", f"b{leg}", ".02 0 0"),
            joint(f"knee{leg}", f"b{leg}", f"c{leg}", ".06 0 0"),
        ]
    return urdf(*parts)


def biped():
    parts, limit = [link("trunk", 0.6, 'box size=".04 .1 .04"')], LIMIT.replace('effort="1"', 'effort="3"')
    for side, y in (("left", 0.04), ("right", -0.04)):
        parts += [link(f"{side}_{part}", 0.05, 'sphere radius=".01"', "0 0 -.03") for part in ("thigh", "shin")]
        parts += [
            link(f"{side}_foot", 0.05, 'box size=".08 .04 .01"', ".025 0 -.01"),
            joint(f"{side}_hip", "trunk", f"{side}_thigh", f"0 {y} -.02", limit),
            joint(f"{side}_knee", f"{side}_thigh", f"{side}_shin", "0 0 -.06", limit),
            joint(f"{side}_ankle", f"{side}_shin", f"{side}_foot", "0 0 -.06", limit),
        ]
    return urdf(*parts)


def cart(wheel='<limit effort=".2" velocity="20"/>', tail="", more=""):
    """Two wheels, and a tail that is a caster."""
    return urdf(
        link("deck", 1, 'box size=".2 .12 .02"'),
        *(link(side, 0.05, 'sphere radius=".04"') for side in ("left", "right")),
        *(joint(f"{side}_axle", "deck", side, f".04 {y} 0", wheel) for side, y in (("left", 0.1), ("right", -0.1))),
        link("fork", 0.01, 'sphere radius=".003"'),
        link("roller", 0.01, 'sphere radius=".015"'),
        joint("swivel", "deck", "fork", "-.08 0 -.01", tail, axis="0 0 1"),
        joint("roll", "fork", "roller", "-.01 0 -.015", tail),
        more,
    )


def chain(axis, step):
    parts = [link("part0", 0.5, 'box size=".05 .05 .04"')]
    for number in range(1, 5):
        parts += [
            link(f"part{number}", 0.1, 'box size=".05 .05 .04"'),
            joint(f"j{number}", f"part{number - 1}", f"part{number}", step, axis=axis),
        ]
    return urdf(*parts)


def pup(actuator=None, world="", option="", act=""):
    text = PUP.replace("<worldbody>", f"<worldbody>{world}").replace("<option ", f"<option {option} ")
    if actuator:
        text = re.sub("<position kp.*", "", text).replace("<position joint", f"<{actuator} joint")
    return text.replace('<key name="home"', f'<key name="home" {act}')


@pytest.fixture
def load(tmp_path):
    def make(text, **choices):
        (path := tmp_path / ("bot.urdf" if "<robot" in text else "bot.xml")).write_text(text)
        return toddle.robot_env(path, **choices).unwrapped

    return make


def middle(env):
    return (env.action_space.low + env.action_space.high) / 2


def play(env, steps=25, act=middle):
    """Return the last info, once it is seen that the robot neither fell nor diverged."""
    env.reset(seed=0)
    for _ in range(steps):
        _, reward, fallen, _, info = env.step(act(env))
        assert np.isfinite(reward) and not fallen
    return info


def angle(env, name):
    return env.data.joint(name).qpos[0]


def said(env):
    return env.toddle_details["description"]


def transmission(name):
    return f'<transmission name="{name}"><joint name="{name}"/></transmission>'


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (cart(), "No motor, because it has no effort, as others do: swivel, roll"),
        (cart(tail='<limit effort="0" velocity="0"/>'), "no effort"),
        (cart(tail=LIMIT, more=transmission("left_axle") + transmission("right_axle")), "no <transmission>"),
        (cart(wheel=""), "(?s)caster's: swivel, roll.*Guessed a strength of 0.4.. N m.*: left_axle, right_axle"),
    ],
    ids=["no limit", "effort 0", "no transmission", "no limits at all"],
)
def test_a_caster_gets_no_motor(load, text, words):
    env = load(text)
    assert [motor.label for motor in env.robot.motors] == ["left_axle: torque in N m", "right_axle: torque in N m"]
    assert re.search(words, said(env)) and 'passive=["swivel", "roll"]' in said(env)


def test_efforts_of_zero_are_no_motors_until_the_user_gives_them_one(load):
    text = cart(*['<limit effort="0" velocity="10"/>'] * 2)
    with pytest.raises(toddle.InputError, match=r"no joint has a motor.*effort=2"):
        load(text)
    np.testing.assert_allclose(load(text, effort=0.25).action_space.high, [0.25, 0.25])
    np.testing.assert_allclose(load(text, effort={"left_axle": 0.5}).action_space.high, [0.5])


@pytest.mark.parametrize(
    ("effort", "velocity", "choices"),
    [
        (100, 100, {}),
        (1000, 0.5, {}),
        (4, 1e4, {}),
        (100, 100, {"trust_limits": True}),
        (1000, 10, {"trust_limits": True}),
    ],
)
def test_placeholder_limits_leave_a_swaying_robot_upright(load, effort, velocity, choices):
    env = load(dog(*[f'<limit lower="-2" upper="2" effort="{effort}" velocity="{velocity}"/>'] * 2), **choices)
    play(env, 50, lambda env: middle(env) + np.radians(9) * np.sin(6 * env.data.time))
    assert ("is a placeholder: fl_hip" in said(env)) == (not choices)


def test_a_cart_with_a_placeholder_effort_is_not_thrown(load):
    env = load(cart('<limit effort="100" velocity="10"/>'), **STEADY)
    assert 0.3 < play(env, 50, lambda env: env.action_space.high)["distance_m"] < 10 * 0.04


def test_gains_that_the_user_gives_are_used_at_a_step_that_they_are_stable_at(load):
    env = load(dog(), kp=200, kd=1)
    np.testing.assert_allclose(env.model.actuator_biasprm[:, 1:3], [[-200, -1]] * 8)
    assert env.model.opt.timestep < 0.004 and abs(play(env, 20)["distance_m"]) < 0.005


@pytest.mark.parametrize(
    ("text", "hip", "knee"),
    [
        (dog(), 1, -1),
        (dog(*['<limit effort="1" velocity="10"/>'] * 2), 1, -1),
        (dog("", ""), 1, -1),
        (dog(knee='<limit upper="2.5" effort="1" velocity="10"/>'), -1, 1),
        (dog(knee='<limit lower="-2.5" upper="-.4" effort="1" velocity="10"/>'), 1, -1),
        (dog(hip='<limit lower="-3" upper="3" effort="1" velocity="10"/>', pitch=np.pi / 2), 1, -1),
    ],
    ids=["straight", "continuous", "no limits", "only upper", "never straight", "flat"],
)
def test_a_quadruped_crouches_as_its_knees_allow_and_zero_output_holds_that(load, text, hip, knee):
    env = load(text, **STEADY)
    assert all(motor.is_servo for motor in env.robot.motors) and len(env.robot.angle_joints) == 8
    info, half = play(env), np.arccos(0.75)
    assert env.bodies_on_ground() == {"fl_shin", "fr_shin", "rl_shin", "rr_shin"} and abs(info["distance_m"]) < 0.01
    assert angle(env, "rl_knee") == pytest.approx(2 * half * knee, abs=0.1)
    thigh = env.data.body("fr_shin").xpos - env.data.body("fr_thigh").xpos
    assert np.arctan2(-thigh[0], -thigh[2]) == pytest.approx(half * hip, abs=0.15)


def test_a_hexapod_that_lies_flat_stands_with_its_knees_up_and_out(load):
    play(env := load(hexapod()))
    assert env.bodies_on_ground() == {f"c{leg}" for leg in range(6)}
    knee = env.data.body("c0").xpos
    assert knee[2] > 0.08 + env.robot.scene.ground and np.hypot(*knee[:2]) > 0.15


def test_a_biped_bends_its_knees_forward_over_level_soles(load):
    play(env := load(biped(), **STEADY))
    assert 0.4 < angle(env, "left_knee") < 0.9
    assert env.data.body("left_foot").xmat[8] == pytest.approx(1, abs=1e-3)
    assert env.data.subtree_com[1, 0] == pytest.approx(env.data.body("left_foot").xipos[0], abs=0.005)


@pytest.mark.parametrize("turn", ["-1.5707963 0 0", "0 0 1.5707963", "0 1.5707963 0"])
def test_a_robot_drawn_on_its_side_or_facing_y_is_turned(load, turn):
    mount = f'<joint name="mount" type="fixed"><parent link="root"/><child link="trunk"/><origin rpy="{turn}"/></joint>'
    play(env := load(dog(more=link("root", 0.01, 'sphere radius=".001"') + mount)))
    np.testing.assert_allclose(abs(env.data.body("trunk").xmat), np.eye(3).ravel(), atol=0.05)
    assert len(env.bodies_on_ground()) == 4 and "turn_degrees" in said(env)


def test_a_pose_that_could_walk_is_kept_as_are_the_users_angles(load):
    assert (
        load(
            dog().replace('0 0 -.06" rpy="0 0', '0 0 -.06" rpy="0 -1').replace("0 0.0 0", "0 .5 0")
        ).robot.choices.angles
        == {}
    )
    assert load(dog(), angles={}).reset(seed=0)[0][:8].tolist() == [0] * 8


def test_a_joint_that_mimics_another_starts_where_it_belongs_and_has_no_motor(load):
    tail = joint("wag", "trunk", "tail", "-.1 0 0", LIMIT + '<mimic joint="rl_knee" multiplier="-.5" offset=".2"/>')
    env = load(dog(more=link("tail", 0.01, 'sphere radius=".01"') + tail))
    env.reset(seed=0)
    assert angle(env, "wag") == pytest.approx(0.2 - 0.5 * angle(env, "rl_knee")) and env.action_space.shape == (8,)
    np.testing.assert_array_equal(env.model.key_qpos[-1], env.data.qpos)


def test_zero_output_is_the_pose_beside_a_limit_and_nothing_is_sent_past_it(load, tmp_path):
    env = load(pup().replace('range="-2.2 0"', 'range="-1.1 0"'))
    np.testing.assert_allclose(middle(env), [0.5, -1] * 4, atol=1e-6)
    env.reset(seed=0)
    env.step(env.action_space.low)
    np.testing.assert_allclose(env.data.ctrl, [0.5 - np.radians(30), -1.1] * 4, atol=1e-6)
    task = resolve_task(tmp_path / "bot.xml", max_steps=1)
    architecture = toddle.Policy.load(SAMPLES / "version-7" / "robot" / "policy.json").architecture
    toddle.write_export(
        task.policy(architecture, np.full(architecture.size, -9, np.float32), None), out=tmp_path / "p.py"
    )
    exec((tmp_path / "p.py").read_text(), exported := {})
    np.testing.assert_allclose(exported["act"]([0] * 25), env.data.ctrl, atol=1e-6)


@pytest.mark.parametrize(
    ("world", "ground"),
    [
        ('<geom type="box" size="9 9 .1" pos="0 0 -.01" conaffinity="1"/>', 0.09),
        ('<geom type="box" size="9 9 1" conaffinity="1"/>', 1),
        ('<geom type="plane" size="0 0 1" pos="0 0 2" conaffinity="1"/>', 2),
        ('<geom type="plane" size="0 0 1" pos="0 0 -3" conaffinity="1"/>', -3),
    ],
    ids=["feet buried", "all buried", "below a plane", "in the air"],
)
def test_the_robot_is_set_on_the_ground(load, world, ground):
    play(env := load(pup(world=world)), 10)
    assert env.data.qpos[2] == pytest.approx(ground + 0.134, abs=0.005) and "m to the ground" in said(env)


DRONE = """<mujoco><worldbody><body><freejoint/><geom size=".1"/><site name="rotor"/></body></worldbody>
<actuator><motor site="rotor" gear="0 0 1 0 0 0" ctrlrange="0 9"/></actuator></mujoco>"""
FUSED = re.sub(r'<body name="trunk".*\s*<freejoint/>|</body>(?=\s*</worldbody>)|<key .*', "", PUP)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (chain("0 1 0", "0 0 .06"), "looks like an arm"),
        (DRONE, "looks like a drone"),
        (urdf(link("hull", 1, 'box size=".2 .2 .1"'), link("blade", 0.01, 'box size=".1 .01 .01"'),
              joint("rotor", "hull", "blade", "0 0 .1", "", axis="0 0 1")), "looks like a drone"),
        (FUSED, "4 limbs are each jointed to the world"),
    ],
    ids=["arm", "thruster", "propeller", "fused trunk"],
)  # fmt: skip
def test_what_cannot_walk_is_told_so(load, text, words):
    with pytest.raises(toddle.InputError, match=f"cannot walk: .*{words}.*check_body=false"):
        load(text)
    assert load(text, check_body=False).action_space.shape


def test_a_snake_is_no_arm(load):
    assert load(chain("0 0 1", ".06 0 0")).action_space.shape == (4,)


@pytest.mark.parametrize(
    ("text", "choices", "words"),
    [
        (pup(), {}, "stays up"),
        (pup('position kp=".02"'), {}, "sinks within"),
        (biped(), {"angles": {"left_ankle": 0.5, "right_ankle": 0.5}}, "topples within"),
        (hexapod(), {"angles": {}}, "lies on its trunk"),
    ],
    ids=["stands", "weak", "unbalanced", "flat"],
)
def test_what_zero_output_does_is_said(load, text, choices, words):
    assert re.search(f"With zero output it {words}", said(load(text, **choices)))


def test_a_cart_that_drives_downhill_has_not_fallen(tmp_path):
    wheels = "".join(
        f'<body pos="{x} {y} 0"><joint name="w{x}{y}" axis="0 1 0"/><geom size=".04" mass=".2"/></body>'
        for x, y in ((0.08, 0.1), (0.08, -0.1), (-0.08, 0))
    )
    (path := tmp_path / "hill.xml").write_text(
        f"""<mujoco><option timestep=".005"/><default><geom conaffinity="0"/></default><worldbody>
        <geom type="plane" size="0 0 1" euler="0 5 0" conaffinity="1"/><body><freejoint/>
        <geom size=".02" mass="1"/>{wheels}</body></worldbody>
        <actuator><motor joint="w-0.080" ctrlrange="-.1 .1"/></actuator></mujoco>"""
    )
    env = toddle.robot_env(path).unwrapped
    assert play(env, 100)["distance_m"] * np.tan(np.radians(5)) > env.robot.scene.centre_height


def swing(env):
    """Return the rewards and the peak torque of a rough motion."""
    env.reset(seed=3)
    rewards, peak = [], 0
    for step in range(20):
        rewards.append(env.step(middle(env) + 0.3 * np.sin(step))[1])
        peak = max(peak, abs(env.data.qfrc_actuator).max())
    return rewards, peak


@pytest.mark.parametrize(
    "text",
    [pup('position kp="9"').replace("<joint axis", '<joint actuatorfrcrange="-1 1" axis'),
     pup('pid kp="9" forcerange="-1 1"')],
    ids=["actuatorfrcrange", "pid"],
)  # fmt: skip
def test_the_same_servo_written_another_way_is_the_same_task(load, text):
    (rewards, peak), (expected, most) = swing(load(text)), swing(load(pup('position kp="9" forcerange="-1 1"')))
    np.testing.assert_allclose([*rewards, peak], [*expected, most], rtol=1e-9)
    assert abs(peak - 1) > 0.01


@pytest.mark.parametrize(
    "actuator",
    [
        'pid kp="3" ki="2" slewmax="5" forcerange="-1 1"',
        'dcmotor nominal="12 1 8" ctrlrange="-12 12"',
        'dcmotor nominal="12 1 8" input="pos" controller="3 0 0 0 0 12"',
        'position kp="3" timeconst=".1"',
        'intvelocity kp="3" actrange="-2 2" ctrlrange="-1 1"',
    ],
)
def test_any_servo_holds_the_pose_from_the_first_step(load, actuator):
    env = load(pup(actuator), **STEADY)
    for steps in (3, 25):
        play(env, steps)
        np.testing.assert_allclose(env.data.qpos[7:], [0.5, -1] * 4, atol=0.05)


def test_a_dc_motors_stall_torque_varies_by_its_share(load):
    env, torques = load(pup('dcmotor nominal="12 1 8" ctrlrange="-12 12"'), servos=False, push=0), []
    for seed in range(10):
        env.reset(seed=seed)
        env.data.ctrl[:] = env.action_space.high
        mujoco.mj_forward(env.model, env.data)
        torques += list(env.data.actuator_force)
    assert env.robot.motors[0].force_limit == pytest.approx(1) and 0.13 < np.abs(np.array(torques) - 1).max() <= 0.15


def test_a_keyframes_activations_begin_the_episode(load):
    env = load(pup('general dyntype="filter" dynprm=".1" ctrlrange="-1 1"', act=f'act="{".25 " * 8}"'))
    env.reset(seed=0)
    assert env.data.act.tolist() == [0.25] * 8


@pytest.mark.parametrize("mix", ["max", "min", "geometric"])
def test_on_an_added_floor_the_robots_friction_counts(load, mix):
    play(env := load(pup(option=f'fricmix="{mix}"'), **STEADY), 5)
    np.testing.assert_allclose(env.data.contact.friction[:, 0], 0.8)


def test_a_divergence_is_said_once(load, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    env = load(pup('position kp="5000"'))
    env.reset(seed=0)
    assert np.isnan([env.step(env.action_space.high)[1] for _ in range(5)]).any()
    assert "diverges" in said(env) and capfd.readouterr() == ("", "") and not Path("MUJOCO_LOG.TXT").exists()
    assert "stays up" in said(load(pup('position kp="5000"'), timestep=0.0005))


@pytest.mark.parametrize(
    "sample", ["version-3/robot", "version-3/robot-placeholder", "version-3/robot-wheels", "version-7/robot"]
)
def test_a_stored_robot_earns_what_it_earned(sample):
    """Each folder has the robot's file, and the score that the release which made the run gave it."""
    file = next(path for path in (SAMPLES / sample).glob("bot.*"))
    score = toddle.evaluate(SAMPLES / sample, task=file, episodes=2, seed=0, engine="gym", workers=1, quiet=True)[
        "score"
    ]
    assert score == pytest.approx(json.loads((SAMPLES / sample / "score.json").read_text()), rel=1e-4)


def test_a_stored_robot_resumes_unless_it_was_misread(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES / "version-3", tmp_path / "runs", ignore=shutil.ignore_patterns("study")))
    again = {"samples": 3, "workers": 1, "quiet": True, "report": False}
    assert toddle.resume("robot", task="robot/bot.urdf", **again).options["samples"] == 3
    with pytest.raises(toddle.InputError, match=r"joints with a servo for wheels.*--from cannot help"):
        toddle.resume("robot-wheels", task="robot-wheels/bot.urdf", **again)
    with pytest.raises(toddle.InputError, match="placeholder efforts") as refusal:
        toddle.resume("robot-placeholder", task="robot-placeholder/bot.urdf", **again)
    offered = shlex.split(str(refusal.value).splitlines()[-1].replace("RUN", "robot-placeholder"))[1:]
    small = "--generations 1 --max-steps 2 --final-episodes 2 --engine gym --workers 1 --no-report --quiet"
    with pytest.raises(SystemExit, match=r"^0$"):
        main([*offered, *small.split()])


def test_a_policy_brings_its_pose_to_another_file(tmp_path):
    (path := tmp_path / "longer.urdf").write_text(dog("", "").replace("0.08 ", "0.09 ", 2))
    policy = toddle.Policy.load(SAMPLES / "version-7" / "robot" / "policy.json")
    assert toddle.robot_env(path).action_space != policy.action_space.build()
    assert np.isfinite(toddle.evaluate(policy, task=path, episodes=1, max_steps=2, workers=1, quiet=True)["score"])


def test_stored_choices_are_taken_up_and_not_made_again(tmp_path):
    (path := tmp_path / "dog.urdf").write_text(dog("", ""))
    spec = resolve_task(path, max_steps=1).spec
    assert reopen_task(spec, path).spec.details["robot_file"] == spec.details["robot_file"]
    spec.details["robot_file"]["choices"] |= {"angles": {"fl_knee": -1.0}, "kp": {"fl_hip": 1.5}}
    # A user's own function has no arguments to take them by.
    with reopen_task(spec, lambda: toddle.robot_env(path)).make_env() as env:
        assert middle(env)[:2].tolist() == [0, -1] and env.unwrapped.model.actuator_gainprm[0, 0] == 1.5
    assert BEFORE_IT_WAS_A_CHOICE.keys() <= RobotChoices.model_fields.keys()
