"""Watching real code run through `sys.monitoring`, which changes neither the code nor any debugger's view of it."""

import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from types import CodeType
from typing import Any

_TOOL = 4
"""Python sets aside the other numbers, but for 3, for debuggers, coverage tools and profilers."""
_in_use = threading.RLock()


@contextmanager
def monitored(event: int, callback: Callable[..., None], codes: Collection[CodeType] | None = None) -> Iterator[None]:
    """Call back at each such event of this thread, in the given code or else in all code."""
    monitoring, thread = sys.monitoring, threading.get_ident()

    def in_this_thread(*details: Any) -> None:
        if threading.get_ident() == thread:
            callback(*details)

    with _in_use:
        monitoring.use_tool_id(_TOOL, "toddle")
        try:
            monitoring.register_callback(_TOOL, event, in_this_thread)
            if codes is None:
                monitoring.set_events(_TOOL, event)
            for code in codes or ():
                monitoring.set_local_events(_TOOL, code, event)
            yield
        finally:
            monitoring.free_tool_id(_TOOL)
