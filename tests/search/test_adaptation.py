"""What the evolution strategies measure: the first weights, the scaling, the survival bonus and the noise."""

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import kstest
from searching import searcher

import toddle
from toddle.core.randomness import Stream, generator
from toddle.search.adaptation import EpisodeNoise, RunningScaling, SurvivalBonus

QUIET = {"workers": 1, "quiet": True, "report": False, "seed": 0, "final_episodes": 4}


class Runner(gymnasium.Env):
    """A step alive pays 1. Pushing costs at first, and then pays through the speed. A hard push is a fall."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.speed = 0, 0.0
        return self.observe(), {}

    def observe(self):
        return np.array([self.time, self.speed], np.float32)

    def step(self, action):
        push = float(action[0])
        self.time, self.speed = self.time + 1, self.speed + push
        return self.observe(), 1 + 0.3 * self.speed - push**2, abs(push) > 0.9, self.time == 8, {}


class Vault(Runner):
    """Only a saturated push pays, and every smaller one costs."""

    def step(self, action):
        push = float(action[0])
        self.time += 1
        return self.observe(), 100.0 if push > 0.999 else -(push**2), False, self.time == 3, {}


def papers_ars(iterations, directions, top, step, noise, bonus, random):
    """Algorithm 2 of Mania, Guy and Recht (2018), as V2-t, on the real environment."""
    weights, mean, deviation, states, env = np.zeros(2), np.zeros(2), np.ones(2), [], Runner()

    def rollout(policy):
        (state, _), total, ended = env.reset(), 0.0, False
        while not ended:
            states.append(state)
            state, reward, fell, timed_out, _ = env.step([np.tanh(policy @ ((state - mean) / deviation))])
            total, ended = total + reward - bonus, fell or timed_out
        return total

    for _ in range(iterations):
        deltas = random.standard_normal((directions, 2))
        rewards = np.array([[rollout(weights + sign * noise * delta) for sign in (1, -1)] for delta in deltas])
        kept = np.argsort(-rewards.max(axis=1))[:top]
        weights = weights + step / (top * rewards[kept].std()) * (rewards[kept] @ [1, -1]) @ deltas[kept]
        mean, deviation = np.mean(states, axis=0, dtype=float), np.std(states, axis=0, dtype=float)
    return weights, mean, deviation


def test_ars_follows_its_paper():
    paper = {"guesses": 0, "survival_bonus": 1.0, "population": 8, "elite": 0.5, "sigma": 0.3, "learning_rate": 0.1}
    seen = []
    options = {"hidden": (), "bias": False, "episodes": 1, "generations": 12, "engine": "gym", **QUIET}
    toddle.evolve(Runner, method="ars", settings=paper, callback=seen.append, **options)
    weights, mean, deviation = papers_ars(12, 4, 2, 0.1, 0.3, 1.0, generator(0, Stream.SEARCHER))
    policy = seen[-1].policy()
    np.testing.assert_allclose(policy.genome, weights, rtol=1e-3)
    np.testing.assert_allclose(policy.scaling, [mean, 1 / deviation], rtol=1e-3)


@pytest.mark.parametrize("method", ["cma", "es", "ars"])
def test_every_leader_is_scored_with_its_own_scaling(method):
    run = toddle.evolve(Runner, method=method, generations=12, engine="gym", **QUIET)
    leaders, fresh = run.store.get("leaders"), run.store.get("fresh")
    assert len(np.unique(leaders["scaling"], axis=0)) > 5
    for generation, returns in zip(fresh["generation"], fresh["returns"], strict=True):
        genome, scaling = (leaders[name][generation - 1] for name in ("genome", "scaling"))
        like = run.policy
        policy = toddle.Policy(
            like.task,
            like.architecture,
            like.observation_space,
            like.action_space,
            genome,
            type(like.scaling)(*scaling),
        )
        env = Runner()
        (observation, _), total, ended = env.reset(), 0.0, False
        while not ended:
            observation, reward, fell, timed_out, _ = env.step(policy.act(observation))
            total, ended = total + reward, fell or timed_out
        assert returns[0] == pytest.approx(total, rel=1e-4)
    assert run.summary["champion"]["score"] == pytest.approx(fresh["returns"].max(), rel=1e-4)


def test_a_small_weight_attempt_does_not_fall_where_guesses_do():
    means = toddle.evolve(Runner, generations=2, engine="gym", **QUIET).history["mean"]
    assert means[0] < 2 and means[1] > 5  # doing nothing earns 8


@pytest.mark.parametrize("method", ["cma", "es", "ars"])
def test_a_small_weight_attempt_gives_way_to_a_guess_that_it_cannot_catch(method):
    bests = toddle.evolve(Vault, method=method, generations=19, engine="gym", **QUIET).history["best"]
    assert bests[0] == 300 and bests[1:17].max() <= 0 and bests[17:].min() == 300


def test_a_search_is_resumed_exactly_across_its_attempts(tmp_path):
    options = {"hidden": (), "max_steps": 20, **QUIET}
    straight = toddle.evolve("Pendulum-v1", generations=1000, **options)
    assert straight.store.get("checkpoint")["searcher.restarts.count"] > 3
    toddle.evolve("Pendulum-v1", generations=1, out=tmp_path / "run", **options)
    for generations in (10, 250, 390, 630, 1000):
        resumed = toddle.resume(tmp_path / "run", generations=generations, workers=2, quiet=True, report=False)
    np.testing.assert_array_equal(resumed.history["mean"], straight.history["mean"])
    assert resumed.policy.stored() == straight.policy.stored()


def test_the_scaling_follows_what_is_seen_but_magnifies_no_more_than_for_the_guesses():
    def totals(seen):
        return np.concatenate([[len(seen)], seen.sum(axis=0), np.square(seen).sum(axis=0)])

    random, scaling = np.random.default_rng(0), RunningScaling(2)
    guessed, walked = random.normal(size=(50, 2)), random.normal(size=(5000, 2)) * [0.01, 30] + 4
    scaling.add(totals(guessed))
    scaling.begin()
    scaling.add(totals(walked))
    seen = np.vstack([guessed, walked])
    np.testing.assert_allclose(scaling.current.mean, seen.mean(axis=0), rtol=1e-6)
    np.testing.assert_allclose(1 / scaling.current.gain, [guessed[:, 0].std(), seen[:, 1].std()], rtol=1e-6)


def test_a_large_genomes_quick_noise_is_standard_normal():
    noise = searcher("es", 500, guesses=0).noise(40)
    assert noise.dtype == np.float32 and kstest(noise.ravel(), "norm").pvalue > 0.01


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(1, 500), min_size=2, max_size=9), st.floats(-5, 5))
def test_where_every_step_pays_alike_the_bonus_changes_no_rank(lengths, pay):
    bonus, lengths = SurvivalBonus(None), np.array(lengths, float)
    bonus.measure(9 * pay, 9)
    scores = pay * lengths
    np.testing.assert_array_equal(np.sign(np.diff(bonus.removed(scores, lengths))), np.sign(np.diff(scores)))


def test_without_the_bonus_a_runner_that_falls_beats_one_that_stands():
    bonus = SurvivalBonus(None)
    bonus.measure(130, 140)
    stands, runs = bonus.removed(np.array([1000.0, 600.0]), np.array([1000.0, 300.0]))
    assert runs > stands


@pytest.mark.parametrize(("length", "left"), [(60, 330), (300, 1050), (600, 600), (1000, 1000)])
def test_the_bonus_goes_as_episodes_lengthen(length, left):
    """A step earns 6, of which 5 are the bonus."""
    lengths = np.array([length - 10, length, length + 10.0])
    assert SurvivalBonus(5, ramp=600).removed(6 * lengths, lengths)[1] == pytest.approx(left)


def test_where_most_genomes_earn_less_than_the_idle_one_falling_early_does_not_pay():
    bonus = SurvivalBonus(None)
    bonus.measure(1000, 1000)
    _, shakes, falls = bonus.removed(np.array([900.0, 100.0, 1.0]), np.array([1000.0, 1000.0, 10.0]))
    assert shakes > falls


@pytest.mark.parametrize(("variance", "episodes"), [(0, 1), (1, 1), (6, 4), (12, 8), (1000, 16)])
def test_episodes_follow_the_variance_of_noise(variance, episodes):
    """Genomes differ with variance 1, and a start shifts them all alike."""
    noise, random = EpisodeNoise(), np.random.default_rng(0)
    for _ in range(60):
        noise.add(
            random.normal(size=(400, 1)) + 50 * random.normal(size=4) + variance**0.5 * random.normal(size=(400, 4))
        )
    assert noise.episodes(16) == episodes
