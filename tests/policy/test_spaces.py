"""Spaces as people write them: loose types, and the limits of a type standing for "unbounded"."""

import json

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import toddle
from toddle.core.spaces import describe, has_bound_at_type_limit
from toddle.core.task_spec import TaskSpec
from toddle.policy.architecture import Architecture
from toddle.policy.inputs_outputs import decoder, flattener

BIG = np.finfo(np.float32).max
INF = np.inf


def policy_of(observations, actions, genome=None):
    observations, actions = describe(observations), describe(actions)
    network = Architecture(inputs=observations.size, outputs=actions.size)
    genome = np.random.default_rng(0).normal(size=network.size) if genome is None else genome
    return toddle.Policy(TaskSpec(name="Test-v0"), network, observations, actions, genome)


def exported(policy, folder):
    module = {}
    exec(toddle.write_export(policy, folder / "policy.py").read_text(), module)
    return module["act"]


@pytest.mark.parametrize(
    ("low", "high", "dtype", "meant"),
    [
        (-BIG, BIG, "float32", (-INF, INF)),
        (-float(BIG), float(BIG), "float64", (-INF, INF)),
        (0, np.finfo(float).max, "float64", (0, INF)),
        (-65504, 65504, "float16", (-INF, INF)),
        (0, INF, "int32", (0, INF)),
        (-(2**63), 2**63 - 1, "int64", (-INF, INF)),
        (0, 2**32 - 1, "uint32", (0, INF)),
        (0, INF, "int16", (0, INF)),
        (0, 255, "uint8", (0, 255)),
        (-128, 127, "int8", (-128, 127)),
        (-32768, 32767, "int16", (-32768, 32767)),
        (0, 1, "bool", (0, 1)),
        (-1e30, 1e30, "float64", (-1e30, 1e30)),
    ],
)
def test_which_bounds_are_meant(low, high, dtype, meant):
    space = spaces.Box(low, high, (1,), dtype)
    assert tuple(np.ravel(describe(space).bounds())) == meant
    assert has_bound_at_type_limit(space) == bool(np.isinf(meant).any())


@pytest.mark.parametrize("actions", [spaces.Box(-BIG, BIG, (1,)), spaces.Box(0, INF, (1,), np.int32)])
def test_an_unbounded_action_is_the_raw_output(actions, tmp_path):
    policy = policy_of(spaces.Box(-5, 5, (1,)), actions, [1, 0])
    assert policy.act([3.0]) == [3]
    assert exported(policy, tmp_path)([3.0]) == [3]


@given(
    st.sampled_from(["int8", "int16", "int32", "int64", "float16"]),
    st.floats(width=32, allow_nan=False, allow_infinity=False),
)
def test_an_unbounded_action_never_wraps_round(dtype, raw):
    space = spaces.Box(-INF, INF, (1,), dtype)
    action = decoder(describe(space))(np.float32([[raw]]))[0]
    assert np.isfinite(action).all() and (abs(raw) < 1 or np.sign(action) == np.sign(raw))


@pytest.mark.parametrize(
    "actions",
    [
        spaces.Discrete(3),
        spaces.Discrete(3, start=-1, dtype=np.int8),
        spaces.MultiDiscrete([2, 3], np.int32),
        spaces.MultiBinary(2),
        spaces.Box(-1, 1, ()),
        spaces.Box(0, 255, (2, 2), np.uint8),
    ],
    ids=str,
)
def test_an_action_has_the_type_of_a_sample(actions, tmp_path):
    policy_of(spaces.Discrete(2), actions).save(tmp_path / "policy.json")
    action, sample = toddle.Policy.load(tmp_path / "policy.json").act(1), actions.sample()
    assert (type(action), action.dtype, action.shape) == (type(sample), sample.dtype, sample.shape)
    assert action in actions


def test_flattening_follows_gymnasium():
    parts = spaces.Tuple([spaces.MultiDiscrete([2, 3], np.uint8), spaces.MultiBinary((2, 2))])
    space = spaces.Dict({"b": spaces.Box(-1, 1, (2, 3)), "a": spaces.Discrete(4, start=2), "c": parts}, seed=0)
    for observation in (space.sample() for _ in range(20)):
        np.testing.assert_array_equal(flattener(describe(space))(observation), spaces.flatten(space, observation))


def test_floats_in_a_space_of_integers_keep_their_values(tmp_path):
    space = spaces.Dict({"x": spaces.Box(0, 2, (1, 1), np.int32), "y": spaces.MultiBinary(1)})
    observation = {"x": np.float32([[1.5]]), "y": np.float32([0.25])}
    policy = policy_of(space, spaces.Box(-INF, INF, (1,)), [1, 1, 0])
    assert policy.act(observation) == exported(policy, tmp_path)(observation) == [1.75]


def test_a_bound_that_all_numbers_share_is_stored_once(tmp_path):
    policy = policy_of(spaces.Box(0, 255, (8, 8), np.uint8), spaces.Box(np.float32([0, 1]), INF))
    policy.save(tmp_path / "policy.json")
    stored = json.loads((tmp_path / "policy.json").read_text())
    assert (stored["observation_space"]["high"], stored["action_space"]["low"]) == (255, [0, 1])
    assert toddle.Policy.load(tmp_path / "policy.json").stored() == policy.stored()


@pytest.mark.parametrize(
    "space", [spaces.Box(0, 1, (2000, 1000)), spaces.Discrete(2_000_000), spaces.Tuple([spaces.MultiBinary(2_000_000)])]
)
def test_a_huge_space_is_refused_in_plain_words(space):
    with pytest.raises(toddle.InputError, match=r"^toddle cannot use this \w+: a space of 2,000,000 numbers is past"):
        describe(space)
