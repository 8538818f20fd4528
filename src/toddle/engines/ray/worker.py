"""What runs in a Ray worker. It keeps its engines from one share of a batch to the next."""

import atexit

import cloudpickle

from toddle.core.console import silenced
from toddle.engines.base import Batch, Engine, Outcome, engine_class
from toddle.engines.gym.inline import InlineGymEngine

_MOST_KEPT = 2
"""A traced task's run takes turns between a compiled engine and the real one."""
_kept: dict[bytes, Engine] = {}


@atexit.register
def _close(but: int = 0) -> None:
    """Close the engines, the least recently used first, until only `but` are left."""
    while len(_kept) > but:
        _kept.pop(next(iter(_kept))).close()


def play(recipe: bytes, batch: Batch, only_prepare: bool) -> Outcome | None:
    """Play a share of a batch. `recipe` is an engine's name and its task, pickled."""
    with silenced():
        if (engine := _kept.pop(recipe, None)) is None:
            name, task = cloudpickle.loads(recipe)
            # Some environments allow only one copy in a process.
            _close(but=0 if name == "gym" else _MOST_KEPT - 1)
            engine = (InlineGymEngine if name == "gym" else engine_class(name))(task, 1)
        _kept[recipe] = engine
        try:
            if only_prepare:
                engine.prepare(batch)
                return None
            return engine.play(batch)
        except BaseException:
            _close()
            raise
