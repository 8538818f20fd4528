"""What runs in a worker process of the gym engine."""

import faulthandler
import os
import signal
import sys
import threading
import time
from pathlib import Path

import cloudpickle

from toddle.core.errors import RunError, ToddleError, own_traceback
from toddle.engines.base import Batch
from toddle.engines.gym.player import Episodes, Player

_pickled_task = b""
_player: Player | None = None


def start(pickled_task: bytes, crash_folder: str, parent: int) -> None:
    global _pickled_task
    _pickled_task = pickled_task
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # stdout belongs to the results
    faulthandler.enable(os.open(Path(crash_folder, str(os.getpid())), os.O_WRONLY | os.O_CREAT), all_threads=False)
    threading.Thread(target=_leave_with, args=(parent,), daemon=True).start()


def _leave_with(parent: int) -> None:
    """A parent that was killed cannot stop its workers."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def play(batch: Batch | None, jobs: range = range(0), slots: int = 1) -> Episodes | None:
    """Without a batch, only get ready."""
    global _player
    try:
        _player = _player or Player(cloudpickle.loads(_pickled_task))
        return None if batch is None else _player.play(batch, jobs, slots)
    except ToddleError:
        raise
    except (Exception, SystemExit) as error:
        raise RunError(f"The environment raised an error:\n{own_traceback(error)}") from None
