"""Which finalist becomes the champion, and what the summary says of it."""

import gymnasium
import numpy as np
import pytest
from searching import SCORE_METHODS
from toy_tasks import Aim

import toddle
from toddle.engines.base import Outcome
from toddle.engines.gym.engine import GymEngine
from toddle.policy.scaling import Moments

SMALL = {"hidden": (), "seed": 0, "final_episodes": 5, "engine": "gym", "workers": 1, "quiet": True}


class Blind(Aim):
    """Without observations, a genome earns the same in every episode."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = np.zeros(2, np.float32)
        return self.seen, {}


@pytest.mark.parametrize("method", SCORE_METHODS)
def test_the_search_score_is_the_champions_own_or_null(method):
    champion = toddle.evolve(Blind, method=method, generations=5, **SMALL).summary["champion"]
    own = None if method in ("cma", "es", "ars", "pgpe") else pytest.approx(champion["score"])
    assert champion["search_score"] == own


def with_selection(monkeypatch, first_round, second_round, **options):
    """A run whose finalists earn these returns, in the order of each round's batch."""
    rounds, play = [], GymEngine.play

    def scripted(engine, batch):
        if not rounds:
            return play(engine, batch)
        return Outcome(np.float32(rounds.pop(0))[:, None].repeat(batch.episodes, 1), np.ones(len(batch), int))

    def script_the_selection(generation):
        if generation.number == options["generations"]:
            rounds.extend([first_round, second_round])

    monkeypatch.setattr(GymEngine, "play", scripted)
    return toddle.evolve(Aim, method="es", callback=script_the_selection, **options, **SMALL)


def test_one_noisy_round_does_not_undo_the_other(monkeypatch):
    """As on Hopper, where a policy that mostly falls at once sometimes stands for the whole episode."""
    run = with_selection(monkeypatch, [86, 1014], [1000, 1011], generations=2)
    assert run.summary["champion"]["generation"] == 2


@pytest.fixture(scope="module")
def origin():
    return toddle.evolve(Aim, generations=1, **SMALL)


def test_the_first_policy_always_reaches_the_second_round(origin, monkeypatch):
    run = with_selection(monkeypatch, [0, 1, 2], [0, 10], generations=2, start_from=origin)
    np.testing.assert_array_equal(run.policy.genome, origin.policy.genome)


@pytest.mark.parametrize(
    ("method", "given", "expected"),
    [
        ("cma", {}, {"sigma": 0.01}),
        ("microbial", {}, {"sigma": 0.01}),
        ("es", {}, {"sigma": 0.01, "learning_rate": 0.005}),
        ("ars", {"sigma": 0.3}, {"sigma": 0.3, "learning_rate": 0.0075}),
    ],
)
def test_default_steps_do_not_wipe_out_a_policy_of_small_weights(method, given, expected, origin):
    small = origin.task.policy(origin.policy.architecture, np.full(3, 0.04, np.float32), origin.policy.scaling)
    run = toddle.evolve(Aim, method=method, settings=given, generations=1, start_from=small, **SMALL)
    assert run.options["settings"].items() >= expected.items()


class SmallSpread(gymnasium.Env):
    """A point for saying whether a reading is above 50. It is never more than 0.05 from that."""

    observation_space = gymnasium.spaces.Box(0, 100, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.read(), {}

    def read(self):
        self.offset = self.np_random.uniform(-0.05, 0.05)
        return np.float32([50 + self.offset])

    def step(self, action):
        reward, self.time = float(action == (self.offset > 0)), self.time + 1
        return self.read(), reward, self.time == 10, False, {}


def test_a_small_spread_round_a_large_mean_is_standardised():
    assert toddle.evolve(SmallSpread, budget=600, **SMALL | {"final_episodes": 50}).summary["champion"]["score"] > 9.5


@pytest.mark.parametrize("count", [10, 1000, 100_000])
@pytest.mark.parametrize("value", [0.1, 50.3, -1e5 / 3])
def test_neither_a_constant_nor_its_rounding_is_magnified(value, count):
    seen = np.full((count, 2), np.float32(value))
    seen[::2, 1] = np.nextafter(seen[0, 0], np.float32(0))
    seen = seen.astype(float)
    moments = Moments(count, seen.cumsum(axis=0)[-1], np.square(seen).cumsum(axis=0)[-1])
    assert moments.scaling().gain.tolist() == [1, 1]
