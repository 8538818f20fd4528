"""The real environment that was traced: its state as numbers, and its episodes with a compiled one's draws."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from functools import lru_cache
from itertools import accumulate, count
from types import CellType
from typing import Any

import gymnasium
import numpy as np

from toddle.core.mujoco_library import no_mujoco_log
from toddle.lanes.graph import Graph, Node
from toddle.lanes.memory import known_entries, numbers_in
from toddle.tasks.global_random import globals_restored, seed_globals
from toddle.tracing.episodes.quick_reading import Numbers, QuickReader
from toddle.tracing.known.generators import stand_in_for, uniform_number, uniform_source
from toddle.tracing.objects.copies import Copier, reachable
from toddle.tracing.objects.shapes import StateShape
from toddle.tracing.paths.cells import Cells
from toddle.tracing.paths.heap import CONTENTS, Heap, Location, real_value
from toddle.tracing.paths.templates import Columns, Misfit, Packing, inputs_of, objects_in
from toddle.tracing.paths.values import Items

_DRAWS_AT_ONCE, _STEPS_AT_ONCE = 16, 32


@contextmanager
def unnoticed() -> Iterator[None]:
    """Real episodes inside leave the user's generators and terminal as they were."""
    with (
        open(os.devnull, "w") as nowhere,
        redirect_stdout(nowhere),
        redirect_stderr(nowhere),
        globals_restored(),
        no_mujoco_log(),
        np.errstate(all="ignore"),
    ):
        yield


def reset_for_pool(env: gymnasium.Env, number: int) -> tuple[Any, dict[str, Any]]:
    """Reset to the pool's initial state of that number, and return the observation and the info."""
    seed_globals(number)
    return env.reset(seed=number)


def copied_now(
    state: StateShape, locations: Collection[Location], lasts: Callable[[Any], bool], most_items: int | None = None
) -> tuple[dict[Location, Any], Copier]:
    copier = Copier(Heap(), lasts, most_items=most_items)
    return {place: copier.copy(real_value(state.owners[place[0]], place[1]), place) for place in locations}, copier


class _Array:
    """An array that is changed in place, as MuJoCo's are. NumPy reads it much sooner than `Packing` would."""

    def __init__(self, real: np.ndarray, template: Cells) -> None:
        self.real, self.inputs = real, list(inputs_of(template))
        self.varies = np.array([value.constant is None for value in template.lanes()])
        self._fixed = np.flatnonzero(~self.varies)
        self._constants = np.array([value.constant for value in template.lanes(self._fixed)], real.dtype)

    def keeps_its_constants(self, rounding: float) -> bool:
        found = self.real.ravel("K")[self._fixed]
        if found.tobytes() == self._constants.tobytes() or (found == self._constants).all():
            return True
        return found.dtype.kind == "f" and np.allclose(found, self._constants, rounding, rounding, equal_nan=True)


