"""Whole updates, against a plain PPO and against Stable-Baselines3."""

import gymnasium
import numpy as np
import plain_ppo
import pytest

from toddle.core.errors import RunError
from toddle.core.spaces import Box, Choices
from toddle.lanes.llvm.crew import Crew
from toddle.learning.heads import distribution_of
from toddle.learning.ppo import Ppo, Rollout
from toddle.learning.scales import InputScale
from toddle.learning.settings import PpoSettings
from toddle.policy.architecture import Architecture

HORIZON, ENVIRONMENTS, INPUTS, EPOCHS = 12, 5, 3, 3
SPACES = {"box": Box(shape=(2,), low=-1, high=1), "discrete": Choices(shape=(), counts=(3,), starts=(0,))}
SETTINGS = PpoSettings(
    minibatches=2, learning_rate=0.02, entropy=0.01, max_grad_norm=0.3, critic_width=4, discount=0.9, gae_lambda=0.95
)


def learner_for(space, settings=SETTINGS):
    network = Architecture(inputs=INPUTS, outputs=space.size, hidden=(4,))
    return Ppo(network, distribution_of(space, False), settings, 7, Crew(1))


def random_rollout(learner, space, random, failures=False):
    """Observations and rewards are random, and episodes end in every way. The actions are the learner's own."""
    observations = np.float32(random.normal(1, 2, (HORIZON + 1, ENVIRONMENTS, INPUTS)))
    noise = distribution_of(space, False).noise(random, HORIZON * ENVIRONMENTS)
    explored = learner.actor.apply(observations[:-1].reshape(-1, INPUTS), learner.scaling, noise)
    ends = random.integers(8, size=(HORIZON, ENVIRONMENTS))
    failed, last = (ends == 2) & failures, np.float32(random.normal(1, 2, ((ends == 1).sum(), INPUTS)))
    rewards = np.where(failed, 0, random.normal(-3, 2, ends.shape))
    return Rollout(observations, explored.reshape(*ends.shape, -1), rewards, ends == 0, ends == 1, failed, last)


def minibatches_of(learner):
    random = learner._random(2)
    orders = [random.permutation(HORIZON * ENVIRONMENTS) for _ in range(EPOCHS)]
    return [part for order in orders for part in np.split(order, 2)]


def plain_advantages(rollout, value, discount, decay):
    """Sum each step's own discounted errors, to the end of its episode or of the rollout."""
    last, errors = iter(rollout.last_observations), np.zeros(rollout.rewards.shape)
    for (t, env), reward in np.ndenumerate(rollout.rewards):
        following = next(last) if rollout.truncated[t, env] else rollout.observations[t + 1, env]
        future = 0 if rollout.terminated[t, env] else value(following)
        errors[t, env] = reward + discount * future - value(rollout.observations[t, env])
    advantages = np.zeros(errors.shape)
    for t, env in np.ndindex(errors.shape):
        for later in range(t, HORIZON):
            advantages[t, env] += (discount * decay) ** (later - t) * errors[later, env]
            if rollout.terminated[later, env] or rollout.truncated[later, env]:
                break
    return advantages.ravel()


