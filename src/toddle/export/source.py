"""A policy as source code: a C99 header, or a module for Python and MicroPython."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from toddle.core.errors import InputError
from toddle.export.blueprint import Blueprint


def c_header(blueprint: Blueprint, name: str) -> str:
    """Return the policy as a C header, in which every name begins with `name`."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", name):
        raise InputError(f"--name should be up to 40 letters, digits and _, starting with a letter, not {name!r:.60}.")
    return _render("h", blueprint, "f", p=name, P=name.upper())


def python_module(blueprint: Blueprint) -> str:
    return _render("py", blueprint, "")


def _render(language: str, blueprint: Blueprint, suffix: str, **names: str) -> str:
    driver = blueprint.driver
    templates = Environment(
        loader=FileSystemLoader([Path(__file__).parent, *([driver.templates] if driver else [])]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )

    def literal(value: Any) -> str:
        """Return the shortest text that gives the same float32 back."""
        return str(value) if isinstance(value, int | np.integer) else f"{np.float32(value)!s}{suffix}"

    templates.filters |= {"literal": literal, "listed": lambda values: _listed(values, literal), "ascii": ascii}
    network, space = blueprint.policy.architecture, blueprint.policy.action_space
    return templates.get_template(f"{'driver' if driver else 'policy'}.{language}.jinja").render(
        blueprint=blueprint,
        network=network,
        space=space,
        masked=blueprint.policy.task.mask,
        actions=math.prod(space.shape),
        widest=max(max(layer.fan_in, layer.units) for layer in network.layers),
        tables=blueprint.tables(),
        driver=driver,
        **names,
    )


def _listed(values: np.ndarray, literal: Callable[[Any], str]) -> str:
    text = " ".join(f"{literal(value)}," for value in values.ravel())
    return fill(text, 112, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False)
