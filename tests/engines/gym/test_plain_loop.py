"""Whatever an environment does with globals, seeds or state, its returns are those of a plain Gymnasium loop."""

import random
from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import NormalizeObservation, NormalizeReward, RecordEpisodeStatistics
from habits import DAYS, GENERATORS, SIMULATOR, SIMULATORS, Habits, plain_loop
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from user_envs import Line

import toddle
from toddle.core.errors import UnsoundResultsError
from toddle.core.randomness import derive
from toddle.engines.base import Batch
from toddle.engines.choose import open_engine
from toddle.engines.gym.inline import InlineGymEngine
from toddle.engines.gym.player import GymPlayer
from toddle.engines.rollout import roll_out
from toddle.policy.architecture import Architecture
from toddle.tasks.resolve import resolve_task
from toddle.tasks.task import Independence

NEW_WORKERS = FULL_TRIAL = True

EPISODES = 120


@pytest.fixture
def brief_audit(monkeypatch):
    monkeypatch.setattr("toddle.engines.gym.player._FIRST_SECONDS", 0.005)


def batch_for(task, episodes=EPISODES, bias=0.0):
    network = Architecture(inputs=task.observation_space.size, outputs=task.action_space.size)
    genomes = np.zeros((1, network.size), np.float32)
    genomes[0, -1] = bias
    return Batch(network, genomes, derive(1, 0), episodes)


