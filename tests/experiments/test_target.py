"""A confirmed target is true, however long the run."""

import numpy as np
import pytest
from toy_tasks import Aim

import toddle
from toddle.engines.gym.engine import GymEngine
from toddle.experiments.limits import why_stopped
from toddle.experiments.target import Target

QUIET = {"workers": 1, "quiet": True, "report": False}
SMALL = {"hidden": (), "seed": 0, "final_episodes": 20, **QUIET}
WORTH_ZERO = {
    "normal": lambda random, count: random.normal(size=count),
    "rare loss": lambda random, count: 1 - 200.0 * (random.random(count) < 0.005),
    "sparse": lambda random, count: (random.random(count) < 0.1) - 0.1,
    "heavy tail": lambda random, count: 0.5 - random.pareto(3, count),
}


def confirms(draw, value, policies, on_hardware=False):
    """Whether any of so many policies in a row is confirmed, with a resume before each."""
    target = None
    for policy in range(1, policies + 1):
        resumed = Target(value, 5 if on_hardware else 100, on_hardware)
        if target:
            resumed.restore_state(target.state_arrays())
        target = resumed
        target.note_generation(np.full((1, 1), value), value, policy * 10**6)
        while count := target.episodes_due():
            target.judge(draw(count), policy * 10**6)
        if target.reached:
            return True
    return False


@pytest.mark.parametrize(("returns", "on_hardware"), [*((name, False) for name in WORTH_ZERO), ("normal", True)])
def test_a_target_just_above_the_truth_is_seldom_confirmed(returns, on_hardware):
    random = np.random.default_rng(0)
    runs = [confirms(lambda count: WORTH_ZERO[returns](random, count), 1e-3, 60, on_hardware) for _ in range(40)]
    assert sum(runs) <= 2


@pytest.mark.parametrize(("margin", "on_hardware"), [(1, False), (4, True)])
def test_a_target_well_below_the_truth_is_confirmed_by_the_first_policy(margin, on_hardware):
    random = np.random.default_rng(0)
    assert sum(confirms(lambda count: random.normal(margin, size=count), 0, 1, on_hardware) for _ in range(40)) >= 38


def test_the_test_is_outside_the_budget_and_is_reported():
    summary = toddle.evolve(Aim, target=-2, budget=100, engine="gym", **SMALL).summary
    assert (summary["stopped_by"], summary["total_episodes"]) == ("target", 10 + 65 + 2 + 20)
    test = summary["confirmation"]
    assert test["tests"] == 1 and test["episodes"] == test["total_episodes"] > 600
    assert -2 < test["low"] < 0 and "could have been missed" in why_stopped(summary)


def test_a_run_interrupted_in_its_test_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    straight, play = toddle.evolve(Aim, target=-2, engine="gym", **SMALL).summary, GymEngine.play

    def interrupting(engine, batch):
        if batch.episodes > 100:
            raise KeyboardInterrupt
        return play(engine, batch)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(GymEngine, "play", interrupting)
        patch.setattr(GymEngine, "checkpoint_seconds", 0)
        toddle.evolve(Aim, target=-2, engine="gym", out=tmp_path / "run", **SMALL)
    resumed = toddle.resume(tmp_path / "run", task=Aim, **QUIET).summary
    assert [resumed[key] for key in ("confirmation", "champion")] == [straight["confirmation"], straight["champion"]]


def test_a_later_policy_does_not_inherit_an_earlier_ones_confirmation(tmp_path, without_workers):
    toddle.evolve(Aim, target=-2, engine="gym", out=tmp_path / "run", **SMALL)
    toddle.resume(tmp_path / "run", task=Aim, target=1, generations=3, **QUIET)
    summary = toddle.resume(tmp_path / "run", task=Aim, target=-2, generations=20, **QUIET).summary
    assert summary["stopped_by"] == "target" and summary["confirmation"]["tests"] == 2
