"""Action masks. A flat mask has a number for each of a network's outputs: 1 if that choice is allowed, or else 0."""

from typing import Any

import numpy as np

from toddle.core.arrays import Floats
from toddle.core.errors import InputError
from toddle.core.spaces import ActionSpace, Box, Choices

_WRONG_VALUES = "An action mask should hold 1 or True for an allowed action, and 0 or False for the others."


def maskable(space: ActionSpace) -> Choices:
    """Return the space, if a mask can forbid some of its actions."""
    if isinstance(space, Choices):
        return space
    if isinstance(space, Box):
        raise InputError("An action mask forbids discrete actions, but this task's actions are a continuous Box.")
    raise InputError("A policy with MultiBinary actions takes a mask only if it was made with --mask.")


def flat_mask(mask: Any, counts: tuple[int, ...]) -> Floats:
    """Return a checked, flat mask for choices with these `counts`. It may be given whole, or in a part for each.

    The tracer follows this code, so compiled episodes make the same checks.
    """
    parts = _parts(mask)
    sizes = tuple([part.size for part in parts])
    if sizes != (sum(counts),) and sizes != counts:
        raise InputError(
            f"The action mask should have an entry for each action: {' + '.join(map(str, counts))}. "
            f"It has {' + '.join(map(str, sizes))}."
        )
    flat = parts[0] if len(parts) == 1 else np.concatenate(parts)
    if (flat != (flat > 0)).any():
        raise InputError(_WRONG_VALUES)
    return flat


def _parts(mask: Any) -> list[Floats]:
    if isinstance(mask, (tuple, list)) and len(mask) > 0 and isinstance(mask[0], (tuple, list, np.ndarray)):
        return [part for inner in mask for part in _parts(inner)]
    try:
        return [np.asarray(mask, np.float32).ravel()]
    except TypeError, ValueError:
        raise InputError(_WRONG_VALUES) from None


def only_allowed(raw: Floats, mask: Floats) -> Floats:
    """Return raw outputs that decode to an allowed action. Where a mask allows none, they decode to the first.

    Any noise has to be in `raw` already. A draw then follows the softmax of the allowed outputs alone.
    """
    return np.where(mask, raw, -np.inf)
