"""`robot.toml`: one robot's wiring, calibration, sizes and masses. Every key has a default.

Shepherd (2021) gives no sizes or masses. The defaults are estimates from the parts, not measurements.
"""

import json
from collections.abc import Mapping
from os import PathLike
from typing import Annotated, Any, Final, Literal, Self

import numpy as np
from pydantic import Field, Strict, model_validator

from toddle.core import limits
from toddle.core.arrays import Floats
from toddle.core.errors import InputError
from toddle.core.validation import Model, parse, read_toml

_Torque = Annotated[float, Field(ge=0.05, le=1, strict=True)]
_Travel = Annotated[float, Field(ge=0, le=1, strict=True)]
_Shift = Annotated[float, Field(ge=-100, le=100, strict=True)]


class Simulation(Model):
    """Damage to simulate, or one body to keep to. Only the simulation reads this table, and a policy is not told."""

    torque: tuple[_Torque, _Torque, _Torque, _Torque] = Field(
        default=(1.0, 1.0, 1.0, 1.0), description="the share of its torque that each servo has left"
    )
    travel: tuple[_Travel, _Travel, _Travel, _Travel] = Field(
        default=(1.0, 1.0, 1.0, 1.0), description="the share of each turn that it makes; 0 is stuck at home"
    )
    load_mm: tuple[_Shift, _Shift] = Field(
        default=(0.0, 0.0), description="moves the box's centre of mass forward and to the left"
    )
    body_seed: int | None = Field(
        default=None, ge=0, le=limits.MAX_SEED, strict=True, description="every episode has the body of this seed"
    )


VISION_TABLES = frozenset({"camera", "ball"})
"""Only tasks and commands that use the camera read these tables."""
_Number = Annotated[float, Strict()]


class CameraMount(Model):
    """A Raspberry Pi Camera Module 2, on the middle line of the box's front."""

    fitted: bool = Field(
        default=False, strict=True, description="if true, `robot check` counts a missing one as a fault"
    )
    height_mm: _Number = Field(default=90.0, ge=0, le=600, description="from the bottom of the box up to the lens")
    tilt_degrees: _Number = Field(default=26.0, ge=0, le=45, description="how far below level it looks")
    view_degrees: _Number = Field(default=62.2, ge=30, le=110, description="the width of its 4:3 picture")
    upside_down: bool = Field(default=False, strict=True, description="true if its ribbon cable leaves at the top")


class Ball(Model):
    diameter_mm: _Number = Field(default=70.0, ge=20, le=120, description="of the ball that it chases")
    hue_degrees: _Number = Field(default=0.0, ge=0, le=360, description="0 is red, 120 green and 240 blue")
    hue_tolerance_degrees: _Number = Field(default=15.0, ge=1, le=90, description="either way")
    least_saturation: _Number = Field(default=0.65, ge=0.1, le=0.95, description="paler pixels are not the ball")


SERVOS = ("left_hip", "left_ankle", "right_hip", "right_ankle")
"""The order of the servos in every array."""

VERSION: Final = 2
"""Version 1 had no `degrees_per_us`."""
DEGREES_PER_US = (0.04, 0.3)
"""The range of a servo's scale. Hobby servos turn by 0.09 to 0.135 degrees a microsecond."""

Axis = Literal["x", "y", "z", "-x", "-y", "-z"]


def _key(default: Any, low: float, high: float, meaning: str) -> Any:
    return Field(default, ge=low, le=high, description=meaning, strict=True)


class Servo(Model):
    """A hip's positive direction turns the toes to the robot's left; an ankle's lifts its foot's left edge.

    `home`, `low` and `high` are in the driver's degrees, of which 180 span the range of pulses. They name pulses, and
    so stay safe whatever the servo's true scale.
    """

    channel: int = _key(0, 0, 15, "on the PCA9685")
    home: float = _key(90.0, 0, 180, "degrees at which the robot stands straight")
    low: float = _key(45.0, 0, 180, "degrees; the servo is never sent below this")
    high: float = _key(135.0, 0, 180, "degrees; nor above this")
    direction: Literal[1, -1] = Field(
        default=1, description="1 if more degrees turn the toes left or lift the left edge"
    )
    degrees_per_us: float | None = _key(None, *DEGREES_PER_US, "true degrees for each microsecond of pulse")

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.low >= self.high:
            raise ValueError(f"low ({self.low:g}) should be below high ({self.high:g}). Are they swapped?")
        if not self.low <= self.home <= self.high:
            raise ValueError(f"home ({self.home:g}) should be between low ({self.low:g}) and high ({self.high:g})")
        return self


