import json
import math
import tracemalloc

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from native_tasks import ACTION_SPACES
from scipy import stats

from toddle import InputError, Policy
from toddle.core.randomness import derive, derive_range
from toddle.core.spaces import describe
from toddle.core.task_spec import TaskSpec
from toddle.policy.architecture import Architecture
from toddle.policy.inputs_outputs import decoder
from toddle.policy.priors import Guesses
from toddle.policy.scaling import Moments, Scaling


def one_in_one_out(genome, scaling=None, **network):
    line = describe(spaces.Box(-np.inf, np.inf, (1,)))
    return Policy(TaskSpec(name="Line-v0"), Architecture(inputs=1, outputs=1, **network), line, line, genome, scaling)


def actions(policy, *observations):
    return [float(policy.act([observation])[0]) for observation in observations]


def test_networks_worked_out_by_hand():
    scaling = Scaling(np.float32([1]), np.float32([2]))
    layered = one_in_one_out([1, -1, 2, 3, 0.5, 0.25, 10], scaling, hidden=(2,), activation="relu")
    assert actions(layered, 2, 0) == [2 * 2.5 + 10, 3 * 2.25 + 10]
    fed_back = one_in_one_out([2, 3], bias=False, recurrent="output")
    assert actions(fed_back, 1, 0) == pytest.approx([2, 3 * math.tanh(2)])
    elman = one_in_one_out([1, 0.5, 4], bias=False, hidden=(1,), recurrent="elman")
    assert actions(elman, 1, 0) == pytest.approx([4 * math.tanh(1), 4 * math.tanh(0.5 * math.tanh(1))])
    elman.reset()
    assert actions(elman, 0) == [0]


@pytest.mark.parametrize("observation", [[1, 2], [np.nan], "text"])
def test_a_bad_observation_gives_no_action(observation):
    with pytest.raises(InputError):
        one_in_one_out([1, 0]).act(observation)


@pytest.mark.parametrize("space", ACTION_SPACES.values(), ids=ACTION_SPACES)
@given(data=st.data())
def test_every_action_is_valid(space, data):
    described = describe(space)
    raw = data.draw(arrays(np.float32, (3, described.size), elements=st.floats(-(2.0**100), 2.0**100, width=32)))
    assert all(space.contains(action) for action in decoder(described)(raw))


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [("discrete", -1, 1), ("box", [0, -3], [1, 5]), ("whole", -2, 7), ("multi-discrete", [5, -1], [6, 1])],
)
def test_the_whole_range_is_reachable(name, low, high):
    space = describe(ACTION_SPACES[name])
    found = decoder(space)(np.float32(np.random.default_rng(0).normal(0, 30, (200, space.size))))
    assert (found.min(axis=0) == low).all()
    assert (found.max(axis=0) == high).all()


def test_saturated_outputs_do_not_tie():
    assert decoder(describe(spaces.Discrete(3)))(np.float32([[20, 30, 25]])) == [1]


@pytest.mark.parametrize(
    ("prior", "truth"),
    [
        ("normal", stats.norm(0, 2)),
        ("uniform", stats.uniform(-2, 4)),
        ("xavier-normal", stats.norm(0, 2 * math.sqrt(2 / 24))),
        ("xavier-uniform", stats.uniform(-1, 2)),
    ],
)
def test_priors(prior, truth):
    genomes = Guesses(Architecture(inputs=20, outputs=4), prior, 2.0, 0, range(2000)).draw()
    assert stats.kstest(genomes.ravel(), truth.cdf).pvalue > 0.001
    assert np.abs(np.corrcoef(genomes.T) - np.eye(84)).max() < 0.12


def test_drawing_takes_little_more_memory_than_the_genomes():
    guesses = Guesses(Architecture(inputs=100, outputs=50), "normal", 1.0, 0, range(500))
    last = guesses[-1:].draw()
    tracemalloc.start()
    genomes = guesses.draw()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.5 * genomes.nbytes and (genomes[-1] == last).all()


def test_the_hash_is_splitmix64():
    """The first outputs of Vigna's reference implementation from the seed 1234567."""
    assert derive(1234567, range(2)).tolist() == [6457827717110365317, 3203168211198807973]


@pytest.mark.parametrize("counters", [range(0), range(7, 40_000), range(10**9, 10**9 + 9, 2)])
def test_a_range_of_keys_is_the_same_when_made_in_parts(counters):
    np.testing.assert_array_equal(derive_range(2**64 - 1, counters), derive(2**64 - 1, counters), strict=True)


def test_scaling_standardises_and_does_not_magnify_a_constant():
    seen = np.random.default_rng(0).normal([5, -100, 7], [0.1, 30, 0], (1000, 3))
    mean, gain = Moments(1000, seen.sum(axis=0), np.square(seen).sum(axis=0)).scaling()
    np.testing.assert_allclose(((seen - mean) * gain).mean(axis=0), 0, atol=1e-5)
    np.testing.assert_allclose(gain, [*(1 / seen.std(axis=0)[:2]), 1], rtol=1e-5)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("a folder é") / "policy.json"
    one_in_one_out([1.5, -2, 0.3, 4], Scaling(np.float32([1]), np.float32([2])), hidden=(1,)).save(path)
    return path


def test_a_file_as_windows_saves_it(stored):
    copy = stored.with_name("windows.json")
    copy.write_text(stored.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert Policy.load(copy).stored() == Policy.load(stored).stored()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 5}, "version 5.*Upgrade"),
        ({"format": "other"}, "not a toddle-policy"),
        ({"genome": [1.0]}, "genome has 1 numbers"),
        ({"genome": [1, 2, 3, float("nan")]}, "genome.3"),
        ({"genome": [1, 2, 3, 1e39]}, "genome.3"),
        ({"scaling": {"mean": [], "gain": [1]}}, "scaling.mean"),
    ],
)
def test_a_wrong_file_is_refused_by_name(stored, change, message):
    copy = stored.with_name("changed.json")
    copy.write_text(json.dumps(json.loads(stored.read_text()) | change))
    with pytest.raises(InputError, match=f"changed.json.*{message}"):
        Policy.load(copy)
