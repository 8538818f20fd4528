"""Bringing a `run.json` or `policy.json` of an older format up to date, as it is read. The file itself is untouched."""

from collections.abc import Callable
from typing import Any

from toddle.core.secrets import hidden, scrubbed, secrets_in, study_without_secrets

Data = dict[str, Any]


def _run_from_version_1(run: Data) -> Data:
    run = _without_secrets(run) | {"first_version": 1}
    # An extension that was interrupted still had the summary from before it.
    return run if run["finished"] or run["command"] == "study" else run | {"summary": {}}


def _without_secrets(run: Data) -> Data:
    """Version 1 stored secrets. A task's own record hides them as it is validated, and this hides their copies."""
    secrets, options = secrets_in(run["options"]), hidden(run["options"])
    if run["command"] == "study":
        options = study_without_secrets(options, secrets)
    return run | {"options": options} | {key: scrubbed(run[key], secrets) for key in ("summary", "progress")}


def _run_from_version_2(run: Data) -> Data:
    """The evolution strategies did not adapt, and a search that has begun keeps its ways."""
    options = _not_adaptive(run["options"])
    if run["command"] == "study":
        options = options | {"cells": [cell | {"options": _not_adaptive(cell["options"])} for cell in options["cells"]]}
    return run | {"options": options}


def _not_adaptive(options: Data) -> Data:
    if options.get("method") not in ("cma", "es", "ars"):
        return options
    return options | {"settings": options["settings"] | {"adaptive": False}}


def _with_successors(run: Data) -> Data:
    """The next version only adds to the format. A run's newer states carry their own version numbers."""
    return run | {"successors": list(map(migrated, run.get("successors", [])))}


def _unchanged(data: Data) -> Data:
    """The next version only adds to the format."""
    return data


_STEPS: dict[tuple[str, int], Callable[[Data], Data]] = {
    ("toddle-run", 1): _run_from_version_1,
    ("toddle-run", 2): _run_from_version_2,
    ("toddle-run", 3): _unchanged,
    ("toddle-run", 4): _with_successors,
    ("toddle-run", 5): _with_successors,
    ("toddle-run", 6): _with_successors,
    ("toddle-policy", 1): _unchanged,
    ("toddle-policy", 2): _unchanged,
    ("toddle-policy", 3): _unchanged,
}
"""For each format and version, the function that turns its data into that of the next version."""


def migrated(data: Data) -> Data:
    """`data` in the newest version of its format."""
    while step := _STEPS.get((data["format"], data["version"])):
        data = step(data) | {"version": data["version"] + 1}
    return data
