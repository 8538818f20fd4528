"""Python's collector of cycles, which takes a quarter of a short command's time at its usual pace."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEW_OBJECTS = 50_000
"""The new objects between two collections. Imports and figures make many objects, and nearly all stay alive."""


@contextmanager
def collecting_seldom() -> Iterator[None]:
    usual = gc.get_threshold()
    gc.set_threshold(max(usual[0], _NEW_OBJECTS) if usual[0] else 0)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
