"""The compiled passes, against `Policy`'s own network and a plain PPO in float64."""

import numpy as np
import plain_ppo
import pytest

from toddle.core.spaces import Box, Choices, Switches
from toddle.lanes.llvm.crew import Crew
from toddle.learning import kernels
from toddle.learning.heads import clipped_loss, distribution_of, exploring
from toddle.learning.network import Network
from toddle.policy.architecture import Architecture
from toddle.policy.inputs_outputs import decoder
from toddle.policy.network import Networks
from toddle.policy.scaling import Scaling

CLIP, BONUS = 0.2, 0.05
BOX, CHOICES = Box(shape=(3,), low=-1, high=2), Choices(shape=(2,), counts=(2, 3), starts=(0, -1))
CASES = {
    "box": (BOX, {"inputs": 19, "hidden": (25, 7)}, False),
    "many outputs, no bias": (Box(shape=(17,), low=-1, high=1), {"inputs": 1, "hidden": (3,), "bias": False}, False),
    "choices": (CHOICES, {"inputs": 6, "hidden": (72,), "activation": "relu"}, False),
    "masked": (CHOICES, {"inputs": 5, "hidden": (4,), "activation": "linear"}, True),
    "switches": (Switches(shape=(2,)), {"inputs": 3}, False),
}


class Explored:
    """A random actor, and the samples with which it explored random observations."""

    def __init__(self, space, shape, masked, count, workers=1):
        self.random = random = np.random.default_rng(0)
        self.network = network = Architecture(outputs=space.size, **shape)
        distribution = distribution_of(space, masked)
        parameters = np.r_[random.normal(0, 0.3, network.size), distribution.first_parameters(0.7)]
        heads = exploring(distribution), clipped_loss(distribution, CLIP, BONUS)
        self.actor = Network(network, parameters, *heads, Crew(workers))
        self.masks = np.empty((count, 0))
        if masked:
            self.masks = random.integers(2, size=(count, space.size)) | [0, 1, 1, 0, 0]
        self.observations = np.float32(np.c_[random.normal(2, 3, (count, network.inputs)), self.masks])
        self.scaling = Scaling(*np.float32(random.uniform([[1], [0.2]], [[3], [0.4]], (2, network.inputs))))
        self.inputs = (self.observations[:, : network.inputs].astype(float) - self.scaling.mean) * self.scaling.gain
        self.noise = distribution.noise(random, count)
        self.results = self.act(self.noise)
        self.advantages = random.normal(size=count)

    def act(self, noise):
        return self.actor.apply(self.observations, self.scaling, np.c_[noise, self.masks])

    def descend(self, minibatches, rate):
        given = np.c_[self.results, self.advantages, self.masks]
        return self.actor.descend(self.observations, self.scaling, given, minibatches, rate, 1e9)


@pytest.mark.parametrize(("case", "width"), [*((case, None) for case in CASES), ("box", 4), ("choices", 16)])
def test_outputs_likelihoods_and_gradients(case, width, monkeypatch):
    if width:
        monkeypatch.setattr(kernels, "register_floats", lambda: width)
        monkeypatch.setattr("toddle.learning.network.compile_pass", kernels.compile_pass.__wrapped__)
    space, _, masked = CASES[case]
    x = Explored(*CASES[case], count=400)
    masks, samples, old_logs = x.masks if masked else None, x.results[:, :-1], x.results[:, -1]
    stored = Networks(x.network, 400)
    stored.load(slice(None), x.actor.parameters[: x.network.size], x.scaling)
    outputs = stored.forward(x.observations[:, : x.network.inputs])
    np.testing.assert_allclose(
        x.act(0 * x.noise)[:, :-1], np.where(masks, outputs, -np.inf) if masked else outputs, atol=1e-4
    )
    logs, _ = plain_ppo.likelihood(space, outputs.astype(float), x.actor.parameters[x.network.size :], samples, masks)
    np.testing.assert_allclose(old_logs, logs, atol=2e-4)

    # The actor moves on, so that some ratios are clipped. The minibatch has two shards, and ends within a tile.
    x.actor.parameters += x.random.normal(0, 0.5 / len(x.actor.parameters) ** 0.5, len(x.actor.parameters))
    parameters, chosen = x.actor.parameters.astype(float), x.random.permutation(400)[:333]
    (divergence,) = x.descend([chosen], rate=0)
    logs, _ = plain_ppo.likelihood(
        space, plain_ppo.outputs_of(x.network, parameters, x.inputs), parameters[x.network.size :], samples, masks
    )
    ratios = np.exp(logs - old_logs)[chosen]
    assert 0.02 < (abs(ratios - 1) > CLIP).mean() < 0.98
    assert divergence == pytest.approx((ratios - 1 - np.log(ratios)).mean(), rel=1e-3)
    rows = [array[chosen] for array in (x.inputs, samples, old_logs, x.advantages)]
    arguments = x.network, space, *rows, CLIP, BONUS, masks[chosen] if masked else None
    found = x.actor.averages[0].astype(float) / 0.1
    for direction in x.random.normal(size=(8, len(parameters))):
        expected = plain_ppo.slope(plain_ppo.actor_loss, parameters, direction, *arguments)
        assert found @ direction == pytest.approx(expected, abs=1e-4 * np.linalg.norm(found))


@pytest.mark.parametrize("case", ["masked", "switches"])
def test_actions_are_drawn_as_often_as_their_likelihood_says(case):
    space, count = CASES[case][0], 20_000
    x = Explored(*CASES[case], count)
    x.observations[:], x.masks[:] = x.observations[0], x.masks[0]
    results = x.act(x.noise)
    _, first, counts = np.unique(decoder(space)(results[:, :-1]), axis=0, return_index=True, return_counts=True)
    assert len(counts) > 1
    np.testing.assert_allclose(counts / count, np.exp(results[first, -1]), atol=4 * 0.5 / count**0.5)


def test_a_mask_that_allows_nothing_teaches_nothing():
    x = Explored(*CASES["masked"], count=10)
    x.masks[:] = 0
    x.results = x.act(x.noise)
    x.descend([np.arange(10)], rate=0.1)
    assert np.isfinite(x.results[:, -1]).all() and not x.actor.averages.any()


def test_threads_change_no_bit(monkeypatch):
    monkeypatch.setattr("toddle.learning.network._WORTH_A_THREAD", 1)
    ends = []
    for workers in (1, 2, 5):
        x = Explored(*CASES["box"], count=5000, workers=workers)
        first, order = x.actor.parameters, x.random.permutation(5000)
        divergences = x.descend([order, order[:1], order[:700]], 0.01)
        ends.append([array.tobytes() for array in (x.results, divergences, x.actor.parameters, x.actor.averages)])
    assert ends[0] == ends[1] == ends[2] and (x.actor.parameters != first).all()
