"""A study that is short of time. `speeds` stands in for the clock."""

import numpy as np
import pytest
from gymnasium.spaces import Box

import toddle
from toddle import lanes


class Needle(toddle.NativeTask):
    """Only an action near 100 earns 1 every time. A small one earns more now and then, and far less on average."""

    observation_space = action_space = Box(-np.inf, np.inf, (1,))
    max_steps = 1

    def reset(self, random):
        return (1.0,)

    def step(self, state, action, random):
        lucky = lanes.where((abs(action[0]) < 5) & (random.uniform(0, 1) < 0.05), 2.0, 0.0)
        return state, lanes.where(abs(action[0] - 100) < 5, 1.0, lucky), True


SCALES = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 60]
FILE = {"command": "guess", "seeds": 1, "fit_seconds": 1, "pilots": True, "vary": {"prior_scale": SCALES}}


def study(speed, threshold=0.9):
    return toddle.study(FILE, task=Needle, threshold=threshold, speeds=[speed, speed], seed=0, quiet=True)


def test_the_time_goes_to_promise_and_not_to_luck_and_pilots_stay_out_of_the_shares():
    done = study(10_000)
    pilots, summary = done.table("pilots"), done.summary
    assert (pilots[0]["label"], pilots[0]["best_score"]) == ("prior_scale 60", 1)
    assert [row["kept"] for row in pilots] == [True] * 4 + [False] * 5
    assert summary["total_episodes"] + summary["pilot_episodes"] <= 10_000
    best = summary["cells"][0]
    alone = toddle.guess(**best["options"] | {"task": Needle}, seed=best["seeds"][0], quiet=True)
    assert best["solving_share"] == alone.summary["solved"]["fraction"] > 0
    assert summary["verdict"].startswith("Guessing solves the task")
    assert "Pilot guesses chose 4 of the 9 cells. Random actions score" in summary["verdict"]
    assert summary["tasks"][0]["baselines"]["random"]["score"] == pytest.approx(0.1, abs=0.06)
    assert study(10_000).table("repeats") == done.table("repeats")


@pytest.mark.parametrize(("speed", "cells", "too_little"), [(20, 1, True), (2000, 4, True), (10**6, 9, False)])
def test_a_study_says_when_it_saw_too_little(speed, cells, too_little):
    summary = study(speed, threshold=5).summary
    assert (len(summary["cells"]), summary["tasks"][0]["too_little"]) == (cells, too_little)
    assert summary["verdict"].startswith("Too little to tell") == too_little


def test_a_claim_that_would_take_far_too_long_is_left_in_doubt():
    done = toddle.study(FILE, task=Needle, threshold=0.9, speeds=[10_000, 50], seed=0, quiet=True)
    assert max(row["champion_episodes"] for row in done.table("repeats")) < 100
    assert done.summary["verdict"].startswith("Too little to tell: a champion may solve the task")


def test_difficulty_tries_stochastic_networks_where_actions_are_discrete():
    plan = toddle.plan_study("difficulty", task=["CartPole-v0", "Pendulum-v1"], hidden=(), prior="normal", samples=10)
    found = [(cell["options"]["task"], cell["options"]["stochastic"]) for cell in plan["cells"]]
    assert found == [("CartPole-v0", False), ("CartPole-v0", True)] * 2 + [("Pendulum-v1", False)] * 2
