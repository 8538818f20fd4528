"""`auto` compiles only a job that repays it. A stand-in is the compiled engine wherever its speed is not the point."""

import math
import re
import shlex
import time
from dataclasses import replace
from enum import IntEnum

import gymnasium
import numpy as np
import pytest
from audited_fake import World

import toddle
from toddle.engines.choose import Worth, open_engine
from toddle.experiments.evolve.options import EvolveOptions
from toddle.experiments.options import TimedGuessOptions
from toddle.experiments.payoff import Payoff, is_outgrown, worth_of_run
from toddle.report.study import page
from toddle.runs.options import EngineChoice
from toddle.studies.design.file import read_study
from toddle.studies.design.stored import Design
from toddle.studies.playing.prepare import prepare
from toddle.tasks.resolve import resolve_task
from toddle.tasks.task import Pace
from toddle.tracing import POOL_SIZE

WEIGHING = True
pytestmark = pytest.mark.usefixtures("without_workers")
SMALL = {"final_episodes": 2, "report": False, "seed": 1}


class Walk(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, length=10, work=0):
        self.length, self.work = length, work

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.np_random.uniform(-1, 1), 0
        return np.float32([self.x]), {}

    def step(self, action):
        self.x, self.t = self.x + (0.1 if action else -0.1), self.t + 1
        for _ in range(self.work):
            self.x *= 0.999
        return np.float32([self.x]), -abs(self.x), self.t >= self.length, False, {}


class Loads(Walk):
    resets = 0

    def reset(self, *, seed=None, options=None):
        time.sleep(0)
        Loads.resets += 1
        return super().reset(seed=seed)


@pytest.fixture
def no_tracing(monkeypatch):
    monkeypatch.setattr("toddle.engines.audited.engine.AuditedEngine", lambda *_: pytest.fail("It was traced."))


class Repaid(IntEnum):
    NOTHING = 0
    COMPILING = 1
    A_POOL = 2


def repaid(worth):
    return Repaid((worth.work > 0) + worth.pool)


def guessing(task, samples=10_000, episodes=20, **options):
    return repaid(worth_of_run(task, TimedGuessOptions(samples=samples, episodes=episodes, **options)))


def evolving(task, **options):
    return repaid(worth_of_run(task, EvolveOptions(**options)))


def test_the_choice_follows_the_size_of_the_job_however_it_is_given():
    task = resolve_task(Walk)
    small = [guessing(task, 100, 1), guessing(task, seconds=0.5), guessing(task, 100, 1, seconds=600)]
    small += [evolving(task, **{limit: 100}) for limit in ("budget", "budget_steps", "generations")]
    small += [evolving(task, seconds=0.5), evolving(task, generations=20_000, method="hill-climb", budget=1000)]
    assert set(small) == {Repaid.NOTHING}
    large = [guessing(task), guessing(task, seconds=10), evolving(task), evolving(task, target=0)]
    large += [evolving(task, seconds=10), evolving(task, budget=10**6), evolving(task, budget_steps=10**7)]
    large += [evolving(task, generations=100, episodes=10, settings={"population": 1000})]
    assert set(large) == {Repaid.A_POOL}


def test_longer_episodes_and_dearer_steps_repay_sooner():
    worths = [guessing(resolve_task(Walk, arguments), 200) for arguments in ({}, {"length": 400}, {"work": 2000})]
    assert worths == [Repaid.NOTHING, Repaid.A_POOL, Repaid.A_POOL]


def test_an_episode_of_dear_steps_is_played_to_its_end():
    assert Payoff.of(resolve_task(Walk, {"length": 60, "work": 2000}, max_steps=1000)).usual_steps == 60


def test_a_large_robot_needs_a_larger_job():
    pytest.importorskip("mujoco")
    hopper, humanoid = resolve_task("Hopper-v5"), resolve_task("Humanoid-v5")
    assert (Payoff.of(hopper).freedoms, Payoff.of(humanoid).freedoms) == (6, 23)
    assert guessing(hopper, seconds=3) and guessing(humanoid, seconds=60) and guessing(humanoid)
    assert guessing(humanoid, seconds=3) == guessing(humanoid, 100, 1) == Repaid.NOTHING


def test_neither_the_machines_speed_nor_the_trials_length_changes_the_choice():
    task = resolve_task(Walk)
    paces = [Pace(1e-6, 1e-7, 50, None), Pace(5e-4, 1e-3, 9000, 10.0)]
    first, second = (Payoff.of(replace(task, pace=pace)).pace for pace in paces)
    assert first == second and first.episode_steps == 10


def test_a_reset_that_waits_is_timed():
    task = resolve_task(Walk)
    slow = replace(task, pace=task.pace._replace(reset_seconds=0.002))
    assert [guessing(task, seconds=5), guessing(slow, seconds=5)] == [Repaid.A_POOL, Repaid.COMPILING]
    assert guessing(slow) == Repaid.A_POOL


