"""Proximal policy optimisation (Schulman et al. 2017), with generalised advantage estimation (Schulman et al. 2016)."""

from typing import NamedTuple

import numpy as np

from toddle.core.arrays import Floats
from toddle.core.errors import RunError
from toddle.core.randomness import derive
from toddle.lanes.llvm.crew import Crew
from toddle.learning.episodes import Episodes
from toddle.learning.heads import VALUE, VALUE_LOSS, Distribution, clipped_loss, exploring
from toddle.learning.network import Network
from toddle.learning.scales import InputScale, ValueScale
from toddle.learning.settings import PpoSettings
from toddle.policy.architecture import Architecture
from toddle.policy.scaling import Scaling
from toddle.search.state import Stateful, fields

_FIRST_OUTPUTS = 0.01
"""The size of a new network's outputs."""
_RATE_STEP, _KL_TOLERANCE = 1.3, 1.5
_RATE_RANGE = (0.01, 5.0)
"""The actor's learning rate stays between these multiples of its first."""
_AVERAGED_SHARE, _MOST_AVERAGED = 1 / 32, 16
"""The policy is a fading average of about this share of the updates so far, or of so many."""


class Rollout(NamedTuple):
    """The steps that an update learns from. The arrays have shape (horizon, environments, ...), unless noted."""

    observations: Floats
    """It has one more step, for the observations that follow the last."""
    explored: Floats
    """Each sample, and then its log probability."""
    rewards: Floats
    terminated: np.ndarray
    truncated: np.ndarray
    failed: np.ndarray
    last_observations: Floats
    """The observations with which episodes were truncated, in order, shape (truncated, numbers)."""

    @property
    def ended(self) -> np.ndarray:
        return self.terminated | self.truncated | self.failed


