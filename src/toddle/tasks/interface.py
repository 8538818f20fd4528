"""What a compiled environment shows a learner: its observation in the space's own numbers, and its `info`."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

KeyPath = tuple[Any, ...]
"""The keys that lead to a value in a nested `info`."""


def spelled(path: KeyPath) -> str:
    return "info" + "".join(f"[{key!r}]" for key in path)


class InfoEntry(NamedTuple):
    """A number or an array in `info`. Its columns are whether it is there, and then its numbers, which are 0 if not."""

    path: KeyPath
    dtype: np.dtype
    shape: tuple[int, ...]

    @property
    def column_names(self) -> list[str]:
        places = np.ndindex(self.shape)
        return [f"the presence of {spelled(self.path)}", *(spelled((*self.path, *place)) for place in places)]

    def columns(self, info: Any) -> Iterator[Any]:
        """Yield the entry's columns for a real `info`."""
        for key in self.path:
            info = info.get(key) if isinstance(info, Mapping) else None
        is_there = isinstance(info, int | float | np.generic | np.ndarray) and np.shape(info) == self.shape
        yield is_there
        yield from np.ravel(info).tolist() if is_there else [0] * math.prod(self.shape)


class Interface(NamedTuple):
    """Where the state holds what a learner is given. Its metrics are the columns of `info`, after a reset too."""

    observation: range
    """These are places in the state. A choice has one number, which counts from 0."""
    columns: range
    info: tuple[InfoEntry, ...]
    left_out: tuple[KeyPath, ...]
    """The entries that are not numbers, or that depend on earlier episodes."""
