"""Real episodes with the environment's own generators, which share no stand-in with compiled ones.

Their draws cannot be repeated. So each real reset and step is ranked among compiled ones that begin in the same state
and draw other numbers.
"""

from functools import cached_property

import numpy as np

from toddle.core.arrays import Floats
from toddle.core.randomness import derive
from toddle.engines.audited.evidence import bets_on_ranks, is_decisive, rows_of
from toddle.engines.audited.replays import Actor, Disagreement, Moment, Replays, is_sound
from toddle.engines.audited.steps import Tolerance
from toddle.tasks.events import Event, Place

_FALSE_ALARMS = 2e-5
"""The chance is for resets, and again for steps. It begins anew whenever the copy needs more room."""
_RIVALS = 31
_MOST_RESETS, _MOST_STEPS, _MOST_NUMBERS, _MOST_OPERATIONS = 128, 500, 20_000, 1e7
"""What one audit of resets or of steps may take: real numbers, and operations of one rival for each."""
_MOST_CELLS = 300_000
"""With its absent numbers, a table of real rows has at most this size, which bounds the memory of their rivals."""


class _Ranks:
    """The bets so far on each column."""

    def __init__(self, tolerance: Tolerance, columns: int, unordered: list[np.ndarray]) -> None:
        self._tolerance, self._logarithms = tolerance, np.zeros(1)
        self._is_ranked = np.ones(columns, bool)
        for places in unordered:
            self._is_ranked[places] = False
        self._totals, self._count = np.zeros((2, columns)), 0

    def add(self, real: Floats, absent: np.ndarray, rivals: Floats) -> np.ndarray:
        """Return the columns that differ. `rivals` has a row for each of a real row's rivals, one after another."""
        # Where a number can be absent, rivals hold junk in its place.
        self._is_ranked &= ~absent.any(axis=0)
        columns = np.flatnonzero(self._is_ranked)
        rows = rows_of(real[:, columns], rivals[:, columns].reshape(len(real), _RIVALS, -1).swapaxes(1, 2))
        tied = self._tolerance.allowed(np.median(np.abs(rows), axis=-1))[..., None]
        bets = [bet for sign in (1, -1) for bet in bets_on_ranks(sign * rows, tied)]
        self._logarithms = self._logarithms + np.zeros((len(bets), len(self._is_ranked)))
        self._logarithms[:, columns] += bets
        self._totals[:, columns] += rows[..., :2].sum(axis=0).T
        self._count += len(real)
        ranked = np.where(self._is_ranked, self._logarithms, -np.inf)
        return ranked.max(axis=0) > ranked.max() / 2 if is_decisive(ranked, _FALSE_ALARMS) else np.zeros(1, bool)

    def means(self, column: int) -> str:
        real, compiled = self._totals[:, column] / self._count
        return f"its mean is {real:.4g}, and compiled {compiled:.4g}"


class DistributionAuditor:
    """Each audit gives the events that compiled code met, and raises `Disagreement`."""

    def __init__(self, replays: Replays, tolerance: Tolerance) -> None:
        self._replays, self._traced = replays, replays.traced
        columns, sets = len(replays.names), replays.sets
        self._resets = _Ranks(tolerance, replays.reset_columns, sets)
        self._steps = _Ranks(tolerance, columns + len(self._traced.arms), sets)

    @cached_property
    def steps_left(self) -> int:
        return self._affordable(_MOST_STEPS, self._replays.dynamics.operations)

    def audit_resets(self, key: int) -> list[Event]:
        replays = self._replays
        seeds = derive(key, range(self._affordable(_MOST_RESETS, replays.dynamics.reset.operations)))
        moments = [self._play(lambda *_: None, int(seed), 0)[0] for seed in seeds]
        compiled = replays.compiled_resets(derive(seeds[:, None], range(_RIVALS)).ravel())
        if is_sound(events := replays.events(compiled)):
            wrong = self._resets.add(*replays.real_rows(moments, False), compiled.rows)
            if wrong.any():
                raise self._disagreement(self._resets, replays.telling_column(wrong), is_step=False)
        return events

    def audit_steps(self, actor: Actor, seed: int) -> list[Event]:
        """Rank an episode's real steps among compiled ones. The episode must not have been chosen for how it went."""
        replays, arms = self._replays, self._traced.arms
        moments = self._play(actor, seed, self.steps_left)
        self.steps_left -= max(1, len(moments) - 1)
        if len(moments) == 1:
            return []
        seeds = derive(seed, range((len(moments) - 1) * _RIVALS))
        starts = replays.starts(moments, seed).picked(np.arange(len(moments) - 1).repeat(_RIVALS))
        compiled = replays.compiled_steps(starts._replace(seeds=seeds))
        if is_sound(events := replays.events(compiled)):
            real, absent = replays.real_rows(moments[1:], True)
            taken = np.array([[line in moment.lines for line in arms.values()] for moment in moments[1:]], bool)
            taken_by_rivals = [replays.dynamics.events.happened(arm, compiled.event_words) for arm in arms]
            wrong = self._steps.add(
                np.column_stack([real, taken]),
                np.column_stack([absent, np.zeros_like(taken)]),
                np.column_stack([compiled.rows, *taken_by_rivals]),
            )
            if wrong.any():
                raise self._disagreement(self._steps, replays.telling_column(wrong), is_step=True)
        return events

    def audit_lines(self, actor: Actor, seed: int) -> list[Event]:
        """Check only that the episode runs no line which compiled code lacks. That holds however it was chosen."""
        self._play(actor, seed, None, reads_state=False)
        return []

    @cached_property
    def _unreached(self) -> list[set[Place]]:
        return [coverage.unreached() for coverage in self._traced.coverage or ()]

    def _play(self, actor: Actor, seed: int, steps: int | None, reads_state: bool = True) -> list[Moment]:
        moments = self._replays.play(actor, seed, own_draws=True, steps=steps, reads_state=reads_state)
        for number, moment in enumerate(moments):
            if lines := moment.lines & self._unreached[number > 0]:
                raise Disagreement(f"a real episode took a branch that no compiled one can take ({min(lines)})")
        return moments

    def _affordable(self, most: int, operations: float) -> int:
        columns = len(self._replays.names)
        by_size = min(_MOST_NUMBERS / (columns - self._absent), _MOST_CELLS / columns)
        return max(16, int(min(most, by_size, _MOST_OPERATIONS / (1 + operations))))

    @cached_property
    def _absent(self) -> int:
        """How many of the state's numbers a reset leaves undefined, as in lists' spare room. They are not ranked."""
        return self._replays.play(lambda *_: None, 0, own_draws=True, steps=0)[0].state.count(None)

    def _disagreement(self, ranks: _Ranks, column: int, is_step: bool) -> Disagreement:
        names = self._replays.names
        if column < len(names):
            what, where = names[column], self._replays.where(column, is_step)
        else:
            what, where = "the taking of a branch", f" ({list(self._traced.arms.values())[column - len(names)]})"
        return Disagreement(
            f"with the real random generators, {what} has another distribution after a "
            f"{'step' if is_step else 'reset'}: {ranks.means(column)}{where}"
        )
