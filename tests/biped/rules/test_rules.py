import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toddle.biped import rules
from toddle.biped.robot import Robot
from toddle.biped.rules.body import GRAVITY, Reading, tipped


class ScriptedBody:
    """One robot that reads what it is told to, after a start 1,000 mm from the wall."""

    def __init__(self, sonar_mm=1000, acceleration=(GRAVITY, 0, 0), fallen=False):
        self.reading = Reading(np.array([acceleration], float), np.array([sonar_mm], float), np.array([fallen]))
        self.sent = []

    def stand(self):
        return Reading(np.array([[GRAVITY, 0, 0]]), np.array([1000.0]), np.array([False]))

    def move(self, angles, moving):
        self.sent += angles[moving].tolist()
        return self.reading


def play(body, *actions, limits=None):
    episode = rules.Episode(body, Robot().limits() if limits is None else np.array(limits))
    for action in actions:
        episode.step(np.array([action]))
    return episode


def test_moves_are_ternary_with_a_dead_zone():
    episode = play(ScriptedBody(), [0.11, 0.09, -0.09, -5])
    assert episode.observe()[0] == pytest.approx([30, 0, 0, -30, GRAVITY, 0, 0])


def test_a_move_past_a_limit_is_neither_made_nor_paid():
    body = ScriptedBody()
    episode = play(body, *[[1, 1, -1, -1]] * 3, limits=[[-45, -45, -10, -60], [45, 60, 45, 45]])
    assert body.sent[-1] == [30, 60, 0, -60]
    assert episode.terms()["servo_changes"] == 5


@settings(derandomize=True, max_examples=40)
@given(st.lists(st.lists(st.floats(), min_size=4, max_size=4), min_size=1), st.floats(-180, 0), st.floats(0, 180))
def test_no_action_takes_a_joint_past_its_limits(actions, low, high):
    body = ScriptedBody()
    play(body, *actions, limits=[[low] * 4, [high] * 4])
    assert low <= np.min(body.sent) and np.max(body.sent) <= high


@pytest.mark.parametrize(
    ("reading", "fitness"),
    [
        ({"sonar_mm": 900}, 100 + 3),
        ({"sonar_mm": 900, "acceleration": (GRAVITY - 1, 4, 7)}, 100 + 3 - 5),
        ({"sonar_mm": 900, "acceleration": (GRAVITY + 1, -4, 7)}, 100 + 3 - 5),
        ({"sonar_mm": 1100}, 0),
        ({"sonar_mm": 120, "fallen": True}, 0),
    ],
)
def test_fitness_is_gain_plus_changes_minus_the_size_of_the_tilt(reading, fitness):
    assert play(ScriptedBody(**reading), [1, 1, 0, 0], [-1, 0, 0, 0]).fitness() == pytest.approx([fitness])


@pytest.mark.parametrize("reading", [{"fallen": True}, {"sonar_mm": 99}, {"sonar_mm": np.nan}])
def test_a_fall_a_near_wall_or_a_lost_simulation_ends_the_trial(reading):
    body = ScriptedBody(**reading)
    episode = play(body, [1, 0, 0, 0], [1, 1, 1, 1])
    assert not episode.live[0] and episode.moves[0] == 1 and body.sent == [[30, 0, 0, 0]]


def test_asymmetry_compares_each_servo_with_its_twin():
    assert play(ScriptedBody(), [1, 1, -1, 1]).asymmetry() == 0
    assert play(ScriptedBody(), [1, 0, 0, 1]).asymmetry() == 1
    assert play(ScriptedBody(), [1, 1, 1, 1], [-1, -1, 0, 0]).asymmetry() == pytest.approx(1 / 3)


def test_a_lean_is_neither_standing_nor_a_fall():
    angles = np.radians([0, 30, 70, 180])
    readings = GRAVITY * np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)
    assert rules.standing(readings).tolist() == [True, False, False, False]
    assert tipped(readings).tolist() == [False, False, True, True]


def test_the_rules_load_neither_mujoco_nor_numba():
    code = "import sys, toddle.biped.rules; sys.exit(bool({'mujoco', 'numba', 'matplotlib'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)
