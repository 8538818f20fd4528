"""Bringing a `run.json` or `policy.json` of an older format up to date, as it is read. The file itself is untouched."""

from collections.abc import Callable
from typing import Any

Data = dict[str, Any]


def _run_from_version_1(run: Data) -> Data:
    return run | {"first_version": 1}


def _policy_from_version_1(policy: Data) -> Data:
    return policy


_STEPS: dict[tuple[str, int], Callable[[Data], Data]] = {
    ("toddle-run", 1): _run_from_version_1,
    ("toddle-policy", 1): _policy_from_version_1,
}
"""By format and version: what turns the data into that of the next version."""


def migrated(data: Data) -> Data:
    """`data` in the newest version of its format."""
    while step := _STEPS.get((data["format"], data["version"])):
        data = step(data) | {"version": data["version"] + 1}
    return data
