"""A bound on the work of tracing. It counts work, not time, so that the same environments compile on every machine."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from toddle.tracing.errors import OutOfWork, Untraceable


@dataclass
class Meter:
    """The work of all budgets together. Its limit only stops tracing, and never changes what is traced."""

    limit: float = math.inf
    spent: float = 0

    @contextmanager
    def running(self) -> Iterator[None]:
        """Count the work of the budgets that are made inside the block. Raises `OutOfWork` at the limit."""
        token = _running.set(self)
        try:
            yield
        finally:
            _running.reset(token)


class Budget:
    def __init__(self, work: float) -> None:
        """One unit is about the work of following one expression."""
        self.work, self._meter = work, _running.get() or Meter()

    def spend(self, work: float) -> None:
        self.work -= work
        if self.work < 0:
            raise Untraceable("it has too many operations or branches to compile")
        self._meter.spent += work
        if self._meter.spent > self._meter.limit:
            raise OutOfWork

    @contextmanager
    def at_most(self, work: float) -> Iterator[None]:
        """Allow no more than this much work inside the block."""
        kept = max(0, self.work - work)
        self.work -= kept
        try:
            yield
        finally:
            self.work += kept

    @contextmanager
    def charged(self) -> Iterator[None]:
        """Make `charge` spend from this budget, inside the block."""
        token = _charged.set(self)
        try:
            yield
        finally:
            _charged.reset(token)


_charged: ContextVar[Budget | None] = ContextVar("charged", default=None)
_running: ContextVar[Meter | None] = ContextVar("running", default=None)


def charge(work: float) -> None:
    """Spend from the budget that is being charged, if any. Code that also reads real states calls this."""
    if budget := _charged.get():
        budget.spend(work)
