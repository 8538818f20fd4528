"""The biped's two tasks with a camera: their rules, their engines, and the shipped policies."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import toddle
from toddle.biped import rules
from toddle.biped.ids import CHASE, RANGE
from toddle.biped.pages.sight import led_by_sight
from toddle.biped.robot import Ball, Robot, Room
from toddle.biped.rules import chase
from toddle.biped.rules.eye import Sight
from toddle.biped.rules.ranging import trigonometry_mm
from toddle.biped.sight.camera_model import exact_marks, latest_lens
from toddle.biped.tasks import camera as biped_camera
from toddle.biped.tasks.camera import BipedChase
from toddle.core.errors import InputError
from toddle.core.randomness import Stream
from toddle.engines.choose import open_engine
from toddle.engines.rollout import roll_out
from toddle.experiments.champion import fresh_batch, play_champion
from toddle.report.page import Note, Page, Plot
from toddle.report.subject import Subject
from toddle.runs.store import Record, Store
from toddle.tasks.renderer import NoOpenGL
from toddle.tasks.resolve import resolve_task

SHIPPED = {CHASE: "chaser", RANGE: "ranger"}


def shipped(task):
    return toddle.Policy.load(toddle.biped.SHIPPED[SHIPPED[task]])


@pytest.mark.filterwarnings("ignore:.*normalized space")  # A judgement is in millimetres.
@pytest.mark.parametrize("name", SHIPPED)
def test_gymnasiums_checker_passes(name):
    with gymnasium.make(name) as env:
        check_env(env.unwrapped, skip_render_check=True)


def test_the_ball_starts_anywhere_in_its_fan():
    ball = BipedChase.stage.draw(np.arange(4000, dtype=np.uint64)).ball_m @ [1, 1j]
    assert np.percentile(np.abs(ball), [0, 50, 100]) == pytest.approx([0.4, 0.6, 0.8], abs=0.01)
    assert np.percentile(np.angle(ball, deg=True), [0, 50, 100]) == pytest.approx([-60, 0, 60], abs=2)


def test_a_chase_ends_at_the_ball_and_pays_for_the_way_and_the_spare_moves():
    episodes = (roll_out(resolve_task(CHASE), shipped(CHASE), seed) for seed in range(1, 6))
    episode = next(episode for episode in episodes if episode.infos[-1]["reached"])
    gaps = [
        np.hypot(info["ball_forward_mm"] - info["forward_mm"], info["ball_left_mm"] - info["sideways_mm"])
        for info in episode.infos
    ]
    assert gaps[-1] <= 150 < min(gaps[:-1])
    assert episode.total == pytest.approx(gaps[0] - gaps[-1] + 300 + 2 * (120 - len(episode.rewards)))


def test_a_blind_robot_observes_nothing_of_the_ball():
    assert not roll_out(resolve_task(CHASE, {"camera": "blind"}, 8), shipped(CHASE), 0).observations[:, 7:].any()


def test_the_mirror_is_what_a_mirrored_robot_sees():
    env, observed = BipedChase(), []
    for side in (1, -1):
        body = type(env.body)(env.robot, 0.005, False, stage=env.stage)
        body.scene = body.scene._replace(ball_m=np.array([[0.5, side * 0.3]]), tilt_error_degrees=np.zeros(1))
        eye = type("Exact", (), {})()
        eye.look = lambda _, body=body: Sight.of(
            exact_marks(env.robot, latest_lens(body), body.scene.ball_m), env.robot.camera
        )
        episode, action = chase.Chase(body, env.robot.limits(), eye), np.array([[-1.0, 0, -1, 0]])
        episode.step(action if side == 1 else rules.SERVO_MIRROR.of(action))
        observed.append(episode.observe()[0])
    assert observed[0][7] == 1 and observed[0][8] > 20
    assert chase.INPUT_MIRROR.of(observed[0]) == pytest.approx(observed[1], abs=0.3)


def test_the_ranges_return_is_the_mean_error_of_judgements_within_range():
    task = resolve_task(RANGE)
    episodes = [roll_out(task, shipped(RANGE), seed) for seed in (1, 2)]
    for episode in episodes:
        true, last = np.array([info["wall_mm"] for info in episode.infos[:-1]]), episode.infos[-1]
        judged = episode.actions[:, 0], trigonometry_mm(episode.observations[:-1], Robot())
        errors = np.abs(judged / true - 1)[:, (true >= 200) & (true <= 1500)].mean(axis=1)
        assert errors == pytest.approx([last["relative_error"], last["trigonometry_error"]], rel=1e-4)
        assert episode.total == pytest.approx(-100 * errors[0], rel=1e-4)
    assert min(info["wall_mm"] for info in episodes[0].infos) < 200, "some moves should be out of range"


def test_the_true_distance_is_the_sonars_when_the_robot_faces_the_wall():
    with gymnasium.make(RANGE) as env:
        for seed in range(5):
            true = env.reset(seed=seed)[1]["wall_mm"]
            assert 200 < true < 1500 and true == pytest.approx(env.unwrapped.episode.reading.sonar_mm[0], abs=6)


@pytest.mark.parametrize("name", SHIPPED)
def test_compiled_real_and_rendered_episodes_agree(name):
    batch = fresh_batch(shipped(name), 0, Stream.EVALUATION, 12)
    with open_engine(resolve_task(name, max_steps=12), "auto", 1) as engine:
        assert (engine.name, engine.audit.agrees) == ("native", True)
        compiled, real = engine.play(replace(batch, real=False)), engine.play(batch)
    assert np.median(np.abs(compiled.returns / real.returns - 1)) < 0.01
    with open_engine(resolve_task(name, {"camera": "rendered"}, 12), "auto", 1) as engine:
        assert engine.name == "mujoco" and "renders pixels" in engine.reason
        rendered = engine.play(batch)
    twins = {key.removeprefix("rendered_"): values for key, values in real.metrics.items() if "rendered_" in key}
    assert len(twins) == 2 and all((rendered.metrics[key] == values).all() for key, values in twins.items())
    assert (rendered.returns != real.returns).any()


def test_the_shipped_policies_work_from_rendered_pixels():
    options = {"env_args": {"camera": "rendered"}, "seed": 0, "workers": 1, "quiet": True}
    assert toddle.evaluate("chaser", episodes=8, **options)["metrics"]["reached"] > 0.8
    assert toddle.evaluate("ranger", episodes=12, **options)["metrics"]["relative_error"] < 0.1


def opening(name, episodes=4):
    task = resolve_task(name, max_steps=6)
    store = Store.create(Record(command="evolve", options={"seed": 0}, task=task.spec), None)
    with open_engine(task, "mujoco", 1) as engine:
        engine.follow(play_champion(store, shipped(name), 0, episodes))
    return led_by_sight(Page("", ""), Subject(store, task, None, film=False))


@pytest.mark.parametrize(
    ("name", "verdict", "figure"),
    [(CHASE, "reaches the ball in 0% of 4", "biped-chases"), (RANGE, "Plain trigonometry", "biped-judgements")],
)
def test_a_report_opens_with_the_score_from_pixels(name, verdict, figure):
    page = opening(name)
    assert verdict in page.verdict and "from rendered pixels" in page.verdict
    assert [part.name for part in page.parts() if isinstance(part, Plot)] == [figure]


def test_without_opengl_the_model_still_scores_and_the_report_says_so(monkeypatch):
    def fail(robot):
        raise NoOpenGL("no OpenGL")

    monkeypatch.setattr(biped_camera, "OwnView", fail)
    page = opening(RANGE)
    assert "with the camera model" in page.verdict
    assert any("not scored from rendered pixels" in part.text for part in page.parts() if isinstance(part, Note))
    with pytest.raises(InputError, match="no OpenGL"):
        resolve_task(RANGE, {"camera": "rendered"})


def test_the_film_has_the_robots_own_view_in_its_corner():
    with gymnasium.make(CHASE, render_mode="rgb_array") as env:
        assert env.reset(seed=2)[0][7] == 1
        red, green, _ = np.moveaxis(env.render().astype(int), 2, 0)
    ball = red > 3 * green + 20
    assert ball[:130, 310:].sum() > 30 and ball[130:].sum() > 30


def test_an_unknown_camera_is_refused():
    with pytest.raises(InputError, match=r"camera.*rendered"):
        resolve_task(CHASE, {"camera": "renderd"})


def test_a_walk_does_not_depend_on_the_ball_and_a_chase_has_its_own_room():
    robot = Robot(ball=Ball(hue_degrees=200.0), room=Room(ahead_mm=500.0, friction=0.9))
    assert rules.details(robot) == rules.details(robot.model_copy(update={"ball": Ball()}))
    stored = BipedChase(robot=robot).toddle_details["robot"]
    assert (stored["ball"]["hue_degrees"], stored["room"]["ahead_mm"], stored["room"]["friction"]) == (200, 1500, 0.9)
