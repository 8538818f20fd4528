"""A policy as the plain tables that every exported form is written from."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol

import numpy as np

from toddle.core.arrays import Arrays
from toddle.core.errors import InputError
from toddle.core.kinds import kind_of
from toddle.core.spaces import Box, Choices, Group, Space
from toddle.policy.inputs_outputs import BoxMap
from toddle.policy.policy import Policy

if TYPE_CHECKING:
    from toddle.export.onnx_model import OnnxGraph

_LARGEST = float(np.finfo(np.float32).max)
_LARGEST_WHOLE = 2**24
_LISTED_PARTS = 32


class Part(NamedTuple):
    """An array within an observation, and the keys that lead to it."""

    path: tuple[str | int, ...]
    space: Space


class Labels(NamedTuple):
    """What a policy's numbers mean. The labels are written into comments, so users' text has to be made `inert`."""

    control_hz: float
    """How many actions are due in a second."""
    inputs: Sequence[str]
    outputs: Sequence[str]
    stops: Sequence[tuple[float, float]] | None = None
    """The range that the task cuts each action to. An export cuts it too, since a machine would not."""


class Driver(Protocol):
    """What exported code needs, beside the network, to drive a machine."""

    templates: ClassVar[Path]
    """The folder of `driver.h.jinja` and `driver.py.jinja`, which fill the blocks of the two policy templates."""
    state: ClassVar[Sequence[str]]
    """The global variables that it adds to the Python module."""

    def tables(self) -> Arrays: ...

    def extend_onnx(self, graph: OnnxGraph, observation: str, action: str) -> dict[str, str]:
        """Add its outputs to the graph, and return its entries of the model's metadata."""


@dataclass(frozen=True)
class Blueprint:
    policy: Policy
    labels: Labels | None
    driver: Driver | None

    @classmethod
    def of(cls, policy: Policy, driver: Driver | None = None) -> Blueprint:
        """A `driver` takes the place of any that the policy's kind of task supplies."""
        if policy.architecture.stochastic:
            raise InputError(
                "A stochastic policy draws its actions at random, and exported code has no source of randomness. "
                "Evolve one without --stochastic."
            )
        _check_fits_float32(policy.action_space)
        kind = kind_of(policy.task)
        return cls(policy, kind.labels(policy), driver or kind.driver(policy))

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
        box = BoxMap.of(self.policy.action_space)
        if not (self.labels and self.labels.stops):
            return box
        low, high = np.transpose(self.labels.stops)
        return box._replace(low=np.maximum(box.low, low), high=np.minimum(box.high, high))

    @property
    def parts(self) -> list[Part]:
        """The observation's parts, in the order of Gymnasium's `flatten`."""
        return list(_parts((), self.policy.observation_space))

    def action_layout(self) -> list[str]:
        """Return lines that say what the numbers of an action are, or none if that is not known."""
        return [f"{place}: {label}" for place, label in enumerate(self.labels.outputs if self.labels else ())]

    def layout(self) -> list[str]:
        """Return lines that say what the numbers of a flat observation are."""
        if self.labels:
            return [f"{place}: {label}" for place, label in enumerate(self.labels.inputs)]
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
        """Return every array that acting needs, by name. `weights_N` has shape (fan in, units)."""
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
        return tables | (self.driver.tables() if self.driver else {})


def inert(text: str) -> str:
    """Return users' text with no character that could end a comment or a string, begin a line, or hide other text.

    The letters and digits of every script stay.
    """
    text = re.sub(r"[^A-Za-z0-9_ .,:/+\-\x80-\U0010ffff]", "_", text[:80])
    return "".join(each if unicodedata.category(each)[0] in "LMN" else _numbered(each) for each in text)


def _in_ascii(text: str) -> str:
    return "".join(map(_numbered, inert(text)))


def _numbered(character: str) -> str:
    return character if character.isascii() else f"<U+{ord(character):04X}>"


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
