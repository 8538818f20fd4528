"""Every signal that would end or freeze the program becomes a KeyboardInterrupt, so that the servos get released."""

import errno
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_STOPS = [getattr(signal, name, None) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP")]
"""Ctrl-C, kill, a closed terminal or SSH connection, Ctrl-\\ and Ctrl-Z. Windows has only the first two."""
_REPEAT_SECONDS = 2.0


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """A closed terminal signals twice, and people press Ctrl-C twice. The second must not cut the stop short."""
    last = -math.inf

    def stop(*_: object) -> None:
        nonlocal last
        if time.monotonic() - last > _REPEAT_SECONDS:
            last = time.monotonic()
            raise KeyboardInterrupt

    try:
        with _handled_by(stop):
            yield
    except KeyboardInterrupt:
        _forget_closed_terminal()
        raise
    except OSError as error:
        # A message can meet the closed terminal before its signal arrives.
        if error.errno in (errno.EIO, errno.EPIPE) and _forget_closed_terminal():
            raise KeyboardInterrupt from error
        raise


def _forget_closed_terminal() -> bool:
    """Return whether the terminal has gone. If so, drop later messages, or they would turn a stop into an error."""
    try:
        print(file=sys.stderr, flush=True)
    except OSError:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stderr.fileno())
        return True
    return False


@contextmanager
def undisturbed() -> Iterator[None]:
    """Signals wait until the block has ended."""
    waiting: list[int] = []
    try:
        with _handled_by(lambda number, _: waiting.append(number)):
            yield
    finally:
        if waiting:
            signal.raise_signal(waiting[0])


@contextmanager
def _handled_by(handler: Callable[..., None]) -> Iterator[None]:
    """A signal that is ignored, as under nohup, stays so. Only the main thread can set handlers."""
    stops = _STOPS if threading.current_thread() is threading.main_thread() else []
    before = {stop: old for stop in stops if stop and (old := signal.getsignal(stop)) not in (signal.SIG_IGN, None)}
    try:
        for stop in before:
            signal.signal(stop, handler)
        yield
    finally:
        for stop, old in before.items():
            signal.signal(stop, old)
