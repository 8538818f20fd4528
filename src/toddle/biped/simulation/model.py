"""The robot and its room as a MuJoCo model, in SI units. The world's x is forward, y is left and z is up."""

import math
from itertools import product
from typing import NamedTuple

from toddle.biped.robot import SERVOS, Robot
from toddle.biped.rules.body import GRAVITY

FEET = ("left_foot", "right_foot")
RATED_VOLTS = 4.8
FULL_TORQUE_DEGREES = 8.0
"""An estimate of the error at which the servo's amplifier gives the motor its whole supply."""
SPIN_UP_SECONDS = 0.015
"""An estimate of the unloaded motor's time constant, which sets the inertia of its rotor and gears."""
SERVO_HALF_SIZE = (0.02035, 0.00985, 0.02145)
SOLE_THICKNESS = 0.004
CONTACT_SECONDS = 0.02
"""The contacts' time constant. It is the same at every time step, so that a smaller step refines the same physics."""


class ServoMotor(NamedTuple):
    """A servo is a DC motor: its torque falls in a straight line from `torque` at rest to zero at `speed`."""

    torque: float
    speed: float

    @classmethod
    def of(cls, robot: Robot) -> ServoMotor:
        servos = robot.servos
        supply = servos.voltage / RATED_VOLTS
        return cls(supply * servos.stall_torque_nm, supply * math.radians(60) / servos.seconds_per_60_degrees)


def mjcf(robot: Robot, timestep: float) -> str:
    """Return the model's XML. The box's origin is its middle, where the accelerometer is."""
    frame, motor = robot.frame, ServoMotor.of(robot)
    half, mass = frame.box_mm / 2000, frame.box_mass_g / 1000
    # The sheet metal is a hollow cube (5/18) and what it holds is nearer a solid one (3/18).
    inertia = mass * (2 * half) ** 2 * 4 / 18
    damping = motor.torque / motor.speed
    return f"""
<mujoco model="biped">
  <option timestep="{timestep}" gravity="0 0 {-GRAVITY}" integrator="implicitfast" cone="elliptic">
    <flag island="disable"/>
  </option>
  <size memory="1M"/>
  <default>
    <geom contype="0" conaffinity="0" type="box" mass="0" rgba="0.78 0.8 0.83 1"/>
    <joint damping="{damping}" armature="{damping * SPIN_UP_SECONDS}"/>
    <position kp="{motor.torque / math.radians(FULL_TORQUE_DEGREES)}"/>
    <pair solref="{CONTACT_SECONDS} 1" friction="{robot.room.friction} {robot.room.friction} 0 0 0"/>
  </default>
  <worldbody>
    {_room(robot)}
    <body name="box" pos="0 0 {(frame.ankle_height_mm + frame.leg_mm) / 1000 + half}">
      <freejoint/>
      <geom name="box" size="{half} {half} {half}"/>
      <geom type="sphere" size="{math.sqrt(2.5 * inertia / mass)}" mass="{mass}" group="5"
            pos="0 0 {frame.box_balance_mm / 1000 - half}"/>
      {_leg(robot, "left", 1)}
      {_leg(robot, "right", -1)}
    </body>
  </worldbody>
  <contact>{_pairs(robot)}</contact>
  <actuator>{_actuators(motor)}</actuator>
</mujoco>"""


def _leg(robot: Robot, side: str, outward: int) -> str:
    """Return one leg's XML.

    The hip servo sits on the floor of the box. The ankle servo hangs from it, with its shaft pointing forward.
    """
    frame, servo_mass = robot.frame, robot.servos.mass_g / 1000
    long, thin, tall = SERVO_HALF_SIZE
    y, bottom, leg = outward * frame.hip_spacing_mm / 2000, -frame.box_mm / 2000, frame.leg_mm / 1000
    sole = f"0 {outward * frame.foot_offset_mm / 1000} {SOLE_THICKNESS / 2 - frame.ankle_height_mm / 1000}"
    return f"""
      <geom size="{long} {thin} {tall}" pos="0 {y} {bottom + tall}" mass="{servo_mass}" group="5"/>
      <body name="{side}_leg" pos="0 {y} {bottom}">
        <joint name="{side}_hip" axis="0 0 1"/>
        <geom size="{tall * 0.8} {thin * 0.8} {leg / 2}" pos="0 0 {-leg / 2}" mass="{frame.leg_mass_g / 1000}"/>
        <geom size="{tall} {thin} {long}" pos="0 0 {long / 2 - leg}" mass="{servo_mass}" rgba="0.1 0.1 0.12 1"/>
        <body name="{side}_foot" pos="0 0 {-leg}">
          <joint name="{side}_ankle" axis="1 0 0"/>
          <geom name="{side}_foot" pos="{sole}" mass="{frame.foot_mass_g / 1000}"
                size="{frame.foot_length_mm / 2000} {frame.foot_width_mm / 2000} {SOLE_THICKNESS / 2}"/>
        </body>
      </body>"""


def walls(robot: Robot) -> dict[str, tuple[int, int, float]]:
    """Return each wall's direction from the start, as x and y, and its distance."""
    room = robot.room
    return {
        "ahead": (1, 0, room.ahead_mm / 1000),
        "behind": (-1, 0, room.behind_mm / 1000),
        "left": (0, 1, room.left_mm / 1000),
        "right": (0, -1, room.right_mm / 1000),
    }


def _room(robot: Robot) -> str:
    planes = [
        f'<geom name="{name}" type="plane" size="0 0 1" pos="{x * far} {y * far} 0" zaxis="{-x} {-y} 0" group="5"/>'
        for name, (x, y, far) in walls(robot).items()
    ]
    return '<geom name="floor" type="plane" size="0 0 1"/>' + "".join(planes)


def _pairs(robot: Robot) -> str:
    """Return the only pairs of geoms that can touch. An episode is over before the box reaches the floor."""
    pairs = [*product(["floor"], FEET), FEET, *product(walls(robot), ["box", *FEET])]
    return "".join(f'<pair geom1="{first}" geom2="{second}"/>' for first, second in pairs)


def _actuators(motor: ServoMotor) -> str:
    """Return four actuators that only push, then four that only pull. Their targets differ by the gears' free play."""
    ranges = (f"0 {motor.torque}", f"{-motor.torque} 0")
    return "".join(f'<position joint="{joint}" forcerange="{forces}"/>' for forces in ranges for joint in SERVOS)
