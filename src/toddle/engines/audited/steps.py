"""Playing a compiled episode again in the real environment, with the same luck, and comparing each step."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from toddle.core.arrays import Floats
from toddle.engines.audited.replays import Disagreement, Moment, Replays, is_sound
from toddle.engines.base import Batch
from toddle.tracing.paths.trace import Event


class Tolerance(NamedTuple):
    relative: float
    """Of a number's own size plus its mean size in the episode."""
    absolute: float
    leaning: float
    """The share of those two by which it may be off in one direction, in most steps of an episode."""
    returns: float
    """Returns that differ by less than this share of their size are tied."""
    at_edges: float
    """The share of steps that may agree only from a nearby state."""
    unexplained: float
    """The share that may differ even so, if each takes only branches on which other steps have agreed."""

    def allowed(self, sizes: Floats) -> Floats:
        """`sizes` has a row for each step."""
        return self.relative * (sizes + sizes.mean(axis=0)) + self.absolute


ARITHMETIC = Tolerance(relative=1e-4, absolute=1e-6, leaning=0.25, returns=1e-4, at_edges=0, unexplained=0)
PHYSICS = Tolerance(relative=2e-2, absolute=2e-3, leaning=0.01, returns=1e-2, at_edges=0.01, unexplained=0.005)
"""Physics is computed in float32, and contacts magnify its rounding within a step.

Of the biped's steps, which each hold 60 of MuJoCo's, about 1 in 700 is at an edge and 1 in 5,000 is unexplained.
"""
_NUDGE, _NUDGES = 2e-6, 32
"""A state within rounding of a wall or a goal may fall on either side, so a step that differs is tried from nearby."""
_ALWAYS_ALLOWED = 2
"""How often a difference is taken for rounding from the start, when chance alone could exceed any share."""


class StepAuditor:
    def __init__(self, replays: Replays) -> None:
        self._replays = replays
        self.tolerance = PHYSICS if replays.traced.has_physics else ARITHMETIC
        self.steps = self._at_edges = self._unexplained = 0
        self._agreed: set[Event] = set()
        self._leanings: Counter[tuple[int, int, bool]] = Counter()
        """Episodes, by the column that leaned, its direction, and whether that was in steps or in the reset."""

    def replay(self, genome: Batch, seed: int) -> list[Event]:
        """Gives the events that compiled code met in the real states. `genome` is a batch of one.

        If a difference had to be excused it gives none, so that other episodes with these branches are audited too.
        """
        replays, excused = self._replays, self._at_edges
        moments, outputs = replays.play(genome, seed), replays.compiled_resets(seed)
        if is_sound(events := replays.events(outputs)):
            self._compare(moments[:1], outputs, None)
        if is_sound(events) and len(moments) > 1:
            outputs = replays.step(inputs := replays.step_inputs(moments, seed))
            if is_sound(events := events + replays.events(outputs)):
                self._compare(moments[1:], outputs, inputs)
        self.steps += len(moments) - 1
        return [] if is_sound(events) and self._at_edges > excused and not self.tolerance.at_edges else events

    def _compare(self, moments: list[Moment], outputs: list[np.ndarray], inputs: list[Any] | None) -> None:
        """`inputs` are those of the steps, or None for a reset."""
        replays, is_step = self._replays, inputs is not None
        real, absent = replays.real_rows(moments, is_step)
        expected = _with_sorted_members(real, replays.sets)
        allowed = self.tolerance.allowed(np.abs(np.nan_to_num(expected, posinf=0, neginf=0)))

        def comparable(found: Floats, row: Any) -> Floats:
            return _with_sorted_members(np.where(absent[row], np.nan, found), replays.sets)

        def differs(found: Floats, row: Any) -> np.ndarray:
            with np.errstate(invalid="ignore"):
                near = (np.abs(found - expected[row]) <= allowed[row]) | (found == expected[row])
            return ~(near | (np.isnan(found) & np.isnan(expected[row])) | self._both_diverged(found, expected[row]))

        def disagreement(row: int, column: int, more: str = "") -> Disagreement:
            return Disagreement(
                f"after {f'step {row + 1}' if is_step else 'a reset'}, {replays.names[column]} was "
                f"{expected[row, column]:.8g}, and compiled it was {found[row, column]:.8g}{more}"
                f"{replays.where(column, is_step)}"
            )

        found = comparable(replays.compiled_rows(outputs, is_step), slice(None))
        wrong, steps = differs(found, slice(None)), self.steps + len(moments)
        self._agreed.update(replays.events(outputs, ~wrong.any(axis=1)))
        for row in np.flatnonzero(wrong.any(axis=1)).tolist():
            self._at_edges += 1
            is_rare = self._at_edges <= _ALWAYS_ALLOWED + self.tolerance.at_edges * steps
            if inputs and is_rare and not differs(comparable(self._nudged(inputs, row), row), row).any(axis=1).all():
                continue
            self._unexplained += 1
            is_rare = self._unexplained <= _ALWAYS_ALLOWED + self.tolerance.unexplained * steps
            has_physics = self.tolerance.unexplained and (inputs or replays.dynamics.settles)
            if not (has_physics and is_rare and self._agreed.issuperset(replays.events(outputs, [row]))):
                raise disagreement(row, replays.telling_column(wrong[row]))
        with np.errstate(invalid="ignore"):
            errors = (found - expected) / allowed
        # A robot that settles in its reset does so alike each time, and so rounds alike.
        if (is_step or not replays.dynamics.settles) and (leaning := self._leaning(errors, is_step)):
            raise disagreement(*leaning, ". It is off in this direction too often for rounding")

    def _both_diverged(self, found: Floats, expected: Floats) -> np.ndarray:
        """Physics that diverges gives NaN or either infinity, as its rounding has it."""
        return ~(np.isfinite(found) | np.isfinite(expected)) & self._replays.traced.has_physics

    def _leaning(self, errors: Floats, is_step: bool) -> tuple[int, int] | None:
        """A row and a column where compiled values have leaned one way in several episodes. Rounding does not."""
        for sign in (-1, 1):
            leans = sign * errors > self.tolerance.leaning
            columns = np.flatnonzero(2 * leans.sum(axis=0) > len(errors)).tolist()
            self._leanings.update((column, sign, is_step) for column in columns)
            recurs = np.zeros(errors.shape[1], bool)
            recurs[[column for column in columns if self._leanings[column, sign, is_step] > _ALWAYS_ALLOWED]] = True
            if recurs.any():
                column = self._replays.telling_column(recurs)
                return int(leans[:, column].argmax()), column
        return None

    def _nudged(self, inputs: list[Any], row: int) -> Floats:
        replays, random = self._replays, np.random.default_rng(0)
        nearby = [values[row] if np.ndim(values) else values for values in inputs]
        for place, dtype in enumerate(replays.dynamics.step.input_types[: len(replays.traced.state_names)]):
            if dtype.kind == "f":
                nearby[place] = nearby[place] * (1 + _NUDGE * random.uniform(-1, 1, _NUDGES))
        return replays.compiled_rows(replays.step(nearby, _NUDGES), is_step=True)


def _with_sorted_members(table: Floats, sets: list[np.ndarray]) -> Floats:
    """Sorts in place, since a real set and a compiled one keep their members in different orders."""
    for places in sets:
        members = table[:, places]
        order = np.lexsort(np.moveaxis(members, -1, 0))
        table[:, places] = np.take_along_axis(members, order[..., None], axis=1)
    return table
