"""The simulation against physics, geometry and the data sheets."""

import mujoco
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toddle.biped.robot import Robot, Servos
from toddle.biped.rules import INPUT_MIRROR, SERVO_MIRROR
from toddle.biped.rules.body import MOVE_SECONDS
from toddle.biped.simulation.gait import Footwork, Gait
from toddle.biped.simulation.simulated import SimulatedBody
from toddle.biped.simulation.variation import RANGES, draw_variation, sensor_noise
from toddle.core.randomness import derive


def bodies(count=1, varied=False, robot=None, timestep=0.005):
    body = SimulatedBody(robot or Robot(), timestep, varied, count)
    body.choose(derive(7, np.arange(count)))
    return body


def hold(body, angles, moves=1):
    angles = np.atleast_2d(np.array(angles, float))
    return [body.move(angles, np.ones(len(angles), bool)) for _ in range(moves)]


def float_in_space(body):
    body.physics.expand("opt.gravity")[:] = 0
    body.stand()
    body.physics.qpos[:, 2] = 1
    body.physics.qvel[:] = 0


def test_every_robot_stands_still_for_a_minute():
    body = bodies(3, varied=True)
    body.stand()
    readings = hold(body, np.zeros((3, 4)), round(60 / MOVE_SECONDS))
    truth = body.truth()
    assert not any(reading.fallen.any() for reading in readings)
    assert np.abs([truth["distance_mm"], truth["sideways_mm"]]).max() < 1
    assert np.abs(truth["heading_degrees"]).max() < 2


@settings(derandomize=True, max_examples=25, deadline=None)
@given(*(st.sampled_from(ends) for ends in ([20, 5000], [5, 1000], [0.05, 5], [0.05, 1], [3, 8.4], [0.005, 0.01])))
def test_no_robot_that_a_file_may_describe_diverges(box, foot, torque, seconds, voltage, timestep):
    servos = {"stall_torque_nm": torque, "seconds_per_60_degrees": seconds, "voltage": voltage}
    body = bodies(2, True, Robot(servos=servos, frame={"box_mass_g": box, "foot_mass_g": foot}), timestep)
    body.stand()
    for angles in ([30, 30, 0, 30], [0, 0, 30, 0]):
        hold(body, [angles] * 2)
    assert not body.diverged.any()


def test_standing_reads_gravity_on_x_with_the_chips_noise():
    body = bodies(200)
    acceleration = body.stand().acceleration
    assert acceleration.mean(axis=0) == pytest.approx([9.81, 0, 0], abs=0.02)
    assert acceleration.std(axis=0) == pytest.approx([0.06] * 3, rel=0.2)


def test_free_fall_reads_nothing():
    body = bodies()
    body.stand()
    body.physics.qpos[:, 2] = 2
    assert hold(body, [0] * 4)[0].acceleration[0] == pytest.approx([0, 0, 0], abs=0.25)


def test_a_steady_lean_reads_gravity_in_the_boxs_axes():
    body = bodies()
    body.stand()
    reading = hold(body, [0, 30, 0, 30], moves=8)[-1]
    roll = 2 * np.arcsin(body.poses[0, -1, 4])  # positive lowers the right side
    assert abs(np.degrees(roll)) > 3
    assert reading.acceleration[0] == pytest.approx([9.81 * np.cos(roll), -9.81 * np.sin(roll), 0], abs=0.25)


@pytest.mark.parametrize(("voltage", "seconds"), [(4.8, 0.17), (6.0, 0.14)])
def test_an_unloaded_servo_turns_60_degrees_in_the_data_sheets_time(voltage, seconds):
    body = bodies(robot=Robot(servos=Servos(voltage=voltage)))
    float_in_space(body)
    hold(body, [0, 120, 0, 0])
    first, last = np.interp([20, 80], np.degrees(body.poses[0, :, 8]), body.timestep * np.arange(body.steps))
    assert last - first == pytest.approx(seconds, rel=0.04)


@pytest.mark.parametrize(("load", "holds"), [(0.88, True), (0.96, False)])
def test_a_servo_stalls_at_the_data_sheets_torque(load, holds):
    body = bodies()
    float_in_space(body)
    body.physics.qfrc_applied[:, 6] = load
    hold(body, [0] * 4, moves=3)
    assert (np.degrees(body.poses[0, -1, 7]) < 10) == holds


def test_a_joint_is_free_within_its_backlash():
    body = bodies(2)
    float_in_space(body)
    body.physics.qfrc_applied[:, 7] = [0.003, -0.003]
    hold(body, np.zeros((2, 4)), moves=4)
    assert np.degrees(body.poses[:, -1, 8]) == pytest.approx([0.5, -0.5], abs=0.05)


def test_a_servo_waits_for_its_delay():
    body = bodies(4, varied=True, timestep=0.001)
    float_in_space(body)
    hold(body, np.zeros((4, 4)))
    hold(body, np.full((4, 4), 30))
    started = (np.abs(body.poses[:, :, 8] - body.poses[:, :1, 8]) > 1e-3).argmax(axis=1) * body.timestep
    assert started == pytest.approx(body.variation.delay_seconds[:, 0], abs=0.003)


