"""What every engine must do. `cuda` runs on a GPU if there is one, and otherwise in Numba's simulator."""

from dataclasses import replace
from importlib.util import find_spec

import gymnasium
import numpy as np
import pytest
from native_tasks import ACTION_SPACES, Breaks, Echo, Fuse, Noise
from scipy import stats

from toddle import InputError
from toddle.core.randomness import derive
from toddle.engines.base import Batch, Outcome
from toddle.engines.choose import open_engine
from toddle.policy.architecture import Architecture
from toddle.policy.mirror import Mirror, Reflection
from toddle.policy.priors import Guesses
from toddle.policy.scaling import Scaling
from toddle.tasks.resolve import resolve_task

LIBRARIES = {"cuda": "numba_cuda", "mujoco": "mujoco", "ray": "ray"}


def start(name, task, workers=1, **env_args):
    if name in LIBRARIES and not find_spec(LIBRARIES[name]):
        pytest.skip(f"{LIBRARIES[name]} is not installed")
    max_steps = env_args.pop("max_steps", None)
    named, ray = ("native" if name in ("ray", "audited") else name), ("local" if name == "ray" else None)
    engine = open_engine(resolve_task(task, env_args, max_steps), named, workers, ray=ray)
    assert (engine.audit is not None) == (name == "audited")
    return engine


def as_ordinary_code():
    """The wrapper keeps CartPole's native twin from standing in, so that its own Python is traced and audited."""
    return gymnasium.wrappers.ClipReward(gymnasium.make("CartPole-v0"), 0, 1)


def guesses(engine, count=4, episodes=3, scale=1.0, **network):
    task = engine.task
    architecture = Architecture(inputs=task.observation_space.size, outputs=task.action_space.size, **network)
    genomes = Guesses(architecture, "normal", scale, 7, range(5, 5 + count))
    return Batch(architecture, genomes, derive(1, np.arange(count)), episodes)


def with_scaling(batch):
    random, shape = np.random.default_rng(0), (len(batch), batch.architecture.inputs)
    return replace(batch, scaling=Scaling(*random.uniform(0.2, 1.5, (2, *shape)).astype(np.float32)))


def assert_same(a, b):
    np.testing.assert_array_equal(a.returns, b.returns)
    np.testing.assert_array_equal(a.steps, b.steps)
    np.testing.assert_array_equal(a.observed, b.observed)
    np.testing.assert_equal(a.metrics, b.metrics)


CASES = [("native", "CartPole-v0"), ("gym", "CartPole-v0"), ("cuda", "CartPole-v0"), ("mujoco", "toddle/BipedWalk-v0")]
CASES += [("ray", "CartPole-v0"), ("audited", as_ordinary_code)]


@pytest.fixture(scope="module", params=CASES, ids=lambda case: case[0])
def engine(request):
    name, task = request.param
    with start(name, task, workers=2, max_steps=3 if name == "mujoco" else None) as opened:
        yield opened


def test_results_do_not_depend_on_how_a_batch_is_cut(engine):
    batch = replace(with_scaling(guesses(engine, 6, hidden=(3,), recurrent="elman")), moments=True, metrics=True)
    whole = engine.play(batch)
    assert whole.returns.shape == (6, 3)
    assert_same(whole, Outcome.join([engine.play(batch[:1]), engine.play(batch[1:])]))
    np.testing.assert_array_equal(engine.play(replace(batch, episodes=2)).returns, whole.returns[:, :2])


def test_results_do_not_depend_on_the_workers(engine):
    batch = guesses(engine, 9, stochastic=True)
    with open_engine(engine.task, engine.name, 1) as alone:
        assert_same(alone.play(batch), engine.play(batch))


@pytest.mark.parametrize("hidden", [(), (24, 24)])
def test_genomes_drawn_by_the_engine_are_the_priors(engine, hidden):
    batch = guesses(engine, hidden=hidden)
    assert_same(engine.play(batch), engine.play(replace(batch, genomes=batch.drawn())))


def test_one_key_gives_the_same_starts_and_another_gives_others(engine):
    batch = guesses(engine, 1, episodes=4)
    copies = replace(batch, genomes=batch.drawn().repeat(3, axis=0), keys=np.uint64([5, 5, 6]), moments=True)
    first, same, other = engine.play(copies).observed
    np.testing.assert_array_equal(first, same)
    assert (first != other).any()


def test_moments_count_each_step_once_and_change_nothing(engine):
    batch = guesses(engine)
    outcome = engine.play(replace(batch, moments=True))
    np.testing.assert_array_equal(outcome.observed[:, 0], outcome.steps)
    np.testing.assert_array_equal(outcome.returns, engine.play(batch).returns)


def test_a_genome_that_is_not_finite_fails_alone(engine):
    batch = guesses(engine, 3, hidden=(2,), activation="relu")
    genomes = batch.drawn()
    genomes[1, 0] = np.nan
    outcome = engine.play(replace(batch, genomes=genomes, moments=True))
    assert np.isnan(outcome.returns[1]).all()
    assert not outcome.observed[1].any()
    np.testing.assert_array_equal(outcome.returns[[0, 2]], engine.play(batch).returns[[0, 2]])


