"""The vision step on drawn frames, and the camera model against frames that MuJoCo renders."""

import colorsys
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toddle.biped.robot import Ball, CameraMount, Robot
from toddle.biped.rules.chase import Chase
from toddle.biped.rules.eye import HEIGHT, WIDTH, Marks, Sight
from toddle.biped.rules.ranging import GAIT, trigonometry_mm
from toddle.biped.sight.camera_model import MISSED, NOISE_PIXELS, Lens, ModelEye, exact_marks, latest_lens
from toddle.biped.sight.own_view import Looks, OwnView
from toddle.biped.sight.pixels import PixelEye, find_marks
from toddle.biped.simulation.variation import FRAME_AGE_SECONDS
from toddle.biped.tasks.camera import BipedChase

OTHER_CAMERA = CameraMount(height_mm=140.0, tilt_degrees=20.0, view_degrees=80.0)
OTHER_ROBOT = Robot(camera=OTHER_CAMERA, ball=Ball(diameter_mm=50.0, hue_degrees=130.0))


def drawn(edge=30, wall=(200, 200, 190), floor=(120, 90, 70), noise=4):
    frame = np.where(np.arange(HEIGHT)[:, None, None] < edge, wall, floor) + np.zeros((HEIGHT, WIDTH, 3))
    return (frame + np.random.default_rng(0).normal(0, noise, frame.shape)).clip(0, 255).astype(np.uint8)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 359), st.floats(0.3, 1), st.integers(0, 140), st.integers(45, 100), st.integers(3, 40))
def test_a_patch_of_any_hue_and_shade_is_found_and_hides_no_edge(hue, value, left, top, edge):
    frame, colour = drawn(edge), 255 * np.array(colorsys.hsv_to_rgb((hue - 5) / 360 % 1, 0.9, value))
    frame[top : top + 18, left : left + 20] = colour
    frame[:3, :3] = colour
    assert find_marks(frame, Ball(hue_degrees=float(hue))) == (True, left, left + 20, top, top + 18, True, edge, edge)


@pytest.mark.parametrize("colour", [(220, 150, 150), (20, 0, 0), (220, 140, 0), (0, 0, 220)])
def test_pale_dark_and_other_colours_are_no_ball(colour):
    frame = drawn()
    frame[60:80, 10:30] = colour
    assert not find_marks(frame, Ball()).ball_seen


def test_a_frame_of_one_colour_has_no_edge():
    assert not find_marks(drawn(edge=0), Ball()).floor_seen
    assert not find_marks(drawn(edge=0, floor=(255, 0, 0)), Ball()).floor_seen


@pytest.mark.parametrize("robot", [Robot(), OTHER_ROBOT])
def test_a_level_robot_sees_the_angles_of_school_geometry(robot):
    height, radius = 80 + robot.camera.height_mm, robot.ball.diameter_mm / 2
    lens = Lens.of(robot, np.array([[0, 0, 0.155, 1, 0, 0, 0]]), np.zeros(1))
    with closing(OwnView(robot)) as view:
        frame = view.draw(Lens(*(part[0] for part in lens)), np.array([0.575, 0.15]), Looks.of(0))
    sight = PixelEye(robot, lambda _: frame).look(np.ones(1, bool))
    apart = np.linalg.norm([500, 150, height - radius])
    assert sight.ball_bearing == pytest.approx(np.degrees(np.arctan2(150, 500)), abs=0.5)
    assert sight.ball_size == pytest.approx(np.degrees(2 * np.arcsin(radius / apart)), abs=0.8)
    assert sight.floor_dip == pytest.approx(np.degrees(np.arctan2(height, 1425)), abs=0.35)
    assert trigonometry_mm(np.array([[9.8, 0, 0, 1, sight.floor_dip[0], 0]]), robot) == pytest.approx(1425, rel=0.05)


@pytest.mark.parametrize("robot", [Robot(), OTHER_ROBOT])
def test_the_camera_model_finds_what_the_vision_step_does_while_the_robot_walks(robot):
    with BipedChase(robot=robot) as env, closing(OwnView(env.robot)) as view:
        body, pairs = env.bodies(12, 1), []
        body.choose(np.arange(12, dtype=np.uint64))
        episode = env.begin(body)
        for move in range(16):
            episode.step(GAIT[move % 4] - episode.angles)
            exact = np.transpose(exact_marks(env.robot, latest_lens(body), body.scene.ball_m))
            pairs += [(exact[row], find_marks(view.frame(body, row), robot.ball)) for row in range(12)]
    model, pixels = (Marks(*side.T) for side in np.array(pairs, float).swapaxes(0, 1))
    assert 0.2 < model.ball_seen.mean() < 0.8, "the ball should come and go"
    for thing, agreement in (("ball", 0.98), ("floor", 0.9)):
        seen, found = (getattr(marks, f"{thing}_seen") == 1 for marks in (model, pixels))
        assert (seen == found).mean() >= agreement
        for name in [name for name in Marks._fields if name.startswith(thing) and "seen" not in name]:
            errors = (getattr(pixels, name) - getattr(model, name))[seen & found]
            assert abs(np.median(errors)) < 0.25 and np.percentile(np.abs(errors), 90) < NOISE_PIXELS, name


def test_the_models_frames_are_late_noisy_and_sometimes_missed():
    env = BipedChase()
    body = env.bodies(400, 1)
    body.choose(np.arange(400, dtype=np.uint64))
    everyone = np.ones(400, bool)
    body.stand()
    body.move(np.tile([30.0, 0, 30, 0], (400, 1)), everyone)
    ages = body.timestep * (body.poses[:, ::-1, :7] == body.pictured[:, None]).all(axis=2).argmax(axis=1)
    assert (ages.min(), ages.max()) == pytest.approx(FRAME_AGE_SECONDS)
    exact = Sight.of(exact_marks(env.robot, latest_lens(body), body.scene.ball_m), env.robot.camera)
    seen = ModelEye(body).look(everyone)
    assert exact.floor_seen.all() and (~seen.floor_seen).mean() == pytest.approx(MISSED, abs=0.015)
    assert 0.05 < np.std(seen.floor_dip - exact.floor_dip) < 0.3


def test_the_ball_is_remembered_and_its_distance_judged():
    env = BipedChase()
    body = env.bodies(30, 1)
    body.choose(np.arange(30, dtype=np.uint64))
    episode = Chase(body, env.robot.limits(), ModelEye(body))
    first, seen = episode.ball.copy(), episode.ball[:, 0] == 1
    assert 5 < seen.sum() < 25 and not first[~seen].any()
    assert episode.judged_mm(env.robot)[seen] == pytest.approx(1000 * np.hypot(*body.scene.ball_m[seen].T), rel=0.15)
    episode.step(np.tile([1.0, 0, 1, 0], (30, 1)))
    lost = seen & (episode.ball[:, 0] == 0)
    assert lost.any() and (episode.ball[lost, 1:] == first[lost, 1:]).all()
