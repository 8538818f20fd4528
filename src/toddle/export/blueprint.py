"""A policy as the plain tables that every exported form is written from."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from toddle.biped import body, rules
from toddle.biped.robot import SERVOS, Robot
from toddle.biped.roles import CHASING, WALKING, role_of
from toddle.biped.transfer import Origin, shared_reach
from toddle.core.arrays import Arrays
from toddle.core.errors import InputError
from toddle.core.spaces import Box, Choices, Group, Space
from toddle.policy.inputs_outputs import BoxMap
from toddle.policy.policy import Policy
from toddle.robots.details import RobotDetails

_LARGEST = float(np.finfo(np.float32).max)
_LARGEST_WHOLE = 2**24
_LISTED_PARTS = 32


class Part(NamedTuple):
    """An array within an observation, and the keys that lead to it."""

    path: tuple[str | int, ...]
    space: Space


@dataclass(frozen=True)
class Blueprint:
    policy: Policy
    robot: Robot | None
    """The biped that the policy drives, if it drives one whose limits are known."""

    @classmethod
    def of(cls, policy: Policy, robot: Robot | None = None) -> Blueprint:
        """`robot` takes the place of the one that a biped policy evolved on."""
        if policy.architecture.stochastic:
            raise InputError(
                "A stochastic policy draws its actions at random, and exported code has no source of randomness. "
                "Evolve one without --stochastic."
            )
        origin = _biped_origin(policy)
        if robot and not origin:
            raise InputError(
                "--robot is for a biped's policy that walks or chases, and this one is for "
                f"{policy.task.label}. Leave it out."
            )
        _check_fits_float32(policy.action_space)
        # Only `calibrate` measures scales, so such a robot's limits are a real one's and not the defaults.
        return cls(policy, robot or (origin.robot if origin and origin.robot.scales_measured else None))

    @property
    def needs_robot(self) -> bool:
        """Whether the policy could drive a biped, were its limits known."""
        return not self.robot and _biped_origin(self.policy) is not None

    @property
    def title(self) -> str:
        return (
            f"A {self.policy.architecture.label} network for {_in_ascii(self.policy.task.label)}, exported by toddle."
        )

    @property
    def choices(self) -> list[tuple[int, int, int]]:
        """For each discrete action: its first raw output, how many it has, and its lowest value."""
        space = self.policy.action_space
        assert isinstance(space, Choices)
        return list(zip(np.cumsum([0, *space.counts[:-1]]).tolist(), space.counts, space.starts, strict=True))

    @property
    def box(self) -> BoxMap:
        assert isinstance(self.policy.action_space, Box)
        return BoxMap.of(self.policy.action_space)

    @property
    def parts(self) -> list[Part]:
        """The observation's parts, in the order of Gymnasium's `flatten`."""
        return list(_parts((), self.policy.observation_space))

    @property
    def robot_details(self) -> RobotDetails | None:
        """Those of a robot's file. A user's wrapper keeps the details, but may change what the numbers mean."""
        task = self.policy.task
        return RobotDetails.of(task) if task.identity.file_kind and not task.wrappers else None

    @property
    def control_hz(self) -> float | None:
        """How many actions are due in a second. It is known for robots, whose inputs and outputs also have names."""
        if role_of(self.policy):
            return 1 / body.MOVE_SECONDS
        return details.control_hz if (details := self.robot_details) else None

    @property
    def chases(self) -> bool:
        return role_of(self.policy) is CHASING

    def action_layout(self) -> list[str]:
        """Lines that say what the numbers of an action are, where that is known."""
        if role := role_of(self.policy):
            return [f"{place}: {label}" for place, label in enumerate(role.outputs)]
        if not (details := self.robot_details):
            return []
        ranges = zip(details.outputs, self.box.low, self.box.high, strict=False)
        return [
            f"{i}: {_inert_label(label)}, from {low:.4g} to {high:.4g}" for i, (label, low, high) in enumerate(ranges)
        ]

    def layout(self) -> list[str]:
        """Lines that say what the numbers of a flat observation are."""
        if role := role_of(self.policy):
            return [f"{place}: {label}" for place, label in enumerate(role.inputs)]
        if details := self.robot_details:
            return [f"{place}: {_inert_label(label)}" for place, label in enumerate(details.inputs)]
        lines, start, parts = [], 0, self.parts
        for path, space in parts[:_LISTED_PARTS]:
            name = _in_ascii(".".join(map(str, path))) or "the observation"
            coding = "one-hot" if space.kind == "choices" else "unscaled"
            lines.append(f"{start} to {start + space.size - 1}: {name}, {coding}")
            start += space.size
        if len(parts) > _LISTED_PARTS:
            lines.append("and so on")
        return lines

    def tables(self) -> Arrays:
        """Every array that acting needs, by name. `weights_N` has shape (fan in, units)."""
        policy, tables = self.policy, {}
        if mirror := policy.architecture.mirror:
            for side, reflection in (("input", mirror.inputs), ("output", mirror.outputs)):
                tables[f"{side}_sources"] = np.array(reflection.sources)
                tables[f"{side}_signs"] = np.array(reflection.signs, np.float32)
        if policy.scaling:
            tables |= policy.scaling._asdict()
        for number, layer in enumerate(policy.architecture.layers):
            tables[f"weights_{number}"] = policy.genome[layer.weights].reshape(layer.fan_in, layer.units)
            if policy.architecture.bias:
                tables[f"biases_{number}"] = policy.genome[layer.biases]
        if policy.action_space.kind == "box":
            ranges = {name: np.clip(getattr(self.box, name), -_LARGEST, _LARGEST) for name in BoxMap._fields[:-1]}
            tables |= {f"action_{name}": values.astype(np.float32) for name, values in ranges.items()}
        return tables | self.robot_tables()

    def robot_constants(self) -> dict[str, Any]:
        assert self.robot
        return {
            "servos": ", ".join(SERVOS),
            "channels": [servo.channel for servo in self.robot.joints],
            "move_seconds": body.MOVE_SECONDS,
            "move_degrees": rules.MOVE_DEGREES,
            "dead_zone": rules.DEAD_ZONE,
            "upright_cosine": np.cos(np.radians(body.FALLEN_DEGREES)),
            "shortest_pulse_us": float(self.robot.servos.shortest_pulse_us),
            "pulse_us_per_degree": self.robot.servos.us_per_degree,
        }

    def robot_tables(self) -> Arrays:
        if not (robot := self.robot):
            return {}
        (low, high), (order, signs) = shared_reach(robot, self.policy.task), body.chip_axes(robot.accelerometer)
        floats = {
            "joint_low": low,
            "joint_high": high,
            "servo_home": [servo.home for servo in robot.joints],
            "servo_direction": [servo.direction for servo in robot.joints],
            "servo_scale": robot.scales(),
            "chip_signs": signs,
            "chip_offset": body.calibrated(np.zeros(3), robot.accelerometer),
        }
        return {name: np.array(values, np.float32) for name, values in floats.items()} | {"chip_axes": np.array(order)}


def inert(text: str) -> str:
    """Users' text with no character that could end a comment or a string, begin a line, or hide other text.

    The letters and digits of every script stay.
    """
    text = re.sub(r"[^A-Za-z0-9_ .,:/+\-\x80-\U0010ffff]", "_", text[:80])
    return "".join(each if unicodedata.category(each)[0] in "LMN" else _numbered(each) for each in text)


def _in_ascii(text: str) -> str:
    return "".join(map(_numbered, inert(text)))


def _numbered(character: str) -> str:
    return character if character.isascii() else f"<U+{ord(character):04X}>"


def _inert_label(label: str) -> str:
    """A long name is cut, and what follows it is kept."""
    name, _, meaning = label.rpartition(": ")
    return f"{inert(name)}: {inert(meaning)}"


def _biped_origin(policy: Policy) -> Origin | None:
    """That of a policy which moves a biped's servos."""
    return Origin.of(policy.task) if role_of(policy) in (WALKING, CHASING) else None


def _parts(path: tuple[str | int, ...], space: Space) -> Iterator[Part]:
    if isinstance(space, Group):
        for key, part in zip(space.names or range(len(space.parts)), space.parts, strict=True):
            yield from _parts((*path, key), part)
    else:
        yield Part(path, space)


def _check_fits_float32(space: Space) -> None:
    if isinstance(space, Choices):
        if max(map(abs, space.starts)) + max(space.counts) > _LARGEST_WHOLE:
            raise InputError(f"Exported actions are float32, which cannot count past {_LARGEST_WHOLE:,}. Shift them.")
    elif isinstance(space, Box) and np.abs(BoxMap.of(space)[:2]).max() > _LARGEST:
        raise InputError(f"Exported actions are float32, which ends at {_LARGEST:.1e}. Give the task narrower bounds.")