@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
def test_two_updates_equal_a_plain_ppo(space):
    learner, random = learner_for(space), np.random.default_rng(1)
    network, judge = learner.actor.architecture, learner.critic.architecture
    actor, critic = learner.actor.parameters.astype(float), learner.critic.parameters.astype(float)
    actor_adam, critic_adam, seen, targets_seen, centre, unit = plain_ppo.Adam(), plain_ppo.Adam(), [], [], 0, 0

    def scaled(observations):
        return (observations - np.vstack(seen).mean(axis=0)) / np.vstack(seen).std(axis=0)

    def value(observations):
        return centre + unit * plain_ppo.outputs_of(judge, critic, scaled(observations))[..., 0]

    for _ in range(2):
        rollout, minibatches, rate = (
            random_rollout(learner, space, random),
            minibatches_of(learner),
            learner.learning_rate,
        )
        learner.learn(rollout, EPOCHS)

        seen.append(rollout.observations[:-1].reshape(-1, INPUTS).astype(float))
        advantages = plain_advantages(rollout, value, 0.9, 0.95)
        targets_seen.append(targets := advantages + value(seen[-1]))
        advantages = (advantages - advantages.mean()) / advantages.std()
        weights = np.repeat(0.9 ** np.arange(len(seen))[::-1], len(targets))
        new_centre = np.average(np.hstack(targets_seen), weights=weights)
        new_unit = np.average((np.hstack(targets_seen) - new_centre) ** 2, weights=weights) ** 0.5
        critic[judge.layers[-1].weights] *= unit / new_unit
        critic[-1] = (critic[-1] * unit + centre - new_centre) / new_unit
        centre, unit = new_centre, new_unit
        inputs, explored = scaled(seen[-1]), rollout.explored.reshape(len(targets), -1)
        for rows in minibatches:
            played = inputs[rows], explored[rows, :-1], explored[rows, -1], advantages[rows]
            gradient = plain_ppo.gradient(plain_ppo.actor_loss, actor, network, space, *played, 0.2, 0.01)
            actor = actor_adam.stepped(actor, gradient, rate, 0.3)
            gradient = plain_ppo.gradient(
                plain_ppo.critic_loss, critic, judge, inputs[rows], (targets[rows] - centre) / unit
            )
            critic = critic_adam.stepped(critic, gradient, 0.02, 0.3)
        np.testing.assert_allclose(learner.actor.parameters, actor, atol=1e-4)
        np.testing.assert_allclose(learner.critic.parameters, critic, atol=1e-4)


