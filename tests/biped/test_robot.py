import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toddle.biped.robot import Accelerometer, Robot, Servo
from toddle.biped.rules.body import GRAVITY, calibrated
from toddle.core.errors import InputError


def load(tmp_path, text):
    (tmp_path / "robot.toml").write_text(text)
    return Robot.load(tmp_path / "robot.toml")


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[left_ankle]\nhome = 130\nlow = 20\nhigh = 10", r"left_ankle: low \(20\) should be below high \(10\)"),
        ("[right_hip]\nhome = 30", r"right_hip: home \(30\)"),
        ("[right_hip]\nhigh = 270", "right_hip.high"),
        ("[right_hip]\ndirection = 0", "right_hip.direction"),
        ("[right_hip]\nchannel = 0", r"right_hip.channel \(0\) is also left_hip.channel"),
        ("[frame]\nbox_mass_g = -600", "frame.box_mass_g"),
        ("[frame]\nbox_mass_g = 0.6", "frame.box_mass_g"),
        ("[frame]\nfoot_mass_g = 0", "frame.foot_mass_g"),
        ("[frame]\nleg_mass_g = nan", "frame.leg_mass_g"),
        ("[servos]\nmass_g = 1e9", "servos.mass_g"),
        ("[servos]\nmass_g = true", "servos.mass_g"),
        ("[frame]\nfoot_width_mm = 120", "foot_width_mm"),
        ("[frame]\nbox_mm = 50", "box_balance_mm"),
        ("[frame]\nbox_mass = 600", 'Did you mean "box_mass_g"'),
        ('[accelerometer]\naxes = ["x", "-x", "z"]', "axes"),
        ("[accelerometer]\nstanding = [-9.5, 0.2, 0]", "standing"),
        ("[pins]\necho = 16", "pins"),
        ("version = 3", "Upgrade"),
        ("[frame", "TOML"),
    ],
)
def test_a_bad_file_is_refused_with_the_key(tmp_path, text, named):
    with pytest.raises(InputError, match=f"robot.toml.*{named}"):
        load(tmp_path, text)


def test_a_short_file_changes_only_its_keys(tmp_path):
    robot = load(tmp_path, "[right-ankle]\nhome = 100")
    assert robot == Robot(right_ankle=Servo(channel=3, home=100))


def test_a_written_file_reads_back(tmp_path):
    robot = Robot(left_hip=Servo(channel=9, direction=-1), accelerometer=Accelerometer(axes=("-z", "x", "-y")))
    assert load(tmp_path, robot.toml()) == robot


def test_a_reversed_servo_has_its_limits_reversed():
    robot = Robot(left_hip=Servo(home=30, low=0, high=80, direction=-1))
    assert robot.limits()[:, 0].tolist() == [-50, 30]
    assert robot.servo_degrees(np.array([30, 30, 0, -30])).tolist() == [0, 120, 90, 60]


@settings(derandomize=True, max_examples=30)
@given(st.lists(st.floats(-1e6, 1e6), min_size=4, max_size=4))
def test_no_angle_sends_a_servo_past_its_limits(angles):
    assert (np.abs(Robot().servo_degrees(np.array(angles)) - 90) <= 45).all()


def test_a_chip_mounted_any_way_reads_gravity_on_x():
    chip = Accelerometer(axes=("-z", "x", "-y"), standing=(9.5, 0.2, -0.4))
    assert calibrated(np.array([0.2, 0.4, -9.5]), chip) == pytest.approx([GRAVITY, 0, 0])
    assert calibrated(np.array([1.2, 2.4, -9.5]), chip) == pytest.approx([GRAVITY, 1, -2])
