"""What PPO computes from one sample's outputs: the action that it explores with, and the gradients of its losses.

Exploring adds noise to the raw outputs, and the policy's own decoder makes an action of the result. So the squashing of
a continuous action counts as part of the environment, and without noise the network acts as its stored policy does.
Equal arguments give the same head, so that it is compiled only once.
"""

import math
import operator
from abc import ABC, abstractmethod
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from toddle.core.arrays import Floats
from toddle.core.spaces import ActionSpace, Box, Choices
from toddle.engines.compiled.network import only_allowed
from toddle.lanes import exp, log, maximum, minimum, where
from toddle.lanes.arrays import first_best
from toddle.learning.kernels import Head
from toddle.policy.inputs_outputs import perturb

type Lanes = list[Any]
"""Lane values, among which there may be plain numbers."""

_LARGEST_LOG_RATIO = 5.0
"""A sample that has become far more likely counts as if it were only this much so, lest its gradient overflow."""
_FORBIDDEN = -1e30
"""The logit of an action that the mask forbids. Unlike -inf, it gives 0 when multiplied by its probability."""


class Likelihood(NamedTuple):
    """A sample's log probability, and the gradients of that and of the entropy, by output and free parameter."""

    log_probability: Any
    gradient: Lanes
    entropy_gradient: Lanes


class Distribution(ABC):
    """How an actor explores. A *sample* is its outputs with the noise added."""

    def __init__(self, space: ActionSpace, masked: bool) -> None:
        self.space, self.size, self.mask_size = space, space.size, space.size * masked

    def first_parameters(self, sigma: float) -> Floats:
        """Return the free parameters with which to begin."""
        return np.empty(0)

    def noise(self, random: np.random.Generator, *shape: int) -> Floats:
        """Draw the noise of so many samples, shape (*shape, size)."""
        uniform = random.uniform(2.0**-53, 1, (*shape, self.size))
        return perturb(self.space, np.zeros(self.size), uniform).astype(np.float32)

    def sample(self, outputs: Lanes, free: Lanes, noise: Lanes, mask: Lanes) -> Lanes:
        sample = list(map(operator.add, outputs, noise, strict=True))
        return only_allowed(sample, mask) if mask else sample

    @abstractmethod
    def likelihood(self, outputs: Lanes, free: Lanes, sample: Lanes, mask: Lanes) -> Likelihood: ...


class Gaussian(Distribution):
    """Its free parameters are the logarithms of the standard deviations.

    Entropy earns no bonus past a deviation of 1. Outputs can always outgrow their noise, since they are squashed, and
    then both would grow without end.
    """

    def first_parameters(self, sigma: float) -> Floats:
        return np.full(self.size, math.log(sigma))

    def noise(self, random: np.random.Generator, *shape: int) -> Floats:
        return random.standard_normal((*shape, self.size), np.float32)

    def sample(self, outputs: Lanes, free: Lanes, noise: Lanes, mask: Lanes) -> Lanes:
        return [mean + exp(log_sigma) * normal for mean, log_sigma, normal in zip(outputs, free, noise, strict=True)]

    def likelihood(self, outputs: Lanes, free: Lanes, sample: Lanes, mask: Lanes) -> Likelihood:
        inverses = [exp(-log_sigma) for log_sigma in free]
        normals = [(x - mean) * inverse for x, mean, inverse in zip(sample, outputs, inverses, strict=True)]
        return Likelihood(
            -0.5 * sum(z * z for z in normals) - sum(free) - self.size / 2 * math.log(math.tau),
            [*map(operator.mul, normals, inverses, strict=True), *(z * z - 1 for z in normals)],
            [0.0] * self.size + [where(log_sigma < 0, 1.0, 0.0) for log_sigma in free],
        )


class Categorical(Distribution):
    """Each choice follows the softmax of its allowed outputs."""

    space: Choices

    def likelihood(self, outputs: Lanes, free: Lanes, sample: Lanes, mask: Lanes) -> Likelihood:
        if mask:
            outputs = [where(allowed > 0, x, _FORBIDDEN) for x, allowed in zip(outputs, mask, strict=True)]
        ends = np.cumsum(self.space.counts).tolist()
        spans = [slice(end - count, end) for end, count in zip(ends, self.space.counts, strict=True)]
        total, *gradients = _joined([_softmax(outputs[span], sample[span]) for span in spans])
        if mask:  # A mask that allows nothing leaves no choice to learn from.
            gradients = [list(map(operator.mul, gradient, mask, strict=True)) for gradient in gradients]
        return Likelihood(total, *gradients)


