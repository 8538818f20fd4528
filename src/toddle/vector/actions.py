"""The actions that compiled environments refuse, since real ones would each do something else with them."""

import math

import numpy as np

from toddle.core.errors import InputError
from toddle.core.spaces import ActionSpace, Box, Choices, type_range


class ActionCheck:
    """A real number has only to be finite. Outside its `Box`, compiled code does what the real environment does."""

    def __init__(self, space: ActionSpace, count: int, dtype: np.dtype) -> None:
        self._dtype, self._shape = dtype, (count, math.prod(space.shape))
        self._is_whole = not (isinstance(space, Box) and space.dtype.startswith("float"))
        if isinstance(space, Box):
            limits = type_range(space.dtype) if self._is_whole else (np.finfo(dtype).min, np.finfo(dtype).max)
            bounds = np.clip(space.bounds(), *limits) if self._is_whole else np.array(limits)
        elif isinstance(space, Choices):
            bounds = np.array([space.starts, np.add(space.starts, space.counts) - 1])
        else:
            bounds = np.array([0, 1])
        # NumPy is quickest on arrays of one shape and type.
        self._low, self._high = (np.full(self._shape, bound, dtype) for bound in bounds)

    def __call__(self, actions: np.ndarray) -> np.ndarray:
        """Return a copy of the actions for compiled code, with a flat row for each environment."""
        actions = actions.reshape(self._shape)
        own = actions.astype(self._dtype)
        are_sound = (own >= self._low) & (own <= self._high)
        if self._is_whole and actions.dtype.kind == "f":
            are_sound &= actions == np.rint(actions)
        if np.count_nonzero(are_sound) < own.size:
            place = tuple(np.argwhere(~are_sound)[0])
            whole = f"a whole number from {self._low[place]:g} to {self._high[place]:g}"
            wanted = whole if self._is_whole else f"a finite {self._dtype}"
            raise InputError(f"The action of environment {place[0]} holds {actions[place]}, and not {wanted}.")
        return own
