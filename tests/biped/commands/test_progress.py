"""The floor's score, through the real drivers, against where the simulated robot truly went."""

from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.transform import Rotation
from wired import simulated_world

import toddle
from toddle.biped import WALKER
from toddle.biped.commands.rehearsal import with_real_servos
from toddle.biped.pi.body import FloorBody, rotation
from toddle.biped.pi.hardware import pi_parts
from toddle.biped.pi.parts import Fault
from toddle.biped.pi.trials import _STEP_LEFT, Trials, WallProgress
from toddle.biped.robot import Robot

SIDEWAYS_CHIP = Robot.model_validate({"accelerometer": {"axes": ["-z", "x", "-y"]}})


@pytest.fixture
def floor(wire):
    def body_on_wires(robot=None, seed=0):
        wires = wire(simulated_world(with_real_servos(robot or Robot(), seed), seed))
        opened.append(pi_parts(wires.world.robot))
        return wires, FloorBody(wires.world.robot, opened[-1].__enter__())

    opened = []
    yield body_on_wires
    for parts in opened:
        parts.__exit__(None, None, None)


def trials(wires, body, fitness="progress", moves=20):
    return Trials(body, body.robot.limits(), moves, True, fitness, wires.world.locate)


def mutants(count, sigma=0.012):
    """The first release's walker is near the edge of its gait, so small changes make it veer."""
    for change in np.random.default_rng(0).normal(0, sigma, (count, 32)):
        policy = toddle.Policy.load(Path(__file__).parents[2] / "samples/version-1/walker.json")
        yield toddle.Policy(
            policy.task,
            policy.architecture,
            policy.observation_space,
            policy.action_space,
            policy.genome + change,
            policy.scaling,
        )


@settings(derandomize=True, max_examples=20, deadline=None)
@given(arrays(float, st.tuples(st.integers(0, 5), st.just(3)), elements=st.floats(-3, 3)))
def test_turns_add_up_as_scipy_says(turns):
    expected = Rotation.identity()
    for turn in turns:
        expected *= Rotation.from_rotvec(turn)
    np.testing.assert_allclose(rotation(turns), expected.as_matrix(), atol=1e-9)


@pytest.mark.parametrize(("robot", "seed"), [(Robot(), 1), (SIDEWAYS_CHIP, 3)])
def test_the_heading_is_right_despite_the_bias(robot, seed, floor):
    wires, body = floor(robot, seed)
    body.stand()
    body.gyroscope.start(robot.accelerometer, 0)
    for angles in [
        [0, 12, 0, 30],
        [-15, 12, 15, 30],
        [-15, 0, 15, 0],
        [-15, -30, 15, -12],
        [0, -30, 0, -12],
        [0] * 4,
    ] * 5:
        body.move(np.array([angles]), np.ones(1, bool))
    body.settle(np.zeros(4))
    truth = wires.world.locate()[2]
    assert truth > 45 and body.gyroscope.heading == pytest.approx(truth, rel=0.04)


def test_samples_that_the_chip_dropped_are_a_fault(floor):
    _, body = floor()
    body.gyroscope.start(body.robot.accelerometer, 0)
    body.clock.sleep(2)
    with pytest.raises(Fault, match="samples were lost"):
        body.gyroscope.follow()


def test_the_score_follows_the_true_distance_of_veering_gaits(floor):
    played = [trial for trial in map(trials(*floor(seed=1)).play, mutants(25)) if not trial.metrics["fallen"]]
    scores, truths, turns = np.array(
        [(t.fitness, t.metrics["distance_mm"], t.metrics["heading_degrees"]) for t in played]
    ).T
    assert np.corrcoef(scores, truths)[0, 1] > 0.9 and np.abs(turns).max() > 60
    assert np.median(np.abs(scores - truths)) < 30 and (scores - truths).max() < 50


@pytest.mark.parametrize(("fitness", "low", "high"), [("paper", 600, 900), ("progress", -40, 40)])
def test_only_the_papers_fitness_pays_for_turning_to_a_nearer_wall(fitness, low, high, floor):
    wires, body = floor()
    spinner, steps = toddle.Policy.load(WALKER), cycle(_STEP_LEFT)
    spinner.act = lambda observation: np.zeros(4)
    move = body.move
    # The trial's own moves become small steps to the left, which end facing the side wall.
    body.move = lambda angles, moving: move(next(steps)[None] if scripted.pop() else angles, moving)
    scripted = [False] * 100 + [True] * 36
    trial = trials(wires, body, fitness, moves=36).play(spinner)
    assert 70 < trial.metrics["heading_degrees"] < 110 and abs(trial.metrics["distance_mm"]) < 50
    assert low < trial.fitness < high


def test_a_robot_that_cannot_step_round_twists_or_earns_nothing_and_is_put_straight(floor, monkeypatch, capsys):
    monkeypatch.setattr(WallProgress, "_step_round", lambda self: None)
    played = [trial.metrics | {"fitness": trial.fitness} for trial in map(trials(*floor(seed=1)).play, mutants(25))]
    twisted = [
        trial for trial in played if abs(trial["heading_degrees"]) > 25 and trial["measured"] and not trial["fallen"]
    ]
    lost = [trial for trial in played if abs(trial["heading_degrees"]) > 80]
    assert twisted and all(abs(trial["fitness"] - trial["distance_mm"]) < 60 for trial in twisted)
    assert lost and not any(trial["fitness"] for trial in lost)
    assert "The robot has turned" in capsys.readouterr().err


def test_a_turned_robot_waits_until_someone_has_moved_it(floor, monkeypatch):
    monkeypatch.setattr("toddle.biped.pi.trials.PATIENCE_SECONDS", 60)  # A still robot looks ready in two seconds.
    wires, body = floor()
    wires.world.buzz, turned = lambda on: None, trials(wires, body)
    turned._progress.heading = 40
    with pytest.raises(toddle.RunError, match=r"not made ready in 10 minutes\. The robot has turned"):
        turned.play(toddle.Policy.load(WALKER))


def test_a_rehearsals_sonar_loses_a_slanted_wall():
    world, pings = simulated_world(), []
    for degrees in (15, 45, 90):
        turn = np.radians(degrees)
        pings.append(world.body._echo_mm(np.array([[np.cos(turn), np.sin(turn), 0]]))[0])
    assert 1400 < pings[0] < 1500 and pings[1] > 4000 and pings[2] == pytest.approx(675, abs=5)


@pytest.mark.parametrize("seed", [1, 3, 10])
def test_a_search_from_the_walker_keeps_its_true_distance(seed):
    options = {"rehearse": True, "seed": seed, "quiet": True}
    walker = toddle.run_robot("walker", **options)["metrics"]["distance_mm"]
    run = toddle.evolve_robot(start_from="walker", generations=15, **options)
    assert run.summary["champion"]["metrics"]["distance_mm"] > 0.9 * walker
    assert run.policy.task.name == "toddle/BipedWalk-v0"