class Bernoulli(Distribution):
    """Each switch is a choice between off, whose logit is 0, and on."""

    def likelihood(self, outputs: Lanes, free: Lanes, sample: Lanes, mask: Lanes) -> Likelihood:
        both = _joined([_softmax([0.0, x], [0.0, drawn]) for x, drawn in zip(outputs, sample, strict=True)])
        return Likelihood(both.log_probability, both.gradient[1::2], both.entropy_gradient[1::2])


def _softmax(logits: Lanes, sample: Lanes) -> Likelihood:
    largest = reduce(maximum, logits)
    shifted = [logit - largest for logit in logits]
    weights = list(map(exp, shifted))
    total = sum(weights)
    probabilities, logs = [weight / total for weight in weights], [x - log(total) for x in shifted]
    entropy = -sum(map(operator.mul, probabilities, logs, strict=True))
    choice = first_best(sample, operator.gt, range(len(sample)))
    chosen = [where(choice == number, 1.0, 0.0) for number in range(len(sample))]
    return Likelihood(
        sum(map(operator.mul, chosen, logs, strict=True)),
        list(map(operator.sub, chosen, probabilities, strict=True)),
        [-p * (log_p + entropy) for p, log_p in zip(probabilities, logs, strict=True)],
    )


def _joined(parts: list[Likelihood]) -> Likelihood:
    """Return the likelihood of independent choices together."""
    totals, gradients, entropy_gradients = zip(*parts, strict=True)
    return Likelihood(sum(totals), *([x for part in each for x in part] for each in (gradients, entropy_gradients)))


@lru_cache(maxsize=16)
def distribution_of(space: ActionSpace, masked: bool) -> Distribution:
    kind = Gaussian if isinstance(space, Box) else Categorical if isinstance(space, Choices) else Bernoulli
    return kind(space, masked)


@lru_cache(maxsize=16)
def exploring(distribution: Distribution) -> Head:
    """Return the head that is given the noise and any mask, and gives the sample and its log probability."""
    size = distribution.size

    def explore(outputs: Lanes, free: Lanes, given: Lanes) -> Lanes:
        noise, mask = given[:size], given[size:]
        sample = distribution.sample(outputs, free, noise, mask)
        return [*sample, distribution.likelihood(outputs, free, sample, mask).log_probability]

    return Head(explore, size + distribution.mask_size, size + 1)


@lru_cache(maxsize=16)
def clipped_loss(distribution: Distribution, clip: float, entropy: float) -> Head:
    """Return the clipped loss of Schulman et al. (2017), with a bonus for entropy.

    It is given the results of `exploring`, the advantage and any mask. Its statistic estimates the KL divergence from
    the policy that explored.
    """
    size = distribution.size

    def loss(outputs: Lanes, free: Lanes, given: Lanes) -> Lanes:
        sample, (old_log_probability, advantage, *mask) = given[:size], given[size:]
        now = distribution.likelihood(outputs, free, sample, mask)
        log_ratio = minimum(now.log_probability - old_log_probability, _LARGEST_LOG_RATIO)
        ratio = exp(log_ratio)
        weight = where(where(advantage > 0, ratio > 1 + clip, ratio < 1 - clip), 0.0, -advantage * ratio)
        gradient = [weight * x - entropy * bonus for x, bonus in zip(now.gradient, now.entropy_gradient, strict=True)]
        return [*gradient, ratio - 1 - log_ratio]

    return Head(loss, size + 2 + distribution.mask_size, 0)


def _squared_error(outputs: Lanes, _: Lanes, given: Lanes) -> Lanes:
    error = outputs[0] - given[0]
    return [error, error * error]


VALUE = Head(lambda outputs, *_: outputs, 0, 1)
VALUE_LOSS = Head(_squared_error, 1, 0)
"""Half the squared distance from a given target. Its statistic is the squared distance."""
