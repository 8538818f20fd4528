"""Playing a compiled episode again in the real environment, with the same random numbers, and comparing each step."""

from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from toddle.core.arrays import Floats
from toddle.engines.audited.replays import Actor, CompiledRows, Disagreement, Moment, Replays, Starts, is_sound
from toddle.tasks.events import Event


class Tolerance(NamedTuple):
    relative: float
    """A number may be off by this share of its own size plus its mean size in the episode."""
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
_FEWEST_STEPS, _FEWEST_OPERATIONS = 20, 1e6
"""No episode is cut shorter than this. So one of cheap steps is compared to its end."""


class _Lookout:
    """Tells when a real episode has taken some branches. It looks each time that the episode has doubled in length."""

    def __init__(self, replays: Replays, seed: int, branches: set[Event]) -> None:
        self._replays, self._seed, self._waiting = replays, seed, branches
        self._seen, self._next = 0, max(_FEWEST_STEPS, int(_FEWEST_OPERATIONS / (1 + replays.dynamics.operations)))

    def __call__(self, moments: list[Moment]) -> bool:
        if len(moments) <= self._next:
            return False
        replays, starts = self._replays, self._replays.starts(moments[self._seen :], self._seed)
        compiled = replays.compiled_steps(starts._replace(lengths=self._seen + starts.lengths))
        self._waiting -= set(replays.events(compiled))
        self._seen, self._next = self._next, 2 * self._next
        return not self._waiting


class StepAuditor:
    def __init__(self, replays: Replays) -> None:
        self._replays = replays
        self.tolerance = PHYSICS if replays.traced.has_physics else ARITHMETIC
        self.steps = self._at_edges = self._unexplained = 0
        self._agreed: set[Event] = set()
        self._leanings: Counter[tuple[int, int, bool]] = Counter()
        """The count of episodes for each column that leaned, by its direction and by whether that was in steps."""

    def replay(self, actor: Actor, seed: int, until: Collection[Event] = ()) -> list[Event]:
        """Audit an episode, and return the events that compiled code met in the real states.

        If a difference had to be excused it gives none, so that other episodes with these branches are audited too.
        An episode of costly steps ends soon after it has taken all the branches in `until`, if there are any.
        """
        replays, excused = self._replays, self._at_edges
        events = replays.events(compiled := replays.compiled_resets(np.array([seed], np.uint64)))
        # Physics is judged by shares of steps, which the beginnings of episodes would not show fairly.
        if until and not replays.traced.has_physics:
            moments = replays.play(actor, seed, are_enough=_Lookout(replays, seed, set(until) - set(events)))
        else:
            moments = replays.play(actor, seed)
        if is_sound(events):
            self._compare(moments[:1], compiled, None)
        if is_sound(events) and len(moments) > 1:
            compiled = replays.compiled_steps(starts := replays.starts(moments, seed))
            if is_sound(events := events + replays.events(compiled)):
                self._compare(moments[1:], compiled, starts)
        self.steps += len(moments) - 1
        return [] if is_sound(events) and self._at_edges > excused and not self.tolerance.at_edges else events

    def _compare(self, moments: list[Moment], compiled: CompiledRows, starts: Starts | None) -> None:
        """Compare real moments with compiled rows, or raise `Disagreement`. `starts` is None for a reset."""
        replays, is_step = self._replays, starts is not None
        real, absent = replays.real_rows(moments, is_step)
        if ((compiled.rows == real) | absent).all():
            self._agreed.update(replays.events(compiled))
            return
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

        found = comparable(compiled.rows, slice(None))
        wrong, steps = differs(found, slice(None)), self.steps + len(moments)
        self._agreed.update(replays.events(compiled, ~wrong.any(axis=1)))
        for row in np.flatnonzero(wrong.any(axis=1)).tolist():
            self._at_edges += 1
            is_rare = self._at_edges <= _ALWAYS_ALLOWED + self.tolerance.at_edges * steps
            if starts and is_rare and not differs(comparable(self._nudged(starts, row), row), row).any(axis=1).all():
                continue
            self._unexplained += 1
            is_rare = self._unexplained <= _ALWAYS_ALLOWED + self.tolerance.unexplained * steps
            has_physics = self.tolerance.unexplained and (starts or replays.dynamics.settles)
            if not (has_physics and is_rare and self._agreed.issuperset(replays.events(compiled, [row]))):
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
        """Find a row and a column where compiled values have leaned one way in many episodes. Rounding does not."""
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

    def _nudged(self, starts: Starts, row: int) -> Floats:
        nearby, random = starts.picked(np.full(_NUDGES, row)), np.random.default_rng(0)
        for place, dtype in enumerate(self._replays.dynamics.number_types[: len(nearby.state)]):
            if dtype.kind == "f":
                nearby.state[place] = nearby.state[place] * (1 + _NUDGE * random.uniform(-1, 1, _NUDGES))
        return self._replays.compiled_steps(nearby).rows


def _with_sorted_members(table: Floats, sets: list[np.ndarray]) -> Floats:
    """Sorts in place, since a real set and a compiled one keep their members in different orders."""
    for places in sets:
        members = table[:, places]
        order = np.lexsort(np.moveaxis(members, -1, 0))
        table[:, places] = np.take_along_axis(members, order[..., None], axis=1)
    return table
