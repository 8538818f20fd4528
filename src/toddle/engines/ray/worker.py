"""What runs in a Ray worker. It keeps its engine from one share of a batch to the next."""

import atexit

import cloudpickle

from toddle.core.console import silenced
from toddle.engines.base import Batch, Engine, Outcome
from toddle.engines.choose import engine_class
from toddle.engines.gym.inline import InlineGymEngine

_kept: tuple[bytes, Engine] | None = None


@atexit.register
def _close() -> None:
    global _kept
    if _kept:
        engine, _kept = _kept[1], None
        engine.close()


def play(recipe: bytes, batch: Batch, only_prepare: bool) -> Outcome | None:
    """`recipe` is an engine's name and its task, pickled."""
    global _kept
    if _kept and _kept[0] != recipe:
        _close()
    with silenced():
        if _kept is None:
            name, task = cloudpickle.loads(recipe)
            _kept = recipe, (InlineGymEngine if name == "gym" else engine_class(name))(task, 1)
        engine = _kept[1]
        try:
            if only_prepare:
                engine.prepare(batch)
                return None
            return engine.play(batch)
        except BaseException:
            _close()
            raise