def nearest_in_beam_mm(model, data):
    """MuJoCo's own rays, all round the edge and inside of a 15° cone."""
    axes = data.body("box").xmat.reshape(3, 3)
    sonar, found = data.body("box").xpos + 0.075 * axes[:, 0], []
    walls = [model.geom(name).id for name in ("ahead", "behind", "left", "right")]
    for off in np.radians(np.linspace(0, 7.5, 6)):
        for around in np.radians(np.arange(0, 360, 10)):
            ray = axes @ [np.cos(off), np.sin(off) * np.cos(around), np.sin(off) * np.sin(around)]
            found += [
                mujoco.mju_rayGeom(data.geom_xpos[w], data.geom_xmat[w], model.geom_size[w], sonar, ray, 0)
                for w in walls
            ]
    return 1000 * min(distance for distance in found if distance >= 0)


def test_sonar_reads_the_nearest_wall_in_its_beam():
    headings = np.radians([0, 5, 20, 45, 90, 135, 180, -70])
    body = bodies(len(headings))
    assert body.stand().sonar_mm == pytest.approx(1500 - 75, abs=4.5)
    body.physics.qpos[:, :2] = 0.2, -0.1
    body.physics.qpos[:, 3:7] = np.stack([np.cos(headings / 2), 0 * headings, 0 * headings, np.sin(headings / 2)], 1)
    sonar = hold(body, np.zeros((len(headings), 4)))[0].sonar_mm
    for robot, measured in enumerate(sonar):
        data = body.physics.get_data(robot)
        mujoco.mj_kinematics(body.model, data)
        assert measured == pytest.approx(nearest_in_beam_mm(body.model, data), abs=5)
    assert (sonar % 3 == 0).all()
    assert np.cos(np.radians(body.truth()["heading_degrees"]) - headings) == pytest.approx(1)


def test_sonar_reads_no_further_than_four_metres():
    assert bodies(robot=Robot(room={"ahead_mm": 9000, "left_mm": 5000, "right_mm": 5000})).stand().sonar_mm == 4000


def test_walls_are_solid():
    body = bodies()
    body.stand()
    body.physics.xfrc_applied[:, 3:, 1] = 5
    hold(body, [0] * 4, moves=8)
    assert 500 < body.truth()["sideways_mm"][0] < 750


def test_the_declared_mirror_is_the_bodys_own_symmetry():
    body, angles = bodies(2), np.array([30.0, 30, 0, 30])
    body.stand()
    one, other = np.hstack([both := np.stack([angles, SERVO_MIRROR.of(angles)]), hold(body, both)[0].acceleration])
    truth = body.truth()
    assert abs(one[5]) > 0.5 and other == pytest.approx(INPUT_MIRROR.of(one), abs=0.35)
    assert truth["distance_mm"][0] == pytest.approx(truth["distance_mm"][1], abs=0.1)
    assert truth["heading_degrees"][0] == pytest.approx(-truth["heading_degrees"][1], abs=0.1)


@pytest.mark.parametrize("speed", [np.nan, 1e12, 1e4])
def test_a_diverged_robot_reads_nan_quietly_and_spares_the_others(speed, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    body = bodies(2)
    before = body.stand()
    body.physics.qvel[0, 2] = speed
    reading = hold(body, np.zeros((2, 4)), moves=2)[-1]
    assert np.isnan(reading.sonar_mm).tolist() == np.isnan(body.truth()["distance_mm"]).tolist() == [True, False]
    assert not list(tmp_path.iterdir()) and capfd.readouterr() == ("", "")
    assert (body.stand().acceleration == before.acceleration).all()


def test_robots_vary_over_the_stated_ranges_and_the_physics_gets_it():
    drawn = draw_variation(derive(0, np.arange(2000)), varied=True)._asdict()
    for name, (_, low, high) in RANGES.items():
        assert [drawn[name].min(), drawn[name].max()] == pytest.approx([low, high], abs=0.01 * (high - low))
    columns = np.hstack([*drawn.values(), sensor_noise(derive(0, np.arange(2000)), 0)])
    assert np.abs(np.triu(np.corrcoef(columns.T), 1)).max() < 0.1
    body = bodies(3, varied=True)
    for robot in range(3):
        model, vary = body.physics.get_model(robot), body.variation
        assert model.pair_friction[0, 0] == pytest.approx(0.6 * vary.friction[robot, 0])
        assert model.body("box").mass == pytest.approx(0.71 * vary.masses[robot, 0])
        assert model.actuator_forcerange[1, 1] == pytest.approx(0.92 * vary.supply[robot] * vary.strength[robot, 1])


def test_a_gait_measures_each_foot_from_the_floor():
    body = bodies()
    level = body.model.qpos0
    rolled, raised = level.copy(), level + 0.01 * np.eye(11)[2]
    raised[8] = rolled[8] = np.radians(30)  # the left foot's inner edge, 20 mm from its ankle, goes down
    gait = Gait.of(body, np.stack([level, rolled, raised]))
    dip = 25 - 25 * np.cos(np.radians(30)) - 20 * np.sin(np.radians(30))
    assert gait.clearances_mm == pytest.approx(np.array([[0, 0], [dip, 0], [10 + dip, 10]]), abs=1e-6)


def test_footwork_tells_a_step_from_a_slide():
    places = np.zeros((3, 2, 2))
    places[1:, 0, 0], places[2:, 1, 0] = 30, 10
    limp, even = (Gait(np.arange(3), places, np.array([[0, 0], [5, 0], [0, right]])) for right in (0, 5))
    assert (Footwork.of([limp]).asymmetry, Footwork.of([limp]).stepped) == (1, 0.75)
    assert (Footwork.of([even]).asymmetry, Footwork.of([even]).stepped) == (0, 1)