def play_here(task, batch, slots=16):
    """In two calls, as a run's batches come."""
    with closing(GymPlayer(task)) as player:
        halves = range(batch.episodes // 2), range(batch.episodes // 2, batch.episodes)
        return np.concatenate([player.play(batch, jobs, slots).returns for jobs in halves])


def assert_like_a_plain_loop(returns, habits):
    truth = plain_loop(Habits(**habits), len(returns))
    np.testing.assert_array_equal(np.floor(returns), np.floor(truth))
    assert len(set(returns % 1)) == len(returns), "an episode was repeated"
    assert stats.ks_2samp(returns % 1, truth % 1).pvalue > 1e-6


@pytest.mark.usefixtures("brief_audit")
@settings(max_examples=60)
@given(generator=st.sampled_from(GENERATORS), days=st.sampled_from(DAYS), simulator=st.sampled_from(SIMULATORS))
def test_any_mixture_of_habits_gives_a_plain_loops_returns(generator, days, simulator):
    habits = {"generator": generator, "days": days, "simulator": simulator}
    task = resolve_task(Habits, habits)
    returns = play_here(task, batch_for(task))
    assert_like_a_plain_loop(returns, habits)
    if task.reproducible:  # Then any number of workers may play it.
        np.testing.assert_array_equal(play_here(task, batch_for(task), slots=3), returns)
    assert SIMULATOR["open"] == 0


@pytest.mark.parametrize(
    "habits",
    [
        {"generator": "seeded in the constructor", "days": "next day"},
        {"generator": "global seeded in the constructor", "simulator": "one per process"},
    ],
    ids=["in order", "one per process"],
)
def test_workers_never_repeat_one_another(habits):
    with open_engine(task := resolve_task(Habits, habits), "gym", 2) as engine:
        assert_like_a_plain_loop(engine.play(batch_for(task)).returns[0], habits)


@pytest.mark.parametrize(
    ("habits", "independence", "cause"),
    [
        ({}, Independence.FULL, None),
        ({"generator": "RandomState(seed)"}, Independence.FULL, None),
        ({"simulator": "shared"}, Independence.ONE_PER_PROCESS, "change each other's episodes"),
        ({"simulator": "one per process"}, Independence.ONE_PER_PROCESS, "only one emulator"),
        ({"generator": "unseeded global"}, Independence.ONE_PER_PROCESS, "global generator"),
        ({"generator": "seeded in the constructor"}, Independence.NONE, "Habits.rng"),
        ({"days": "next day"}, Independence.NONE, "another episode"),
        ({"days": "next day, unless seeded"}, Independence.NONE, "back to one start"),
        ({"days": "second day from episode 90"}, Independence.NONE, "Habits.episodes"),
    ],
)
def test_the_trial_takes_no_more_care_than_is_needed_and_names_the_cause(habits, independence, cause):
    task = resolve_task(lambda: RecordEpisodeStatistics(Habits(**habits)))
    assert task.independence is independence
    assert task.reproducible == (independence is not Independence.NONE)
    assert cause in task.independence_note if cause else task.independence_note is None


def test_the_users_global_generators_are_left_as_they_were():
    random.seed(1), np.random.seed(1)
    expected = random.random(), np.random.random()
    random.seed(1), np.random.seed(1)
    task = resolve_task(Habits, {"generator": "global seeded in the constructor"})
    batch = batch_for(task)
    totals = [roll_out(task, task.policy(batch.architecture, batch.genomes[0]), seed).total for seed in (1, 2, 1)]
    assert totals[0] == totals[2] != totals[1]
    assert (random.random(), np.random.random()) == expected


class RareCrash(Line):
    """No trial would see its generator make a difference."""

    def __init__(self):
        self.hazards = np.random.default_rng(0)

    def reward(self, action):
        return -1000.0 * (self.hazards.random() < 1e-6)


class RandomMaze(Line):
    def __init__(self):
        self.layout = random.SystemRandom().random()

    def reward(self, action):
        return self.layout


@pytest.mark.parametrize("source", [RareCrash, RandomMaze, lambda: NormalizeReward(Line())])
def test_one_environment_plays_when_copies_could_differ_from_it(source):
    task = resolve_task(source)
    assert task.independence is Independence.NONE
    with pytest.raises(toddle.InputError, match="Leave out --ray"):
        InlineGymEngine(task, 1)


class Curriculum(Line):
    """Its counter begins as the class's own, and changes the task only after more episodes than a trial plays."""

    episodes = 0

    def reset(self, **given):
        self.episodes += 1
        return super().reset(**given)

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, float(self.episodes < 20_000), *rest


def test_a_counter_with_a_default_in_its_class_is_noticed():
    assert resolve_task(Curriculum).independence is Independence.NONE


class RunningMean(gymnasium.ObservationWrapper):
    mean = 0.0

    def observation(self, observation):
        self.mean = 0.9 * self.mean + 0.1 * observation
        return observation - self.mean


class Noisy(gymnasium.ObservationWrapper):
    def __init__(self, env, seed):
        super().__init__(env)
        self.noise = np.random.default_rng(seed)

    def observation(self, observation):
        return observation + self.noise.normal()


@pytest.mark.parametrize("wrapper", [NormalizeObservation, RunningMean])
def test_a_wrapper_that_learns_is_refused(wrapper):
    with pytest.raises(toddle.InputError, match=f"{wrapper.__name__}.*--scale-observations"):
        resolve_task(lambda: wrapper(Line()))


def test_wrappers_that_do_not_learn_are_played():
    def frozen():
        env = NormalizeObservation(Line())
        env.update_running_mean = False
        return env

    assert resolve_task(frozen).independence is Independence.FULL
    for seed in (None, 0):
        assert resolve_task(lambda seed=seed: Noisy(Line(), seed)).independence is Independence.NONE


HELD = {}


class Gripper(Line):
    """Only a full push, which the trial's actions never are, reaches the state that all copies share."""

    def reward(self, action):
        if action[0] == 1:
            HELD["by"] = HELD.get("by", self) if self.steps > 1 else self
            return float(HELD["by"] is self)
        return 0.0


class Gambler(Line):
    def reward(self, action):
        return np.random.random() if action[0] == 1 else 0.0


def test_a_global_generator_used_only_in_rare_states_is_seeded_all_the_same():
    task = resolve_task(Gambler)
    assert task.independence is Independence.FULL
    batch = batch_for(task, bias=20)
    returns = play_here(task, batch)
    np.testing.assert_array_equal(play_here(task, batch, slots=1), returns)
    assert len(set(returns)) == EPISODES


def test_sharing_that_the_trial_missed_is_caught_during_the_run():
    task = resolve_task(Gripper)
    assert task.independence is Independence.FULL
    with pytest.raises(UnsoundResultsError, match='toddle_independence = "one per process"'):
        play_here(task, batch_for(task, bias=20))

    careful = resolve_task(type("Careful", (Gripper,), {"toddle_independence": "one per process"}))
    assert (play_here(careful, batch_for(careful, bias=20)) == 5).all()


class Tiring(Line):
    """It keeps its history in a list, where no counter shows it."""

    def __init__(self):
        self.history = []

    def reward(self, action):
        self.history.append(None)
        return float(len(self.history) < 1500)


def test_a_drift_that_the_trial_missed_is_caught_and_the_run_cannot_be_used(tmp_path):
    with pytest.raises(UnsoundResultsError, match='toddle_independence = "none"'):
        toddle.guess(Tiring, samples=100_000, episodes=10, workers=1, out=tmp_path / "run")
    with pytest.raises(toddle.InputError, match="cannot be trusted"):
        toddle.resume(tmp_path / "run", task=Tiring)


def test_a_million_episodes_hardly_ever_share_a_seed():
    seeds = resolve_task(Line).reset_seeds(derive(7, np.arange(10**6)))
    assert 0 <= min(seeds) < 2**30 < max(seeds) < 2**31
    assert len(set(seeds)) > 0.999 * len(seeds)
