"""Ending the gym engine's workers. Each keeps a file, named for its process id, until it has closed its environments.

Run as a script, this waits for the engine's process to die, and then ends the workers that it left. A thread in the
worker could not do that, since compiled code may hold Python's lock for ever. It imports no more than it needs.
"""

import os
import signal
import sys
import time

_PATIENCE_SECONDS = 2.0


def ask_to_close(folder: str) -> None:
    """Tell the workers to close their environments, and wait a while for those that can."""
    _signal_workers(folder, signal.SIGTERM)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while any(map(_is_open, _files(folder))) and time.monotonic() < deadline:
        time.sleep(0.01)


def _files(folder: str) -> list[str]:
    return [os.path.join(folder, name) for name in os.listdir(folder)]


def _is_open(file: str) -> bool:
    """Return whether a worker's file is still there and empty. One that crashed has written its traceback in it."""
    try:
        return os.path.getsize(file) == 0
    except OSError:
        return False


def _signal_workers(folder: str, number: int) -> None:
    for file in filter(_is_open, _files(folder)):
        try:  # noqa: SIM105
            os.kill(int(os.path.basename(file)), number)
        except OSError:
            pass


def _guard(folder: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stdin.read()  # This returns when the engine's process is gone.
    ask_to_close(folder)
    _signal_workers(folder, getattr(signal, "SIGKILL", signal.SIGTERM))

    import shutil

    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _guard(sys.argv[1])
