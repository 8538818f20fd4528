"""Guessing within a time, and forecasting a study. The clock is a fake one, which only the episodes move."""

import importlib
import re
import threading
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import toddle
from toddle.core import console
from toddle.engines.base import Audit, Engine, Outcome
from toddle.experiments import champion, guess, setup, timing
from toddle.experiments.generations import loop
from toddle.studies.playing import engines, forecast
from toddle.tasks.task import Pace

SMALL = {"seed": 0, "report": False}
STEPS = 10


@pytest.fixture
def world(monkeypatch):
    """An engine on which a real step takes `step_seconds`. Networks with a high first weight solve the task.

    With a `speedup`, it searches on a compiled copy that is so much faster.
    """
    world = SimpleNamespace(now=0.0, step_seconds=1e-3, speedup=None)

    class Slow(Engine):
        name = "gym"

        @property
        def audit(self):
            return world.speedup and Audit(40, True)

        def step_operations(self, architecture):
            return 1e5 / world.speedup if world.speedup else np.inf

        def play(self, batch):
            returns = np.repeat(np.where(batch.drawn()[:, :1] > 1, 500.0, 9.0), batch.episodes, axis=1)
            world.now += returns.size * STEPS * world.step_seconds / (1 if batch.real else world.speedup or 1)
            return Outcome(returns, np.full(len(batch), STEPS * batch.episodes))

    for module in (setup, engines):
        monkeypatch.setattr(module, "open_chosen_engine", lambda task, *_: Slow(task, 1))
    resolve = setup.resolve_task
    monkeypatch.setattr(
        setup, "resolve_task", lambda *terms: replace(resolve(*terms), pace=Pace(0, world.step_seconds, 50, STEPS))
    )
    for module in (champion, guess, timing, loop, forecast, importlib.import_module("toddle.api.study")):
        monkeypatch.setattr(module, "time", SimpleNamespace(perf_counter=lambda: world.now))
    return world


def same_run(one, other):
    ours, theirs = (
        {k: v for k, v in run.summary.items() if k not in ("run", "search_seconds", "shortened")}
        for run in (one, other)
    )
    return ours == theirs and np.array_equal(one.returns, other.returns)


@pytest.mark.parametrize("step_seconds", [1e-4, 1e-3, 3e-3, 1e-2, 0.1, 0.3])
@pytest.mark.parametrize("threshold", [475, 1000])
def test_a_timed_run_ends_in_time_and_prints_what_repeats_it(world, step_seconds, threshold, capsys):
    world.step_seconds = step_seconds
    timed = toddle.guess("CartPole-v1", seconds=30, threshold=threshold, **SMALL)
    assert 24 <= world.now <= 36
    flags = re.findall(r"--([a-z-]+) (\d+)", capsys.readouterr().err.partition("and give:")[2])
    assert same_run(timed, toddle.guess("CartPole-v1", threshold=threshold, report=False, **dict(flags)))


def test_time_is_left_to_show_that_the_task_is_solved(world):
    assert toddle.guess("CartPole-v1", seconds=40, **SMALL).summary["finding"] == "solved"


def test_the_default_is_lowered_only_if_it_would_pass_two_minutes(world, capsys, tmp_path):
    world.step_seconds = 5e-5
    whole = toddle.guess("CartPole-v1", **SMALL)
    assert (whole.summary["samples"], whole.summary["shortened"]) == (10_000, [])
    assert "--samples" not in capsys.readouterr().err

    world.now, world.step_seconds = 0, 2e-2
    lowered = toddle.guess("CartPole-v1", out=tmp_path / "run", **SMALL)
    said = capsys.readouterr().err
    assert 96 <= world.now <= 144
    assert lowered.summary["shortened"] == ["samples", "final_episodes", "extra_episodes"]
    assert "10,000 networks would take about 11 hours" in said
    assert f"--samples {lowered.summary['samples']} " in said
    assert f"toddle resume {tmp_path / 'run'} --samples 10000" in said
    extended = toddle.resume(tmp_path / "run", samples=40, report=False)
    assert same_run(extended, toddle.guess("CartPole-v1", samples=40, **SMALL))


def test_given_options_are_never_lowered(world):
    world.step_seconds = 0.1
    assert toddle.guess("CartPole-v1", samples=50, **SMALL).returns.shape == (50, 20)
    run = toddle.guess("CartPole-v1", seconds=30, episodes=5, final_episodes=40, **SMALL)
    assert (run.returns.shape[1], run.summary["champion"]["episodes"]) == (5, 40)


def test_more_seconds_extend_a_run(world, tmp_path):
    first = toddle.guess("CartPole-v1", seconds=20, threshold=1000, out=tmp_path / "run", **SMALL).summary
    world.now = first["search_seconds"]
    assert toddle.resume(tmp_path / "run", seconds=60, report=False).summary["samples"] > 3 * first["samples"]
    assert 48 <= world.now <= 72


def study_of(command, **options):
    options = {
        "task": "CartPole-v1",
        "max_steps": STEPS,
        "hidden": (),
        "scale_observations": False,
        "threshold": 1000,
    } | options
    return {"command": command, "seeds": 2, "seed": 0, "options": options}


@pytest.mark.parametrize("speedup", [None, 30])
@pytest.mark.parametrize(
    "study",
    [
        pytest.param(study_of("guess", samples=500), id="a guess's search"),
        pytest.param(study_of("guess", samples=10, episodes=1), id="a guess's checks"),
        pytest.param(study_of("guess", samples=60, episodes=1, threshold=5), id="a guess's claim"),
        pytest.param(study_of("evolve", budget=6000), id="a budget of episodes"),
        pytest.param(study_of("evolve", budget_steps=60_000), id="a budget of steps"),
        pytest.param(study_of("evolve", generations=8), id="an evolve run's scoring"),
        pytest.param(study_of("evolve", budget=300, threshold=5), id="an evolve run's claim"),
        pytest.param(study_of("evolve", budget=2000) | {"vary": {"method": ["es", "microbial"]}}, id="two cells"),
    ],
)
def test_a_forecast_is_what_the_study_then_takes(world, study, speedup):
    world.step_seconds, world.speedup = 0.01, speedup
    least, most = toddle.plan_study(study, quiet=True)["seconds"]
    began = world.now
    toddle.study(study, quiet=True)
    assert (least, most) == pytest.approx([world.now - began] * 2, rel=0.25)


@pytest.mark.parametrize("speedup", [None, 30])
def test_a_study_that_is_sized_to_a_time_takes_about_that(world, speedup):
    world.speedup = speedup
    toddle.study(study_of("guess") | {"fit_seconds": 60, "vary": {"bias": [True, False]}}, quiet=True)
    assert world.now == pytest.approx(60, rel=0.25)


def test_piped_output_gets_a_line_while_nothing_reports_progress(monkeypatch):
    lines, written = [], threading.Event()
    log = SimpleNamespace(isatty=lambda: False, write=lines.append, flush=lambda: "25%" in lines[-2] and written.set())
    monkeypatch.setattr(console, "_FIRST_LINE_SECONDS", 0.01)
    monkeypatch.setattr(console.sys, "stderr", log)
    with console.progress_bar("Guessing", 8) as show:
        show(1)
        time.sleep(0.002)
        show(2, "2 networks")
        assert written.wait(30)
    assert re.fullmatch(r"Guessing: \d+ s so far, 25% done, about \d+ s left\. 2 networks\.", lines[-2])
