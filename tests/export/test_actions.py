"""Exported code acts as `Policy.act` does."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from exported import STRICT, c_steps, compiled, module, onnx_steps, python_steps, random_policy, session
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple, flatten

import toddle
from toddle.biped import WALKER, rules
from toddle.biped.commands.rehearsal import with_real_servos
from toddle.biped.robot import Robot
from toddle.biped.rules.body import calibrated, tipped

FLAT = Box(-3, 3, (3,))
NESTED = Dict({"a": Tuple([Discrete(3, start=-1), Box(-1, 1, (2, 2))]), "b": MultiDiscrete([2, 3])})
UNEVEN = Box(np.float32([0, -3, -np.inf, -np.inf, 0.5]), np.float32([1, 5, np.inf, 0.2, np.inf]))
LARGEST = np.finfo(np.float32).max
MIRROR = {
    "steps": 2,
    "inputs": {"sources": [1, 0, 2], "signs": [1, 1, -1]},
    "outputs": {"sources": [1, 0], "signs": [-1, -1]},
}
KINDS = {
    "linear": lambda: random_policy(FLAT, Discrete(3, start=-1), scaled=False, bias=False),
    "relu": lambda: random_policy(FLAT, UNEVEN, hidden=(4, 6), activation="relu"),
    "affine": lambda: random_policy(FLAT, Box(-4, 4, (2, 1, 2), np.int32), hidden=(3,), activation="linear"),
    "output": lambda: random_policy(FLAT, MultiBinary(3), hidden=(4,), recurrent="output"),
    "linear output": lambda: random_policy(FLAT, Box(-2, 1, ()), recurrent="output"),
    "elman": lambda: random_policy(FLAT, MultiDiscrete([2, 3], start=[5, -2]), hidden=(3, 2), recurrent="elman"),
    "mirrored output": lambda: random_policy(FLAT, Box(-1, 1, (2,)), recurrent="output", mirror=MIRROR),
    "mirrored elman": lambda: random_policy(
        FLAT, Discrete(2), hidden=(3,), activation="relu", recurrent="elman", bias=False, mirror=MIRROR
    ),
    "float limits": lambda: random_policy(FLAT, Box(-LARGEST, LARGEST, (2,))),
    "integer limits": lambda: random_policy(FLAT, Box(0, 2**31 - 1, (2,), np.int32), hidden=(8,), activation="relu"),
    "nested": lambda: random_policy(NESTED, Discrete(2)),
    "walker": lambda: toddle.Policy.load(WALKER),
}
COUNT = 10_000


def draw(space, random):
    """COUNT observations, far sooner than `sample` gives them."""
    if space.kind == "group":
        rows = zip(*(draw(part, random) for part in space.parts), strict=True)
        return [dict(zip(space.names, row, strict=True)) if space.names else row for row in rows]
    if space.kind == "choices":
        values = random.integers(space.counts, size=(COUNT, len(space.counts))) + space.starts
    else:
        values = random.uniform(*space.bounds(), (COUNT, space.size)).astype(np.float32)
    return list(values.reshape(COUNT, *space.shape))


@pytest.mark.parametrize("kind", KINDS)
def test_single_steps_from_the_same_state_match(kind, tmp_path):
    policy, random = KINDS[kind](), np.random.default_rng(1)
    network, shape, space = policy._network, policy.architecture, policy.observation_space.build()
    observations = draw(policy.observation_space, random)
    flat = np.array([flatten(space, each) for each in observations], np.float32)
    memory = random.uniform(-1, 1, (COUNT, shape.memory_size)).astype(np.float32)
    phase = random.integers(2 * shape.mirror.steps if shape.mirror else 1, size=COUNT)
    rows = []
    for observation, network.memory[0], network.phase[0] in zip(observations, memory, phase, strict=True):
        rows.append((policy.act(observation), network.memory[0].copy(), network.phase[0]))
    actions, *state = map(np.array, zip(*rows, strict=True))
    assert len(np.unique(actions)) > 1
    for steps in (c_steps, python_steps, onnx_steps):
        found, *found_state = steps(policy, tmp_path, observations, flat, memory, phase)
        assert found.shape == actions.shape
        near_ties = 0 if actions.dtype.kind == "f" else 2
        assert (~np.isclose(found, actions, rtol=1e-5, atol=5e-5)).sum() <= near_ties, steps.__name__
        for ours, theirs in zip(state, found_state, strict=True):
            np.testing.assert_allclose(theirs, ours, rtol=1e-5, atol=1e-5)


def test_reset_starts_a_new_episode(tmp_path):
    policy = KINDS["mirrored output"]()
    loaded, seen = module(policy, tmp_path), np.random.default_rng(0).normal(size=(3, 3))
    for _ in range(2):
        policy.reset(), loaded.reset()
        np.testing.assert_allclose([loaded.act(list(row)) for row in seen], list(map(policy.act, seen)), atol=1e-5)


def test_a_bad_observation_never_gives_an_invalid_action(tmp_path):
    policy = random_policy(FLAT, Box(1, 3, (2,)), hidden=(3,), activation="relu")
    seen = np.float32([[np.nan, 0, 0]])
    assert c_steps(policy, tmp_path, None, seen, np.empty(0), np.zeros(1, int))[0].tolist() == [[2, 2]]
    for bad, message in [(seen[0], "not finite"), ([1, 2], "3 numbers, not 2"), ("abc", "not text")]:
        with pytest.raises(ValueError, match=message):
            module(policy, tmp_path).act(bad)
    with pytest.raises(ValueError, match="discrete"):
        module(random_policy(Discrete(4), Discrete(2)), tmp_path).act(4)


WALK = """
#include "policy.h"
void walk(int count, const float *chip, float *degrees, int *fallen, float *home) {
    toddle_state state;
    toddle_reset(&state);
    toddle_home(home);
    home[4] = toddle_pulse_us(home[0]);
    for (int n = 0; n < count; n++) {
        toddle_walk(&state, chip + 3 * n, degrees + 4 * n);
        fallen[n] = toddle_fallen(chip + 3 * n);
    }
}
"""
MY_ROBOT = """
left_hip = { home = 60, low = 0, high = 180, direction = -1, degrees_per_us = 0.075 }
right_hip = { home = 30, low = 10, high = 80 }
left_ankle = { home = 90, low = 45, high = 135 }
right_ankle = { home = 90, low = 45, high = 135 }
servos = { shortest_pulse_us = 500, longest_pulse_us = 2300 }
accelerometer = { axes = ["-z", "x", "-y"], standing = [9.5, 0.4, -0.3] }
"""


def test_a_biped_walks_by_the_rules_within_its_own_limits(tmp_path):
    (file := tmp_path / "robot.toml").write_text(MY_ROBOT)
    robot, policy = Robot.load(file), toddle.Policy.load(WALKER)
    chips = np.random.default_rng(0).normal((0, 0, -8), 4, (1000, 3)).astype(np.float32)
    # The left hip has more room than the walker ever met, and the right has none for a move one way.
    limits, angles, seen, degrees = np.array([[-30, -30, 0, -30], [30] * 4]), np.zeros(4), [], []
    for acceleration in calibrated(chips, robot.accelerometer):
        seen.append(np.float32([*angles, *acceleration]))
        angles = rules.moved(angles, policy.act(seen[-1]), limits)
        degrees.append(robot.servo_degrees(angles))
    assert np.min(degrees, axis=0).tolist() == [20, 60, 30, 60]  # the left hip needs 40 of the driver's degrees for 30
    fallen = tipped(calibrated(chips, robot.accelerometer)).tolist()

    loaded = module(policy, tmp_path, robot=file)
    np.testing.assert_array_equal([loaded.walk(chip) for chip in chips.tolist()], degrees)
    assert ([*loaded.HOME, loaded.pulse_us(60)], list(map(loaded.fallen, chips))) == ([60, 90, 30, 90, 1100], fallen)

    toddle.write_export(policy, tmp_path / "policy.h", robot=file)
    found = np.empty((1000, 4), np.float32), np.empty(1000, np.int32), np.empty(5, np.float32)
    compiled(tmp_path, WALK)("walk", 1000, chips, *found)
    assert [each.tolist() for each in found] == [np.array(degrees).tolist(), fallen, [60, 90, 30, 90, 1100]]

    model, phase = session(policy, tmp_path, robot=file), np.arange(1000) % (2 * policy.architecture.mirror.steps)
    np.testing.assert_array_equal(model.run(["servo_degrees"], {"observation": seen, "phase": phase})[0], degrees)
    (wild,) = model.run(["next_angles"], {"observation": np.full((1, 7), 170, np.float32), "phase": phase[:1]})
    assert wild.tolist() == [[30] * 4]
    assert json.loads(model.get_modelmeta().custom_metadata_map["robot"])["joint_low"] == limits[0].tolist()


def test_servos_are_driven_only_for_a_robot_whose_limits_are_known(tmp_path):
    assert not hasattr(module("walker", tmp_path), "walk")
    walker, calibrated_robot = toddle.Policy.load(WALKER), with_real_servos(Robot(), seed=0)
    walker.task.details["robot"] = calibrated_robot.model_dump(mode="json")
    assert hasattr(module(walker, tmp_path), "walk")


def test_a_wrapped_biped_with_one_more_input_is_a_plain_network(tmp_path):
    policy = random_policy(Box(-1, 1, (8,)), Box(-1, 1, (4,)))
    policy.task.details.update(rules.details(with_real_servos(Robot(), seed=0)))
    seen, loaded = np.linspace(-1, 1, 8, dtype=np.float32), module(policy, tmp_path)
    assert loaded.act(seen) == pytest.approx(policy.act(seen), abs=1e-6) and not hasattr(loaded, "walk")
    assert [output.name for output in session(policy, tmp_path).get_outputs()] == ["action"]
    (tmp_path / "robot.toml").write_text(MY_ROBOT)
    with pytest.raises(toddle.InputError, match="is for a biped"):
        module(policy, tmp_path, robot=tmp_path / "robot.toml")


@pytest.mark.parametrize("kind", ["mirrored output", "walker"])
def test_the_module_needs_only_the_functions_of_every_micropython_build(kind, tmp_path):
    (tmp_path / "robot.toml").write_text(MY_ROBOT)
    loaded = module(KINDS[kind](), tmp_path, robot=tmp_path / "robot.toml" if kind == "walker" else None)
    used = set(re.findall(r"math\.(\w+)", (tmp_path / "policy.py").read_text()))
    assert used <= {"copysign", "exp", "isfinite", "sqrt"}
    values = [-np.inf, -1e300, -3, -1e-9, 0, 0.5, 800, np.nan]
    np.testing.assert_allclose(list(map(loaded._tanh, values)), np.tanh(values), atol=1e-15)


def test_two_headers_share_a_cpp_program_and_need_not_be_used(tmp_path):
    (tmp_path / "robot.toml").write_text(MY_ROBOT)
    toddle.write_export("walker", tmp_path / "a.h", robot=tmp_path / "robot.toml")
    toddle.write_export(KINDS["elman"](), tmp_path / "b.h", name="other")
    (tmp_path / "main.cpp").write_text('#include "a.h"\n#include "b.h"\n#include "a.h"\nother_state state;\n')
    subprocess.run(["g++", *STRICT, "-c", "main.cpp"], cwd=tmp_path, check=True)


@pytest.mark.skipif(not shutil.which("micropython"), reason="needs the micropython program")
@pytest.mark.parametrize("kind", KINDS)
def test_micropython_gives_the_same_actions(kind, tmp_path):
    policy = KINDS[kind]()
    seen = json.dumps(draw(policy.observation_space, np.random.default_rng(0))[:50], default=lambda v: v.tolist())
    loaded = module(policy, tmp_path)
    script = f"import json, policy\nprint(json.dumps([policy.act(each) for each in {seen}]))"
    printed = subprocess.run(["micropython", "-c", script], cwd=tmp_path, check=True, capture_output=True).stdout
    np.testing.assert_allclose(json.loads(printed), list(map(loaded.act, json.loads(seen))), atol=1e-9)


@pytest.mark.skipif(not shutil.which("avr-gcc"), reason="needs the AVR compiler")
@pytest.mark.parametrize("kind", KINDS)
def test_the_header_compiles_for_an_arduino_uno(kind, tmp_path):
    toddle.write_export(KINDS[kind](), tmp_path / "policy.h")
    (tmp_path / "main.c").write_text(
        '#include "policy.h"\ntoddle_state state; float seen[TODDLE_OBSERVATIONS], action[TODDLE_ACTIONS];\n'
        "int main(void) { toddle_act(&state, seen, action); return 0; }\n"
    )
    command = ["avr-gcc", "-std=c99", "-mmcu=atmega328p", "-Os", *STRICT[:3], "main.c", "-lm"]
    subprocess.run(command, cwd=tmp_path, check=True)