class Ppo(Stateful):
    """The learner. Its random numbers follow from its key and its count of updates."""

    checkpoint_fields = fields("updates", "learning_rate", "genome", "actor", "critic", "inputs", "values")

    def __init__(
        self,
        architecture: Architecture,
        distribution: Distribution,
        settings: PpoSettings,
        key: int,
        crew: Crew,
        genome: Floats | None = None,
        fixed_scaling: Scaling | None = None,
    ) -> None:
        """The actor begins at any `genome`. Without a `fixed_scaling`, the scaling follows its inputs."""
        self._distribution, self._settings, self._key = distribution, settings, key
        self._fixed_scaling = fixed_scaling
        self.updates, self.learning_rate = 0, settings.learning_rate
        random, critic = self._random(0), settings.critic(architecture)
        self.critic = Network(critic, _first_genome(critic, random), VALUE, VALUE_LOSS, crew)
        genome = _first_genome(architecture, random) if genome is None else genome
        self.genome: Floats = genome.astype(np.float32)
        """The actor's recent weights, averaged. Each update's noise makes the actor itself fall more often."""
        parameters = np.concatenate([genome, distribution.first_parameters(settings.first_sigma(distribution.space))])
        loss = clipped_loss(distribution, settings.clip, settings.entropy_bonus(distribution.space))
        self.actor = Network(architecture, parameters, exploring(distribution), loss, crew)
        self.inputs, self.values = InputScale(architecture.inputs), ValueScale()

    @property
    def scaling(self) -> Scaling:
        """The scaling with which the actor last learnt, and with which it will next explore."""
        return self._fixed_scaling or self.inputs.scaling()

    def explore(self, episodes: Episodes, horizon: int) -> Rollout:
        """Play so many steps in every environment."""
        environments, size, scaling = len(episodes.observations), self._distribution.size, self.scaling
        noise = self._distribution.noise(self._random(1), horizon, environments)
        observations = np.empty((horizon + 1, *episodes.observations.shape), np.float32)
        explored, steps = np.empty((horizon, environments, size + 1), np.float32), []
        for seen, draws, results in zip(observations, noise, explored, strict=False):
            seen[:] = episodes.observations
            results[:] = self.actor.apply(seen, scaling, self._with_masks(seen, draws))
            _check_finite(results[:, size])
            steps.append(episodes.step(results[:, :size]))
        observations[-1] = episodes.observations
        *columns, last_observations = zip(*steps, strict=True)
        return Rollout(observations, explored, *map(np.array, columns), np.concatenate(last_observations))  # type: ignore[call-arg]

    def learn(self, rollout: Rollout, epochs: int) -> None:
        """Make one update. The scaling moves first, so the actor is trained on the inputs that it will then see."""
        settings = self._settings
        self.inputs.add(rollout.observations[:-1, :, : self.actor.architecture.inputs])
        advantages, targets = self._advantages(rollout)
        advantages = (advantages - advantages.mean()) / (advantages.std() or 1)
        targets = self.values.standardised(targets, self.critic)

        observations, random = _rows(rollout.observations[:-1]), self._random(2)
        given = self._with_masks(observations, _rows(rollout.explored), advantages[:, None])
        orders = (random.permutation(len(observations)) for _ in range(epochs))
        minibatches = [part for order in orders for part in np.array_split(order, settings.minibatches)]

        def descend(network: Network, scaling: Scaling, given: Floats, rate: float) -> Floats:
            return network.descend(observations, scaling, given, minibatches, rate, settings.max_grad_norm)

        divergences = descend(self.actor, self.scaling, given, self.learning_rate)
        descend(self.critic, self.inputs.scaling(), targets[:, None], settings.learning_rate)
        _check_finite(self.actor.parameters)
        self._steer_rate(float(divergences[-settings.minibatches :].mean()))
        self.updates += 1
        averaged = min(1 + _AVERAGED_SHARE * (self.updates - 1), _MOST_AVERAGED)
        self.genome = self.genome + (self.actor.parameters[: len(self.genome)] - self.genome) / averaged

    def _advantages(self, rollout: Rollout) -> tuple[Floats, Floats]:
        """Return each step's advantage and its target for the critic, shape (steps,)."""
        settings, (mean, spread), scaling = self._settings, self.values.units(), self.inputs.scaling()

        def values_of(observations: Floats) -> Floats:
            outputs = self.critic.apply(observations, scaling, np.empty((len(observations), 0)))
            return mean + spread * outputs[:, 0].astype(float)

        values = values_of(_rows(rollout.observations)).reshape(rollout.observations.shape[:2])
        following = np.where(rollout.terminated, 0.0, values[1:])
        following[rollout.truncated] = values_of(rollout.last_observations)
        surprises = rollout.rewards + settings.discount * following - values[:-1]
        if rollout.failed.any():
            # A failure is as bad as the worst step, so that it is no way out of a task whose rewards are negative.
            worst = min(0.0, rollout.rewards.min()) + min(0.0, values.min())
            surprises[rollout.failed] = worst - values[:-1][rollout.failed]
        carried = settings.discount * settings.gae_lambda * ~rollout.ended
        for step in reversed(range(len(surprises) - 1)):
            surprises[step] += carried[step] * surprises[step + 1]
        return surprises.ravel(), (surprises + values[:-1]).ravel()

    def _steer_rate(self, divergence: float) -> None:
        """Bring the KL divergence of an update toward its target. Unlike a schedule, this needs no known budget."""
        if target := self._settings.target_kl:
            direction = (divergence < target / _KL_TOLERANCE) - (divergence > target * _KL_TOLERANCE)
            lowest, highest = (self._settings.learning_rate * factor for factor in _RATE_RANGE)
            self.learning_rate = min(max(self.learning_rate * _RATE_STEP**direction, lowest), highest)

    def _with_masks(self, observations: Floats, *columns: Floats) -> Floats:
        """Join columns, and then the masks with which the observations end, if they do."""
        return np.hstack([*columns, observations[:, self.actor.architecture.inputs :]], dtype=np.float32)

    def _random(self, use: int) -> np.random.Generator:
        return np.random.default_rng(derive(derive(self._key, self.updates), use))


def _first_genome(architecture: Architecture, random: np.random.Generator) -> Floats:
    """Return weights that keep a signal's size from layer to layer, but make the outputs small. The biases are 0."""
    genome = np.zeros(architecture.size)
    for layer in architecture.layers:
        gain = _FIRST_OUTPUTS if layer is architecture.layers[-1] else 1.0
        genome[layer.weights] = random.normal(0, gain * layer.fan_in**-0.5, layer.fan_in * layer.units)
    return genome


def _rows(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1, array.shape[-1])


def _check_finite(numbers: Floats) -> None:
    if not np.isfinite(numbers).all():
        raise RunError(
            "Training diverged: the network's numbers are no longer finite. Give a smaller --set learning_rate, or "
            "look for huge observations or rewards in the task."
        )