class StateReader:
    """Reads the inputs of the graph that make up the compiled state from the real objects."""

    def __init__(self, state: StateShape, inputs: list[Node]) -> None:
        self._state, wanted = state, set(inputs)
        used = {place: own for place, own in state.templates.items() if wanted.intersection(inputs_of(own))}
        singly = {place for place, own in used.items() if type(own) is Cells and not own.in_memory}
        self._arrays = [_Array(state.owners[place[0]], own) for place, own in used.items() if place in singly]
        self._locations = [place for place in used if place not in singly]
        parts = [value for place in self._locations for value in objects_in(state.templates[place])]
        self._lasting, self._rounding = set(map(id, parts)), state.rounding
        self._quick = QuickReader(self._lasting)
        lists = [part for part in parts if type(part) in (Items, Columns)]
        self._most_items = max((len(part.values) if type(part) is Items else part.room for part in lists), default=0)
        firsts = accumulate((numbers_in(node.dtype) for node in inputs), initial=0)
        self._places = dict(zip(inputs, firsts, strict=False))
        """Where each input's numbers begin."""
        self._undefined = [(node, [None] * numbers_in(node.dtype) if node.dtype.shape else None) for node in inputs]

    def sets(self) -> list[np.ndarray]:
        """Return the places of each set's numbers in the state, with a row for each member."""

        def places(nodes: Iterable[Node], member: int = 0) -> list[int]:
            return [self._places[node] + member for node in nodes if node in self._places]

        sets = (
            [places((memory.node for memory in members.memories), member) for member in range(members.room)]
            if isinstance(members, Columns)
            else [places(inputs_of(member)) for member in members.values]
            for members in self._state.sets()
        )
        return [np.array(rows) for rows in sets if len(set(map(len, rows))) == 1 and rows[0]]

    def __call__(self) -> list[Any]:
        """None stands for a number that the present state does not have.

        Raises `Misfit`, with the place in the state of a number of the variable that does not fit.
        """
        numbers, others = Numbers(), list[Location]()
        for location in self._locations:
            own, value = self._state.templates[location], real_value(self._state.owners[location[0]], location[1])
            if self._quick.read(own, value, found := Numbers()):
                numbers |= found
            else:
                others.append(location)
        if others:
            numbers |= self._packed(others)
        for array in self._arrays:
            if not array.keeps_its_constants(self._rounding):
                raise self._misfit(array.inputs)
            numbers.update(zip(array.inputs, array.real.ravel("K")[array.varies].tolist(), strict=True))
        state: list[Any] = []
        for node, undefined in self._undefined:
            state += (numbers.get(node) or undefined) if undefined else [numbers.get(node)]
        return state

    def write_arrays(self, state: list[Any]) -> None:
        """Put a compiled state's numbers in the real arrays that are changed in place."""
        for array in self._arrays:
            for place, node in zip(np.flatnonzero(array.varies), array.inputs, strict=True):
                if node in self._places:
                    array.real.ravel("K")[place] = state[self._places[node]]

    def _packed(self, locations: list[Location]) -> dict[Node, Any]:
        packing = Packing(self._rounding)
        with Graph().recording():
            values, _ = copied_now(self._state, locations, lambda value: id(value) in self._lasting, self._most_items)
            for location, value in values.items():
                try:
                    packing.add(template := self._state.templates[location], value)
                except Misfit:
                    raise self._misfit(inputs_of(template)) from None
        return {
            node: _elements(packing, node) if node.dtype.shape else x.constant for node, x in packing.values.items()
        }

    def _misfit(self, inputs: Iterable[Node]) -> Misfit:
        own = set(inputs)
        return Misfit(next(place for node, place in self._places.items() if node in own))


def _elements(packing: Packing, memory: Node) -> list[Any] | None:
    if (entries := known_entries(packing.values[memory])) is None:
        return None
    return np.where(packing.unused.get(memory, False), np.array(None), entries).tolist()


class SharedDraws:
    """Puts stand-ins in the place of every generator that the environment draws from."""

    def __init__(self, env: gymnasium.Env, reads: dict[Location, Any]) -> None:
        self._env, self._reads = env, [(owner, name) for (_, name), owner in reads.items()]

    @contextmanager
    def __call__(self, seed: int, search: bool) -> Iterator[Callable[[int], None]]:
        """Yield a function that begins the draws of a step. `search` looks for generators that a real reset made."""
        found = reachable(self._env).values() if search else ()
        held = [(x, name) for x in found for name in (CONTENTS, *getattr(x, "__dict__", ()))]
        draws: Iterator[float] = iter(())

        def begin(step: int) -> None:
            nonlocal draws
            draws = _draws(seed, step)

        with ExitStack() as undo:
            for owner, name in (*self._reads, *held):
                for key, real in _items(owner) if name == CONTENTS else [(name, real_value(owner, name))]:
                    if (stand_in := stand_in_for(real)) is not real:
                        undo.callback(_set, owner, key, real)
                        _set(owner, key, stand_in)
            undo.callback(uniform_source.reset, uniform_source.set(lambda: next(draws)))
            yield begin


def _draws(seed: int, step: int) -> Iterator[float]:
    row = step % _STEPS_AT_ONCE
    for first in count(0, _DRAWS_AT_ONCE):
        yield from _block_of_draws(seed, step - row, first)[row].tolist()


@lru_cache(64)
def _block_of_draws(seed: int, first_step: int, first_draw: int) -> np.ndarray:
    """Return a row of draws for each of several steps, which takes NumPy hardly longer than one."""
    steps = np.arange(first_step, first_step + _STEPS_AT_ONCE, dtype=np.uint64)
    draws = np.arange(first_draw, first_draw + _DRAWS_AT_ONCE, dtype=np.uint64)
    return uniform_number(np.array([seed], np.uint64), steps[:, None], draws)


def _items(owner: Any) -> list[tuple[Any, Any]]:
    return list(owner.items() if type(owner) is dict else enumerate(owner) if type(owner) is list else ())


def _set(owner: Any, name: Any, value: Any) -> None:
    if type(owner) in (dict, list):
        owner[name] = value
    elif isinstance(owner, type | CellType):
        setattr(owner, name, value)
    else:
        object.__setattr__(owner, name, value)
