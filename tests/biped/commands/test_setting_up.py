"""`toddle robot check` and `calibrate`, through the real drivers."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from wired import simulated_world

import toddle
from toddle.biped.commands.calibrate import _mounting
from toddle.biped.commands.options import RobotOptions
from toddle.biped.commands.rehearsal import with_real_servos
from toddle.biped.commands.rig import rigged
from toddle.biped.robot import SERVOS, Robot

CROOKED = {
    "left_hip": {"home": 74, "low": 30, "high": 130, "direction": -1, "degrees_per_us": 0.09},
    "left_ankle": {"home": 130, "low": 85, "high": 180, "degrees_per_us": 0.1},
    "right_hip": {"home": 100, "low": 25, "high": 175, "degrees_per_us": 0.08},
    "right_ankle": {"home": 30, "low": 0, "high": 65, "direction": -1, "degrees_per_us": 0.135},
}
EVERY_MOUNTING = [
    [f"{'-' * bool(axis.sum() < 0)}{'xyz'[np.abs(axis).argmax()]}" for axis in (up, right, np.cross(up, right))]
    for up in [*np.eye(3), *-np.eye(3)]
    for right in [*np.eye(3), *-np.eye(3)]
    if not up @ right
]


@pytest.fixture
def attend(monkeypatch):
    """Has the simulated person answer, after the `first` replies to each topic."""

    def attending(wires, **first):
        def ask(question):
            assert not wires.powered
            replies = first.get(question.topic)
            return replies.pop(0) if replies else wires.world.answer(question)

        monkeypatch.setattr("toddle.biped.commands.rig.ask_at_keyboard", ask)

    return attending


def test_a_sound_robot_passes(wires, cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("Y\n\ny\nwhat\nyes\ny\ny\n"))
    findings = json.loads(cli("robot check --json").out)
    assert [each["works"] for each in findings] == [True] * 8 and "1,42" in findings[2]["detail"]
    sent = np.array([degrees for _, degrees in wires.sent], float)
    assert wires.beeps == 1 and not wires.powered and np.isfinite(sent).sum(axis=1).max() == 1
    np.testing.assert_allclose([np.nanmin(sent, axis=0), np.nanmax(sent, axis=0)], [[80] * 4, [100] * 4], atol=1)


def test_what_nobody_saw_is_not_called_working(wires, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO())
    assert [each["works"] for each in toddle.check_robot()] == [True] * 3 + [None] * 5


@pytest.mark.parametrize(
    ("fault", "part", "advice"),
    [
        (lambda wires: wires.bus.chips.pop(0x40), "servo driver", "SDA on GPIO2"),
        (lambda wires: wires.bus.chips.pop(0x68), "accelerometer", "AD0"),
        (lambda wires: setattr(wires.accelerometer, "identity", 0x72), "accelerometer", "calls itself 0x72"),
        (lambda wires: setattr(wires.accelerometer, "stuck_in_reset", True), "accelerometer", "never became ready"),
        (lambda wires: setattr(wires.world, "held", np.array([3, 0, 0])), "accelerometer", "not 9.8"),
        (lambda wires: setattr(wires, "echo", lambda distance: None), "sonar", "ECHO through its divider on GPIO12"),
    ],
)
def test_a_fault_is_put_down_to_its_part(fault, part, advice, wires, attend, cli):
    attend(wires)
    fault(wires)
    printed = cli("robot check", status=1)
    (line,) = [line for line in printed.out.splitlines() if line.startswith("FAULT")]
    assert part in line and advice in line and printed.err.endswith(f"Not working: {part}.\n")


def test_a_still_servo_and_a_silent_buzzer_name_their_wires(wires, attend):
    attend(wires, buzzer=["n"], moved=["y", "no"])
    faults = {each["part"]: each["detail"] for each in toddle.check_robot() if not each["works"]}
    assert list(faults) == ["buzzer", "left ankle"]
    assert "GPIO23" in faults["buzzer"] and "channel 1" in faults["left ankle"]


def test_calibration_finds_the_robot_and_then_it_walks(wire, attend, cli):
    truth = Robot.model_validate(CROOKED | {"accelerometer": {"axes": ["y", "-x", "z"], "standing": [9.4, 0.7, -0.5]}})
    wires = wire(simulated_world(truth))
    Path("robot.toml").write_text(old := "frame.box_mass_g = 610  # weighed")
    attend(wires, home=["left", "90", "nan", "+2.0"], low=[""], high=[""], tip=[""])
    cli("robot calibrate")
    found = Robot.load("robot.toml")
    places = [[(joint.home, joint.direction) for joint in robot.joints] for robot in (found, truth)]
    np.testing.assert_allclose(*places, atol=1.5)
    np.testing.assert_allclose(found.scales(), truth.scales(), rtol=0.025)
    np.testing.assert_allclose(found.limits(), truth.limits().clip(-45, 45), atol=2)
    assert np.abs(found.limits()).max() < 45.05
    assert found.accelerometer.axes == truth.accelerometer.axes
    offset = wires.world.body.variation.offset[0]
    np.testing.assert_allclose(found.accelerometer.standing, truth.accelerometer.standing + offset, atol=0.35)
    assert found.frame.box_mass_g == 610 and Path("robot.toml.bak").read_text() == old
    wires.world.put_back()
    toddle.run_robot("walker")
    assert wires.world.body.truth()["distance_mm"] > 170


def test_every_square_mounting_of_the_chip_is_found():
    with rigged(Robot(), RobotOptions(rehearse=True, seed=0)) as rig:
        for axes in EVERY_MOUNTING:
            rig.body.parts.robot = Robot.model_validate({"accelerometer": {"axes": axes}})
            assert list(_mounting(rig).axes) == axes
    assert len(EVERY_MOUNTING) == 24


def test_an_abandoned_calibration_changes_nothing(wires, cli, monkeypatch):
    before = Path("robot.toml").read_bytes()
    monkeypatch.setattr("sys.stdin", io.StringIO("\n+5\n"))
    assert "Nothing was written" in cli("robot calibrate", status=2).err
    assert Path("robot.toml").read_bytes() == before and wires.sent and not wires.powered


def test_a_rehearsal_never_passes_for_a_calibration(cli):
    printed = cli("robot calibrate --rehearse --seed 0")
    assert [path.name for path in Path().iterdir()] == ["rehearsal.toml"]
    scales = Robot.load("rehearsal.toml").scales()
    np.testing.assert_allclose(scales, with_real_servos(Robot(), seed=0).scales(), rtol=0.015)
    assert scales.max() < 0.85
    assert all(name.replace("_", " ") in printed.err for name in SERVOS)
    assert cli("robot check --rehearse --robot rehearsal.toml").out.count("ok ") == 9


def test_calibration_restores_the_stride_that_a_wrong_scale_shortens():
    Path("nominal.toml").write_text(Robot().toml())
    distances = []
    for seed in range(3):
        measured = toddle.calibrate_robot(rehearse=True, robot="nominal.toml", seed=seed, quiet=True)
        walks = [
            toddle.run_robot("walker", rehearse=True, robot=file, seed=seed) for file in ("nominal.toml", measured)
        ]
        distances.append([walk["metrics"]["distance_mm"] for walk in walks])
    before, after = np.mean(distances, axis=0)
    assert after > 240 and before < 0.9 * after


def test_a_joint_with_no_room_for_half_a_right_angle_is_still_calibrated(cli):
    Path("stiff.toml").write_text("left_hip = {low = 80, high = 100}")
    cli("robot calibrate --rehearse --robot stiff.toml --seed 0")
    assert [joint.degrees_per_us is None for joint in Robot.load("rehearsal.toml").joints] == [True] + [False] * 3


def test_calibration_loses_neither_another_file_nor_an_older_backup(cli):
    Path("maze.py").write_text("import gymnasium")
    assert "--force" in cli("robot calibrate --rehearse --out maze.py", status=2).err
    Path("maze.py.bak").write_text("mine")
    cli("robot calibrate --rehearse --seed 0 --out maze.py --force")
    assert (Path("maze.py.bak").read_text(), Path("maze.py.bak2").read_text()) == ("mine", "import gymnasium")
