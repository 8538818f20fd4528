"""The shipped walker, on bodies that it never met."""

from functools import cache

import numpy as np

import toddle
from toddle.biped import WALKER
from toddle.biped.pages.walk import replay_gait
from toddle.biped.simulation.gait import Footwork
from toddle.core.randomness import Stream
from toddle.engines.choose import open_engine
from toddle.engines.rollout import roll_out
from toddle.experiments.champion import fresh_batch
from toddle.tasks.resolve import resolve_task


@cache
def outcome(timestep):
    with open_engine(resolve_task("toddle/BipedWalk-v0", {"timestep": timestep}), "mujoco", 1) as engine:
        return engine.play(fresh_batch(toddle.Policy.load(WALKER), 123, Stream.EVALUATION, 40))


def test_it_walks_200_mm_and_seldom_falls():
    assert np.median(outcome(0.005).returns) >= 200
    assert outcome(0.005).metrics["fallen"].mean() <= 0.05


def test_it_keeps_its_distance_at_a_quarter_of_the_time_step():
    assert np.median(outcome(0.00125).returns) >= 0.85 * np.median(outcome(0.005).returns)


def test_it_steps_with_both_feet():
    task, walker = resolve_task("toddle/BipedWalk-v0"), toddle.Policy.load(WALKER)
    feet = Footwork.of([replay_gait(task, roll_out(task, walker, seed), seed) for seed in range(8)])
    assert feet.stepped > 0.6 and feet.asymmetry < 0.2
