"""From the arrays that machine code fills to Gymnasium's observations and `info`."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from toddle.engines.compiled.stepper import Output, Source
from toddle.engines.compiled.subroutines import places_in_table
from toddle.lanes.memory import numbers_in
from toddle.lanes.operations import BOOL
from toddle.tasks.dynamics import Dynamics
from toddle.tasks.interface import InfoEntry
from toddle.vector.base import Info


class Results:
    """Says which arrays a `Stepper` is to fill, and makes new observations and infos of them."""

    def __init__(self, dynamics: Dynamics, space: Space, first_info: Info | None) -> None:
        """`first_info` is a real reset's. It gives the types of metrics, and None asks for no `info`."""
        self._space, self._leaves = space, list(_leaves(space))
        entries, of_info = ([], []) if first_info is None else _info_outputs(dynamics, first_info)
        self.outputs = [*_observation_outputs(dynamics, self._leaves), *of_info]
        self._keys = [(entry.path[:-1], entry.path[-1], f"_{entry.path[-1]}") for entry in entries]

    def attach(self, arrays: Sequence[np.ndarray]) -> None:
        """Take up the arrays of `outputs`. A mask that machine code does not write is always true."""
        self._observed, rest = arrays[: len(self._leaves)], arrays[len(self._leaves) :]
        self._info = list(zip(self._keys, rest[::2], rest[1::2], strict=True))
        for output, array in zip(self.outputs, arrays, strict=True):
            array[:] = not output.sources

    def observations(self) -> Any:
        if self._leaves[0] is self._space:
            return self._observed[0].copy()
        return _built(self._space, map(np.copy, self._observed).__next__)

    def one_by_one(self, chosen: np.ndarray) -> np.ndarray:
        """Return an array of objects, with the observation of each chosen environment, and None for the others."""
        places = np.flatnonzero(chosen)
        rows: Any = [array[places] for array in self._observed]
        if self._leaves[0] is self._space:
            each = rows[0]
        else:
            each = (_built(self._space, iter(own).__next__) for own in zip(*rows, strict=True))
        found = np.empty(len(chosen), object)
        found[places] = np.fromiter(each, object, len(places))
        return found

    def info(self, chosen: np.ndarray | None = None) -> Info:
        """Return the info of all environments, or of the chosen ones, as Gymnasium's vector environments batch it."""
        info: Info = {}
        for (outer_keys, key, mask_key), mask, values in self._info:
            mask = mask.copy() if chosen is None else mask & chosen
            if np.count_nonzero(mask):
                inner = info
                for outer in outer_keys:
                    inner[f"_{outer}"] = mask | inner.get(f"_{outer}", False)
                    inner = inner.setdefault(outer, {})
                inner[key], inner[mask_key] = values.copy(), mask
                if chosen is not None:
                    inner[key][~chosen] = 0
        return info


def _observation_outputs(dynamics: Dynamics, leaves: list[Any]) -> Iterator[Output]:
    program = dynamics.finish if dynamics.interface else dynamics.observe
    places = places_in_table(dynamics)[0][program]
    numbers = iter(dynamics.interface.observation if dynamics.interface else places.outputs)
    for leaf in leaves:
        starts, sources, taken = np.broadcast_to(getattr(leaf, "start", 0), leaf.shape).ravel().tolist(), [], 0
        while taken < len(starts):
            sources.append(Source(number := next(numbers), starts[taken]))
            taken += numbers_in(places.layout.types[number])
        yield Output(leaf.dtype, leaf.shape, program, tuple(sources))


def _info_outputs(dynamics: Dynamics, first_info: Info) -> tuple[Sequence[InfoEntry], list[Output]]:
    """Return the entries, and for each a mask and the values. Without an interface, they are the metrics."""
    program, interface = dynamics.finish, dynamics.interface
    metrics = places_in_table(dynamics)[0][program].outputs[1 + dynamics.events.word_count :]
    named = (InfoEntry((name,), np.asarray(first_info[name]).dtype, ()) for name in dynamics.metric_names)
    entries, sources = (interface.info, interface.columns) if interface else (list(named), metrics)
    waiting, outputs = map(Source, sources), []
    for _, dtype, shape in entries:
        outputs.append(Output(BOOL, (), program, tuple(islice(waiting, 1 if interface else 0))))
        outputs.append(Output(dtype, shape, program, tuple(islice(waiting, math.prod(shape)))))
    return entries, outputs


def _leaves(space: Space) -> Iterator[Any]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            yield from _leaves(part)
    else:
        yield space


def _built(space: Space, next_leaf: Callable[[], Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _built(part, next_leaf) for key, part in space.items()}
    return tuple(_built(part, next_leaf) for part in space) if isinstance(space, spaces.Tuple) else next_leaf()
