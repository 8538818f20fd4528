import numpy as np
import pytest

import toddle
from toddle.core.errors import InputError
from toddle.core.spaces import Box
from toddle.core.task_spec import TaskSpec
from toddle.core.validation import parse
from toddle.policy.architecture import Architecture
from toddle.policy.policy import Policy
from toddle.policy.scaling import Scaling

MIRROR = {
    "steps": 2,
    "inputs": {"sources": [1, 0, 2], "signs": [1, 1, -1]},
    "outputs": {"sources": [1, 0], "signs": [-1, -1]},
}


def policy(mirror, recurrent="none"):
    network = Architecture(inputs=3, outputs=2, hidden=(4,), recurrent=recurrent, mirror=mirror)
    inputs, outputs = (Box(shape=(size,), low=(-1,) * size, high=(1,) * size) for size in (3, 2))
    scaling = Scaling(np.float32([0.3, -0.2, 0.1]), np.float32([1, 2, 3]))
    genome = np.random.default_rng(0).normal(size=network.size)
    return Policy(TaskSpec(name="Twins-v0"), network, inputs, outputs, genome, scaling)


@pytest.mark.parametrize("recurrent", ["none", "output", "elman"])
def test_a_stored_policy_takes_turns_with_its_mirror_image(recurrent, tmp_path):
    policy(MIRROR, recurrent).save(tmp_path / "policy.json")
    mirrored, plain = Policy.load(tmp_path / "policy.json"), policy(None, recurrent)
    for steps in (7, 9):
        mirrored.reset()
        plain.reset()
        for step, (a, b, c) in enumerate(np.random.default_rng(1).uniform(-1, 1, (steps, 3))):
            expected = plain.act([a, b, c]) if step % 4 < 2 else -plain.act([b, a, -c])[::-1]
            assert mirrored.act([a, b, c]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("sources", "signs"), [([0, 0, 2], [1, 1, 1]), ([1, 2, 0], [1, 1, 1]), ([1, 0, 2], [1, -1, 1]), ([0, 1], [1, 1])]
)
def test_what_is_not_a_reflection_of_the_inputs_is_refused(sources, signs):
    mirror = MIRROR | {"inputs": {"sources": sources, "signs": signs}}
    with pytest.raises(InputError, match="mirror"):
        parse(Architecture, {"inputs": 3, "outputs": 2, "mirror": mirror})


def test_a_task_that_declares_no_symmetry_refuses_the_option():
    with pytest.raises(InputError, match="--mirror needs"):
        toddle.guess("CartPole-v1", mirror=True)
