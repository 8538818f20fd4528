"""The camera's commands on the fake wires, with rendered frames behind a stand-in for picamera2."""

import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from fake_camera import FakeCamera
from wired import StillWorld, walk_in_real_time

import toddle
from toddle.biped.commands.calibrate_camera import measured_colour, measured_tilt
from toddle.biped.commands.rehearsal import SimulatedParts
from toddle.biped.pi.camera import CameraFault, pi_camera
from toddle.biped.robot import Ball, CameraMount, Robot
from toddle.biped.simulation.simulated import SimulatedBody
from toddle.biped.simulation.variation import CameraStage
from toddle.core.errors import InputError


@pytest.fixture
def fit_camera(monkeypatch):
    def fit(frame):
        camera = FakeCamera(frame)
        monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=camera))
        return camera

    return fit


@pytest.fixture
def sighted(wire, fit_camera, monkeypatch):
    """Wires up a simulated robot with a camera and a person, and gives its wires and its camera."""
    with ExitStack() as views:

        def wired(truth=None, seed=0):
            world = SimulatedParts(SimulatedBody(truth or Robot(), 0.005, True, stage=CameraStage(has_ball=True)), seed)
            monkeypatch.setattr("toddle.biped.commands.rig.ask_at_keyboard", world.answer)
            return wire(world), fit_camera(views.enter_context(world.camera()))

        yield wired


@pytest.mark.parametrize("upside_down", [False, True])
def test_frames_are_red_green_and_blue_the_right_way_up_and_show_the_whole_view(upside_down, fit_camera):
    scene = np.zeros((120, 160, 3), np.uint8)
    scene[:10, :10] = 200, 100, 20
    camera = fit_camera(lambda: scene[::-1, ::-1] if upside_down else scene)
    with pi_camera(CameraMount(upside_down=upside_down)) as frame:
        assert np.abs(frame().astype(int) - scene).max() <= 2
    assert camera.closed


def test_the_chaser_stops_at_the_ball_and_the_servos_are_released(sighted, cli):
    wires, camera = sighted(seed=2)
    assert "Came to the ball in" in cli("robot run chaser").out
    assert 90 < wires.world.ball_mm() < 190 and camera.closed and not wires.powered


def test_the_ranger_agrees_with_the_sonar_which_still_stops_it(sighted):
    sighted(Robot.model_validate({"room": {"ahead_mm": 500}}), seed=2)
    walked = toddle.run_robot("ranger", max_steps=100)
    assert walked["ended_by"] == "wall" and walked["metrics"]["relative_error"] < 0.15


@pytest.mark.parametrize(("fault", "message"), [("silent", "stopped sending frames"), ("frozen", "is frozen")])
def test_a_camera_that_dies_stops_the_robot_at_once(fault, message, sighted, cli):
    wires, camera = sighted()
    camera.fault, camera.good_frames = fault, 5
    assert message in cli("robot run chaser", status=1).err
    moves = len({moment for moment, _ in wires.sent})
    assert 5 <= moves <= 10 and not wires.powered and camera.closed
    assert message in cli("robot check", status=1).out


@pytest.mark.parametrize("library", [True, False])
def test_without_a_camera_nothing_moves_and_only_a_fitted_one_is_missed(library, wire, fit_camera, cli, monkeypatch):
    wires = wire(StillWorld())
    fit_camera(None).connected = False
    if not library:
        monkeypatch.setitem(sys.modules, "picamera2", None)
    advice = "ribbon cable" if library else "pip install picamera2"
    assert advice in cli("robot run chaser", status=2).err and not wires.sent
    monkeypatch.setattr("toddle.biped.commands.rig.ask_at_keyboard", lambda question: "y")
    assert "No camera was checked" in cli("robot check").err
    Path("robot.toml").write_text(Robot(camera=CameraMount(fitted=True)).toml())
    assert advice in cli("robot check", status=1).out


def test_calibration_finds_the_tilt_and_the_balls_colour_and_then_it_chases(sighted, cli):
    truth = Robot(camera=CameraMount(tilt_degrees=29.0), ball=Ball(hue_degrees=215.0))
    wires, _ = sighted(truth, seed=2)
    ball = wires.world.body.scene.ball_m
    Path("robot.toml").write_text(Robot().toml())
    assert "sees no ball" in cli("robot check").out
    cli("robot calibrate --camera-only")
    found = Robot.load("robot.toml")
    assert found.camera.tilt_degrees == pytest.approx(29 + wires.world.body.scene.tilt_error_degrees[0], abs=0.5)
    assert found.ball.hue_degrees == pytest.approx(215, abs=8) and found.camera.fitted
    assert found.joints == Robot().joints
    wires.world.body.scene = wires.world.body.scene._replace(ball_m=ball)
    assert toddle.run_robot("chaser")["ended_by"] == "ball"


def test_a_dead_camera_does_not_cost_the_servos_calibration(sighted, cli):
    _, camera = sighted()
    camera.fault, camera.good_frames = "silent", 0
    assert "The camera was not calibrated" in cli("robot calibrate").err
    assert Robot.load("robot.toml").scales_measured
    with pytest.raises(CameraFault):
        toddle.calibrate_robot(camera_only=True)


def test_the_camera_alone_never_writes_default_limits():
    with pytest.raises(InputError, match="limits are not known"):
        toddle.calibrate_robot(camera_only=True)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("ball", "elsewhere", "message"),
    [
        ((90, 90, 90), (90, 90, 90), "nothing new"),
        ((240, 220, 220), (0, 0, 200), "too pale"),
        ((0, 0, 220), (0, 0, 150), "something else"),
    ],
)
def test_a_colour_that_cannot_work_is_refused(ball, elsewhere, message, capsys):
    empty = np.full((120, 160, 3), 90, np.uint8)
    empty[:20, :20] = elsewhere
    placed = empty.copy()
    placed[50:80, 60:90] = ball
    assert measured_colour(Ball(), empty, placed) is None and message in capsys.readouterr().err


def test_an_upside_down_picture_gives_no_tilt(capsys):
    frame = np.full((120, 160, 3), 90, np.uint8)
    frame[100:] = 200
    assert measured_tilt(Robot(), frame, 1000) is None and "upside_down" in capsys.readouterr().err


def test_a_rehearsal_chases_too(cli):
    assert "The simulated robot ended" in cli("robot run chaser --rehearse --seed 2 --max-steps 4").out


def test_a_chase_keeps_the_beat_and_loads_neither_numba_nor_mujoco():
    Path("robot.toml").write_text(Robot().toml())
    chase = walk_in_real_time(4, "chaser")
    assert "toddle.biped.sight.pixels" in chase["modules"]
    assert not {"numba", "mujoco", "matplotlib"} & set(chase["modules"])
    assert chase["moves"][-1] - chase["moves"][0] > 3 * 0.3 - 0.05