class Servos(Model):
    """What the four servos share. Torque and speed are the MG996R's at 4.8 V, and scale with the voltage."""

    voltage: float = _key(4.8, 3, 8.4, "of the servos' supply")
    stall_torque_nm: float = _key(0.92, 0.05, 5, "at 4.8 V")
    seconds_per_60_degrees: float = _key(0.17, 0.05, 1, "unloaded, at 4.8 V")
    mass_g: float = _key(55.0, 5, 200, "of each")
    address: int = _key(0x40, 0x03, 0x77, "of the PCA9685 on the I2C bus")
    shortest_pulse_us: int = _key(750, 400, 1400, "the pulse for 0 degrees")
    longest_pulse_us: int = _key(2250, 1600, 2600, "the pulse for 180 degrees")

    @property
    def us_per_degree(self) -> float:
        """The microseconds of pulse in one of the driver's degrees."""
        return (self.longest_pulse_us - self.shortest_pulse_us) / 180


class Accelerometer(Model):
    address: int = _key(0x68, 0x03, 0x77, "of the MPU-6050 on the I2C bus")
    axes: tuple[Axis, Axis, Axis] = Field(
        default=("x", "y", "z"), description="the chip's axes that point up, right and forward"
    )
    standing: tuple[float, float, float] = Field(
        default=(9.8, 0.2, 0.0), description="m/s² up, right and forward when the robot stands"
    )

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if len({axis[-1] for axis in self.axes}) < 3:
            raise ValueError(f"axes should name each of x, y and z once, not {list(self.axes)}")
        if np.abs(np.subtract(self.standing, (9.8, 0, 0))).max() > 3:
            raise ValueError(f"standing should be within 3 of [9.8, 0, 0], not {list(self.standing)}. Check axes.")
        return self


class Pins(Model):
    trigger: int = _key(16, 0, 27, "GPIO number of the HC-SR04's trigger")
    echo: int = _key(12, 0, 27, "and of its echo, through a divider from 5 V")
    buzzer: int = _key(23, 0, 27, "GPIO number")

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len({self.trigger, self.echo, self.buzzer}) < 3:
            raise ValueError("trigger, echo and buzzer should each have their own pin")
        return self


class RobotFrame(Model):
    """The robot's sizes and masses, which only the simulation reads."""

    box_mm: float = _key(150.0, 40, 400, "the side of the box")
    box_mass_g: float = _key(600.0, 20, 5000, "with the Pi and batteries, without servos")
    box_balance_mm: float = _key(60.0, 1, 400, "from the bottom of the box up to its centre of mass")
    hip_spacing_mm: float = _key(90.0, 20, 400, "between the hips' axes")
    leg_mm: float = _key(55.0, 10, 300, "from the bottom of the box down to the ankle's axis")
    leg_mass_g: float = _key(25.0, 1, 1000, "each leg's brackets, without servos")
    ankle_height_mm: float = _key(25.0, 5, 100, "from the floor up to the ankle's axis")
    foot_length_mm: float = _key(100.0, 20, 300, "centred on the hip's axis")
    foot_width_mm: float = _key(65.0, 10, 200, "from edge to edge")
    foot_offset_mm: float = _key(12.5, -100, 100, "from the ankle outward to the middle of the foot")
    foot_mass_g: float = _key(50.0, 5, 1000, "of each")

    @model_validator(mode="after")
    def _buildable(self) -> Self:
        if self.box_balance_mm >= self.box_mm:
            raise ValueError(f"box_balance_mm ({self.box_balance_mm:g}) should be inside box_mm ({self.box_mm:g})")
        if self.foot_width_mm >= self.hip_spacing_mm + 2 * self.foot_offset_mm:
            raise ValueError("the feet overlap: foot_width_mm should be under hip_spacing_mm plus twice foot_offset_mm")
        return self