@pytest.mark.usefixtures("no_tracing")
def test_a_tiny_run_is_not_traced_and_goes_on_as_one_on_the_gym_engine(tmp_path, capsys):
    run = toddle.guess(Walk, samples=20, episodes=1, out=tmp_path, **SMALL)
    assert run.summary["engine"] == "gym" and "would not repay the start-up" in run.summary["engine_reason"]
    assert run.summary["engine_reason"] in capsys.readouterr().err
    longer = toddle.resume(tmp_path, task=Walk, samples=60, report=False)
    assert "stays on" not in capsys.readouterr().err
    assert (longer.returns == toddle.guess(Walk, samples=60, episodes=1, engine="gym", **SMALL).returns).all()


@pytest.mark.usefixtures("no_tracing")
def test_a_run_that_outgrows_its_engine_says_how_to_begin_a_compiled_one(tmp_path, capsys):
    toddle.evolve(Walk, generations=1, out=tmp_path, **SMALL)
    run = toddle.resume(tmp_path, task=Walk, budget=10**7, callback=lambda _: True, report=False)
    said = capsys.readouterr().err
    assert run.summary["engine"] == "gym"
    assert "stays on the gym engine" in said and f"toddle evolve --from {shlex.quote(str(tmp_path))}" in said
    assert f"--budget {run.summary['total_episodes']} --engine gym repeats it" in said


def test_a_timed_run_names_its_engine_since_its_repeat_is_a_smaller_job(monkeypatch, capsys):
    World().install(monkeypatch)
    toddle.evolve(Walk, seconds=600, callback=lambda _: True, **SMALL)
    toddle.guess(Walk, seconds=0.01, **SMALL)
    assert len(re.findall(r"(with --budget|and give:).* --engine native", capsys.readouterr().err)) == 2


def test_a_job_that_repays_compiling_but_not_a_pool_fills_none():
    task, Loads.resets = resolve_task(Loads), 0
    with open_engine(task, "auto", 1, worth=Worth(math.inf, pool=False)) as engine:
        assert engine.name == "gym" and Loads.resets < POOL_SIZE / 100
        assert "would not repay a pool" in engine.reason and "time.sleep(0)" in engine.reason


@pytest.mark.usefixtures("narrow_lanes")
def test_more_code_needs_a_larger_job_whose_size_check_task_can_give(monkeypatch):
    monkeypatch.setattr("toddle.experiments.timing._SMALL_TASK_WORK", 1)
    monkeypatch.setattr("toddle.experiments.timing._WORK_SECONDS", 0.01)
    task = resolve_task(Walk)

    def engine_for(**size):
        options = TimedGuessOptions(episodes=1, **{"samples": 10**7} | size)
        with open_engine(task, "auto", 1, worth=worth_of_run(task, options)) as engine:
            return engine

    payoff = Payoff.of(task)
    episodes, seconds = payoff.smallest_job(False, engine_for().start_up_work)
    assert episodes > 2 * payoff.smallest_job(False, 0)[0]
    assert engine_for(samples=math.ceil(episodes)).name == engine_for(seconds=seconds + 1e-6).name == "native"
    for small in engine_for(samples=math.floor(episodes)), engine_for(seconds=0.99 * seconds):
        assert small.name == "gym" and "so much code" in small.reason
    choice = EngineChoice(automatic=True, reason=small.reason)
    runs = [[(TimedGuessOptions(samples=samples, episodes=1), 1)] for samples in (math.floor(episodes), 10**9)]
    assert [is_outgrown(task, choice, each) for each in runs] == [False, True]


@pytest.mark.parametrize(
    ("seeds", "cells", "worth"), [(2, 1, Repaid.NOTHING), (40, 1, Repaid.NOTHING), (40, 9, Repaid.A_POOL)]
)
def test_a_studys_cells_and_repeats_are_weighed_together(monkeypatch, seeds, cells, worth):
    world, asked = World(), []
    opened = world.open_engine
    world.open_engine = lambda *terms, worth: asked.append(repaid(worth)) or opened(*terms)
    world.install(monkeypatch)
    file = {"command": "guess", "seeds": seeds, "vary": {"prior_scale": list(range(1, cells + 1))}}
    with prepare(read_study(file), {"task": Walk, "samples": 20, "final_episodes": 2}):
        assert asked == [worth]


@pytest.mark.usefixtures("no_tracing")
def test_a_tiny_study_plays_the_real_environment(tmp_path, capsys):
    (tmp_path / "tiny.toml").write_text('command = "guess"\nseeds = 2\n[vary]\nhidden = [1, 2]')
    study = toddle.study(tmp_path / "tiny.toml", task="FrozenLake-v1", samples=3, **SMALL)
    assert "--engine gym" in page._command(Design.of(study.store))
    assert all("would not repay" in cell["engine_reason"] for cell in study.summary["cells"])
    assert capsys.readouterr().err.count("would not repay") == 1


class LateFault(Walk):
    """Its error is too rare for the audit before a search to meet."""

    def step(self, action):
        if self.t == 9 and self.np_random.random() < 1e-5:
            raise ValueError("Too rare to be seen at once.")
        return super().step(action)


@pytest.mark.usefixtures("narrow_lanes")
def test_check_task_meets_what_only_a_search_meets():
    with open_engine(resolve_task(LateFault), "native", 1) as engine:
        assert engine.audit.agrees
    compiles, _, agrees = toddle.check_task(LateFault)
    assert compiles.passed and agrees.passed is False and "A run would start again" in agrees.detail