def test_a_genome_of_the_wrong_size_is_refused(engine):
    batch = guesses(engine)
    with pytest.raises(InputError, match="shape"):
        engine.play(replace(batch, genomes=batch.drawn()[:, 1:]))


any_task = pytest.mark.parametrize("name", ["native", "gym", "cuda"])

NETWORKS = [
    {},
    {"bias": False, "recurrent": "output"},
    {"hidden": (5, 4), "activation": "relu", "recurrent": "elman"},
    {"hidden": (3,), "activation": "linear", "recurrent": "output"},
    {"hidden": (70, 19)},
    {"hidden": (33, 1, 20), "recurrent": "elman"},
    {"hidden": (40, 5, 37, 9), "bias": False, "activation": "relu", "recurrent": "output"},
]


def played_by_policy(task, batch):
    """The return, the sum of observations and the last info of each genome, one step at a time."""
    for genome, *scaling in zip(batch.drawn(), *batch.scaling, strict=True):
        policy, env = task.policy(batch.architecture, genome, Scaling(*scaling)), task.make_env()
        observation, total, seen, ended = env.reset()[0], 0.0, [], False
        while not ended:
            action = policy.act(observation)
            assert env.action_space.contains(action)
            seen.append(observation)
            observation, reward, _, ended, info = env.step(action)
            total += reward
        yield total, [len(seen), *np.sum(seen, axis=0), *np.square(seen).sum(axis=0)], info["last"]


@any_task
@pytest.mark.parametrize("actions", ACTION_SPACES)
def test_every_network_and_action_space_plays_as_the_policy_does(name, actions):
    with start(name, Echo, actions=actions) as engine:
        for network in NETWORKS if actions in ("box", "discrete") else NETWORKS[:1]:
            scale = 0.3 if len(network.get("hidden", ())) > 1 else 1.0
            batch = replace(with_scaling(guesses(engine, 5, 2, scale, **network)), moments=True, metrics=True)
            outcome = engine.play(batch)
            returns, observed, last = map(np.array, zip(*played_by_policy(engine.task, batch), strict=True))
            np.testing.assert_allclose(outcome.returns, np.stack([returns] * 2, axis=1), rtol=2e-4, atol=2e-3)
            np.testing.assert_allclose(outcome.observed, 2 * observed, rtol=2e-4, atol=2e-3)
            np.testing.assert_allclose(outcome.metrics["last"][:, 0], last, rtol=2e-4, atol=2e-3)
            assert (outcome.metrics["clock"] == 8).all()
            assert (outcome.steps == 16).all()


@any_task
@pytest.mark.parametrize("network", [{"recurrent": "output"}, {"hidden": (40, 30)}])
def test_a_mirrored_network_plays_as_the_policy_does(name, network):
    inputs, outputs = Reflection(sources=(1, 0, 2), signs=(1, 1, -1)), Reflection(sources=(1, 0), signs=(-1, -1))
    with start(name, Echo) as engine:
        mirror = Mirror(steps=3, inputs=inputs, outputs=outputs)
        batch = with_scaling(guesses(engine, 3, 1, 0.3, mirror=mirror, **network))
        returns = [total for total, *_ in played_by_policy(engine.task, batch)]
        np.testing.assert_allclose(engine.play(batch).returns[:, 0], returns, rtol=2e-4, atol=2e-3)


@any_task
def test_each_episode_has_its_own_start_and_no_reward_after_its_end(name):
    with start(name, Fuse) as engine:
        outcome = engine.play(replace(guesses(engine, 10, episodes=20), metrics=True))
    lengths = outcome.metrics["length"]
    assert len(np.unique(lengths)) == 200
    assert stats.kstest(lengths.ravel(), stats.uniform(0, 10).cdf).pvalue > 0.001
    np.testing.assert_array_equal(outcome.returns, np.ceil(lengths))
    np.testing.assert_array_equal(outcome.steps, np.ceil(lengths).sum(axis=1))


@any_task
@pytest.mark.parametrize("part", ["state", "reward"])
def test_what_is_not_finite_is_a_failure(name, part):
    with start(name, Breaks, part=part) as engine:
        batch = guesses(engine, 2, episodes=1)
        genomes = np.zeros((2, 6), np.float32)
        genomes[1, -1] = 1
        np.testing.assert_array_equal(engine.play(replace(batch, genomes=genomes)).returns, [[2], [np.nan]])


@any_task
def test_noise_is_new_at_every_step(name):
    with start(name, Noise) as engine:
        returns = engine.play(guesses(engine, 1, episodes=600)).returns[0]
    assert stats.kstest(returns, stats.norm(0, 2).cdf).pvalue > 0.001


@any_task
def test_stochastic_actions_follow_the_softmax(name):
    with start(name, Echo, actions="discrete", max_steps=1) as engine:
        batch = guesses(engine, 1, episodes=600, stochastic=True)
        genomes = np.zeros((1, 12), np.float32)
        genomes[0, -3:] = np.log([0.1, 0.3, 0.6])
        actions = engine.play(replace(batch, genomes=genomes)).returns[0]
    assert stats.chisquare([(actions == a).sum() for a in (-1, 0, 1)], [60, 180, 360]).pvalue > 0.001