class Room(Model):
    """The floor and walls, which only the simulation reads. Distances are from the middle of the robot at the start."""

    friction: float = _key(0.6, 0.05, 2, "between the feet and the floor")
    ahead_mm: float = _key(1500.0, 500, 50_000, "to the wall that the robot faces")
    behind_mm: float = _key(1000.0, 500, 50_000, "to the wall behind it")
    left_mm: float = _key(750.0, 500, 50_000, "to the wall on its left")
    right_mm: float = _key(1250.0, 500, 50_000, "to the wall on its right")


class Robot(Model):
    version: Literal[2] = VERSION
    left_hip: Servo = Servo(channel=0)
    left_ankle: Servo = Servo(channel=1)
    right_hip: Servo = Servo(channel=2)
    right_ankle: Servo = Servo(channel=3)
    servos: Servos = Servos()
    accelerometer: Accelerometer = Accelerometer()
    pins: Pins = Pins()
    camera: CameraMount = CameraMount()
    ball: Ball = Ball()
    frame: RobotFrame = RobotFrame()
    room: Room = Room()
    simulation: Simulation | None = None

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, data: Any) -> Any:
        return {**data, "version": VERSION} if isinstance(data, Mapping) and data.get("version") == 1 else data

    @model_validator(mode="before")
    @classmethod
    def _default_channels(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        channels = {
            spelling: number for number, name in enumerate(SERVOS) for spelling in (name, name.replace("_", "-"))
        }
        return {
            key: {"channel": channels[key], **table} if key in channels and isinstance(table, Mapping) else table
            for key, table in data.items()
        }

    @model_validator(mode="after")
    def _own_channels(self) -> Self:
        channels = [servo.channel for servo in self.joints]
        for name, channel in zip(SERVOS, channels, strict=True):
            if (first := SERVOS[channels.index(channel)]) != name:
                raise ValueError(f"{name}.channel ({channel}) is also {first}.channel. Give each servo its own.")
        return self

    @classmethod
    def load(cls, path: str | PathLike[str] | None = None) -> Robot:
        """Return the robot in a file, or the default one."""
        if path is None:
            return cls()
        data = read_toml(path)
        if isinstance(version := data.get("version"), int) and version > VERSION:
            raise InputError(f"{path} is robot file version {version}; this toddle reads up to {VERSION}. Upgrade it.")
        return parse(cls, data, str(path))

    @classmethod
    def load_for_driving(cls, path: str | PathLike[str]) -> Robot:
        """Load a robot whose file states every home and limit. The defaults could drive a leg into the frame."""
        robot = cls.load(path)
        for name, servo in zip(SERVOS, robot.joints, strict=True):
            if missing := [key for key in ("home", "low", "high") if key not in servo.model_fields_set]:
                raise InputError(
                    f"{path} does not give {', '.join(missing)} for [{name}], so that servo's limits are not known. "
                    "Run toddle robot calibrate, or write home, low and high for all four servos."
                )
        return robot

    @property
    def joints(self) -> tuple[Servo, ...]:
        return tuple(getattr(self, name) for name in SERVOS)

    @property
    def scales_measured(self) -> bool:
        return all(servo.degrees_per_us for servo in self.joints)

    def scales(self) -> Floats:
        """Return the true degrees in each of the driver's, shape (4,). It is 1 where the scale is not measured."""
        pulse = self.servos.us_per_degree
        return np.array([servo.degrees_per_us * pulse if servo.degrees_per_us else 1.0 for servo in self.joints])

    def limits(self) -> Floats:
        """Return each joint's two limits, in true degrees from home in its positive direction. Shape (2, 4)."""
        ends = [[servo.direction * (end - servo.home) for end in (servo.low, servo.high)] for servo in self.joints]
        return np.sort(ends, axis=1).T * self.scales()

    def servo_degrees(self, angles: Floats) -> Floats:
        """Return what to send the driver for true joint angles, shape (..., 4). The result is never past a limit."""
        home, direction, low, high = np.array([(s.home, s.direction, s.low, s.high) for s in self.joints]).T
        return np.clip(home + direction * angles / self.scales(), low, high)

    def toml(self) -> str:
        """Return the text of a file that holds this robot, with each key's meaning. An unset key is commented out."""
        lines = [f"version = {self.version}"]
        for name, table in self:
            if isinstance(table, Model):
                lines += ["", f"[{name}]"]
                for key, value in table:
                    setting = f"# {key} =" if value is None else f"{key} = {json.dumps(value)}"
                    lines.append(f"{setting}  # {type(table).model_fields[key].description}")
        return "\n".join(lines) + "\n"
