"""What runs in a worker process of the gym engine."""

import atexit
import faulthandler
import gc
import os
import signal
import sys
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path

import cloudpickle
import gymnasium

from toddle.engines.base import Batch
from toddle.engines.gym.player import GymPlayer, blaming_the_environment
from toddle.engines.gym.round import Episodes
from toddle.tasks.task import Task

_LINGER_SECONDS = 1.0
"""The pool kills all workers as soon as one leaves, so each gives the others time to close."""

_pickled_task, _file = b"", Path()
_messages = -1
_player: GymPlayer | None = None
opened = ExitStack()
"""What the worker closes before it leaves."""


def start(pickled_task: bytes, folder: str) -> None:
    """Set up a worker. Its file in `folder` takes the traceback of a crash, and tells the guardian that it is there."""
    global _pickled_task, _messages, _file
    _pickled_task, _file = pickled_task, Path(folder, str(os.getpid()))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    signal.signal(signal.SIGTERM, _close_and_leave)
    atexit.register(close)
    gc.freeze()  # Otherwise loky would search all the libraries for cycles, and Python again as it leaves.
    _messages = os.dup(sys.stderr.fileno())
    _send_output_to(_messages)
    faulthandler.enable(os.open(_file, os.O_WRONLY | os.O_CREAT), all_threads=False)


def close() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # The guardian's request to close would cut this short.
    opened.close()
    with suppress(OSError):
        _file.unlink()


def _close_and_leave(*_: object) -> None:
    try:
        close()
        time.sleep(_LINGER_SECONDS)
    finally:
        os._exit(1)


def own_task() -> Task:
    """Return the task, with environments that are made in silence, since the parent has shown what they print."""
    task = cloudpickle.loads(_pickled_task)

    def make_env(render_mode: str | None = None) -> gymnasium.Env:
        with open(os.devnull, "w") as nowhere:
            _send_output_to(nowhere.fileno())
            try:
                return task.make_env(render_mode=render_mode) if render_mode else task.make_env()
            finally:
                _send_output_to(_messages)

    return replace(task, make_env=make_env)


def _send_output_to(descriptor: int) -> None:
    """Redirect all output, that of compiled libraries too. The parent's stdout belongs to the results."""
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
        os.dup2(descriptor, stream.fileno())


def play(batch: Batch | None, jobs: range = range(0), slots: int = 1) -> Episodes | None:
    """Play some of a batch's episodes. Without a batch, only get ready."""
    global _player
    with blaming_the_environment():
        _player = _player or opened.enter_context(closing(GymPlayer(own_task())))
        return None if batch is None else _player.play(batch, jobs, slots)
