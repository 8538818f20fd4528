"""What a URDF says of its joints and their motors, much of which MuJoCo does not keep."""

from dataclasses import dataclass
from typing import NamedTuple
from xml.etree.ElementTree import Element


class Mimic(NamedTuple):
    """A joint's position is `multiplier` times that of `joint`, plus `offset`."""

    joint: str
    multiplier: float
    offset: float


@dataclass(frozen=True)
class UrdfJoint:
    """A joint as it is written. A number is None where the file gives none."""

    type: str
    """Such as "revolute", "continuous", "prismatic" or "fixed"."""
    lower: float | None
    upper: float | None
    effort: float | None
    velocity: float | None
    has_transmission: bool
    """Whether a `<transmission>` names it, or `<ros2_control>` gives it a command."""
    mimic: Mimic | None


def read_joints(robot: Element) -> dict[str, UrdfJoint]:
    """Return each joint of a URDF by its name."""
    driven = robot.findall(".//transmission/joint") + robot.findall(".//ros2_control/joint[command_interface]")
    names = {joint.get("name") for joint in driven}
    return {joint.get("name", ""): _read(joint, joint.get("name") in names) for joint in robot.findall("joint")}


def _read(joint: Element, has_transmission: bool) -> UrdfJoint:
    limit, tag, mimic = joint.find("limit"), joint.find("mimic"), None
    if tag is not None:
        multiplier = number(tag, "multiplier")
        mimic = Mimic(tag.get("joint", ""), 1.0 if multiplier is None else multiplier, number(tag, "offset") or 0.0)
    lower, upper, effort, velocity = (number(limit, name) for name in ("lower", "upper", "effort", "velocity"))
    return UrdfJoint(joint.get("type", ""), lower, upper, effort, velocity, has_transmission, mimic)


def number(element: Element | None, attribute: str) -> float | None:
    """Return the attribute as a number, or None if it is missing or is not one."""
    try:
        return None if element is None else float(element.attrib[attribute])
    except KeyError, ValueError:
        return None
