"""What runs in a worker process of the gym engine."""

import faulthandler
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cloudpickle
import gymnasium
import psutil

from toddle.engines.base import Batch
from toddle.engines.gym.player import Episodes, Player, blaming_the_environment
from toddle.tasks.task import Task

_pickled_task = b""
_messages = -1
_player: Player | None = None


def start(pickled_task: bytes, crash_folder: str, parent: int) -> None:
    global _pickled_task, _messages
    _pickled_task = pickled_task
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    _messages = os.dup(sys.stderr.fileno())
    _send_output_to(_messages)
    faulthandler.enable(os.open(Path(crash_folder, str(os.getpid())), os.O_WRONLY | os.O_CREAT), all_threads=False)
    threading.Thread(target=_leave_with, args=(parent,), daemon=True).start()


def _leave_with(parent: int) -> None:
    """A parent that was killed cannot stop its workers."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(1)
    os._exit(1)


def _quieted(task: Task) -> Task:
    """What an environment prints as it is made has been shown once, by the parent. Here it would be many times."""

    def make_env() -> gymnasium.Env:
        with open(os.devnull, "w") as nowhere:
            _send_output_to(nowhere.fileno())
            try:
                return task.make_env()
            finally:
                _send_output_to(_messages)

    return replace(task, make_env=make_env)


def _send_output_to(descriptor: int) -> None:
    """Also what compiled libraries write. The parent's stdout belongs to the results."""
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
        os.dup2(descriptor, stream.fileno())


def play(batch: Batch | None, jobs: range = range(0), slots: int = 1) -> Episodes | None:
    """Without a batch, only get ready."""
    global _player
    with blaming_the_environment():
        _player = _player or Player(_quieted(cloudpickle.loads(_pickled_task)))
        return None if batch is None else _player.play(batch, jobs, slots)