@pytest.mark.sb3
@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
def test_an_update_equals_that_of_stable_baselines3(space, monkeypatch):
    """It is given toddle's scaled inputs and units of value. Its limit on the norm is of both networks, so is off."""
    sb3, torch = pytest.importorskip("stable_baselines3"), pytest.importorskip("torch")
    settings = SETTINGS.changed(max_grad_norm=1e6, target_kl=0.0, sigma=0.5)
    learner, random = learner_for(space, settings), np.random.default_rng(2)
    learner.learn(random_rollout(learner, space, random), EPOCHS)  # This gives the critic values that are not 0.
    for network in (learner.actor, learner.critic):
        network.averages, network.steps = 0, 0
    actor, critic, (centre, unit) = learner.actor.parameters, learner.critic.parameters, learner.values.units()
    rollout, minibatches = random_rollout(learner, space, random), minibatches_of(learner)
    learner.learn(rollout, EPOCHS)

    class Spaces(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(-99, 99, (INPUTS,))
        action_space = gymnasium.spaces.Box(-1, 1, (2,)) if isinstance(space, Box) else space.build()

    model = sb3.PPO(
        "MlpPolicy", sb3.common.vec_env.DummyVecEnv([Spaces] * ENVIRONMENTS),
        learning_rate=0.02, n_steps=HORIZON, batch_size=30, n_epochs=EPOCHS, gamma=0.9, ent_coef=0.01,
        normalize_advantage=False, max_grad_norm=1e6,
        policy_kwargs={"net_arch": {"pi": [4], "vf": [4, 4]}, "optimizer_kwargs": {"eps": 1e-8}},
    )  # fmt: skip
    model.set_logger(sb3.common.logger.Logger(None, []))
    policy, buffer = model.policy, model.rollout_buffer

    def views(hidden, last, *free):
        layers = [*list(hidden)[::2], last]
        return [*(layer.weight.data.T for layer in layers), *(layer.bias.data for layer in layers), *free]

    def load(parts, parameters):
        for part, values in zip(parts, torch.tensor(parameters).split([x.numel() for x in parts]), strict=True):
            part.copy_(values.reshape(part.shape))

    def value(inputs):
        return centre + unit * policy.predict_values(torch.tensor(inputs)).detach().numpy()[..., 0]

    free = [policy.log_std.data] if isinstance(space, Box) else []
    theirs = (
        views(policy.mlp_extractor.policy_net, policy.action_net, *free),
        views(policy.mlp_extractor.value_net, policy.value_net),
    )
    load(theirs[0], actor), load(theirs[1], critic)
    inputs, last = (
        (x - learner.scaling.mean) * learner.scaling.gain for x in (rollout.observations, rollout.last_observations)
    )
    rewards, starts = rollout.rewards.copy(), np.vstack([np.zeros(ENVIRONMENTS), rollout.ended])
    rewards[rollout.truncated] += 0.9 * value(last)
    for t, explored in enumerate(rollout.explored):
        actions = explored[:, :-1] if free else explored[:, :-1].argmax(axis=1)
        buffer.add(
            inputs[t], actions, rewards[t], starts[t], torch.tensor(value(inputs[t])), torch.tensor(explored[:, -1])
        )
    buffer.compute_returns_and_advantage(torch.tensor(value(inputs[-1])), starts[-1])
    buffer.advantages = (buffer.advantages - buffer.advantages.mean()) / buffer.advantages.std()
    new_centre, new_unit = learner.values.units()
    buffer.returns = (buffer.returns - new_centre) / new_unit
    policy.value_net.weight.data *= unit / new_unit
    policy.value_net.bias.data = theirs[1][-1].mul_(unit).add_(centre - new_centre).div_(new_unit)
    # Its buffer numbers the samples by environment, and then by step.
    orders = iter(np.reshape(minibatches, (EPOCHS, -1)))
    monkeypatch.setattr(
        np.random, "permutation", lambda _: (x := next(orders)) % ENVIRONMENTS * HORIZON + x // ENVIRONMENTS
    )
    model.train()
    for network, parts, before in zip((learner.actor, learner.critic), theirs, (actor, critic), strict=True):
        np.testing.assert_allclose(network.parameters, torch.cat([x.flatten() for x in parts]), atol=1e-4)
        assert abs(network.parameters - before).max() > 0.05


def test_the_policy_is_a_fading_average_of_the_actor():
    learner, random = learner_for(SPACES["box"]), np.random.default_rng(7)
    actors = []
    for updates in (0, 32, 10_000):
        learner.updates = updates
        learner.learn(random_rollout(learner, SPACES["box"], random), EPOCHS)
        actors.append(learner.actor.parameters[:-2])
    np.testing.assert_allclose(learner.genome, np.average(actors, axis=0, weights=[15, 15, 2]), atol=1e-6)


def test_a_failure_is_worse_than_any_other_last_step():
    learner, random = learner_for(SPACES["box"], SETTINGS.changed(gae_lambda=0.0)), np.random.default_rng(3)
    learner.learn(random_rollout(learner, SPACES["box"], random), EPOCHS)
    rollout = random_rollout(learner, SPACES["box"], random, failures=True)
    targets = learner._advantages(rollout)[1].reshape(rollout.failed.shape)
    assert targets[rollout.failed].max() <= targets[~rollout.failed].min()


@pytest.mark.parametrize(("target", "factor"), [(1.0, 1.3), (1e-9, 1 / 1.3), (0.0, 1)])
def test_the_learning_rate_is_steered_toward_the_target_divergence(target, factor):
    learner = learner_for(SPACES["box"], SETTINGS.changed(target_kl=target))
    learner.learn(random_rollout(learner, SPACES["box"], np.random.default_rng(4)), EPOCHS)
    assert learner.learning_rate == pytest.approx(0.02 * factor)


def test_numbers_that_overflow_are_an_error_and_not_a_policy():
    learner = learner_for(SPACES["box"])
    rollout = random_rollout(learner, SPACES["box"], np.random.default_rng(5))
    rollout.explored[0, 0, 0] = 1e30
    with pytest.raises(RunError, match="Training diverged"):
        learner.learn(rollout, EPOCHS)


def test_a_rare_input_is_not_magnified_past_six():
    observations = np.float32(np.random.default_rng(6).normal(5, 2, (100, 100, 3)))
    observations[..., 1:], observations[0, 0, 1] = 4, 7
    scale = InputScale(3)
    scale.add(observations[:30]), scale.add(observations[30:])
    scaled = (observations - scale.scaling().mean) * scale.scaling().gain
    np.testing.assert_allclose(
        [scaled[..., 0].std(), scaled[0, 0, 1], *scaled.mean(axis=(0, 1))], [1, 6, 0, 0, 0], atol=1e-4
    )
