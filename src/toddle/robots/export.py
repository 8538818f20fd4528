"""What an exported policy says about the inputs and outputs of a robot that was given as a file."""

from toddle.core.spaces import Box
from toddle.export.blueprint import Labels, inert
from toddle.policy.inputs_outputs import BoxMap
from toddle.policy.policy import Policy
from toddle.robots.walking import RobotDetails


def labels(policy: Policy) -> Labels | None:
    """A user's wrapper keeps the robot's details, but may change what the numbers mean, so it gets no labels."""
    task, space = policy.task, policy.action_space
    if not (task.identity.file_kind and not task.wrappers and (details := RobotDetails.of(task))):
        return None
    assert isinstance(space, Box)
    box = BoxMap.of(space)
    ranges = zip(details.outputs, details.stops or zip(box.low, box.high, strict=True), strict=False)
    outputs = [f"{_inert_label(label)}, from {low:.4g} to {high:.4g}" for label, (low, high) in ranges]
    return Labels(details.control_hz, list(map(_inert_label, details.inputs)), outputs, details.stops)


def _inert_label(label: str) -> str:
    """A long name is cut, and what follows it is kept."""
    name, _, meaning = label.rpartition(": ")
    return f"{inert(name)}: {inert(meaning)}"
