"""An I2C bus that retries a glitch, and on which no driver can wait for ever."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partialmethod
from typing import Any

from toddle.biped.pi.parts import Fault

_TRIES = 3
_MOST_TRANSFERS = 300
"""The transfers in one use of a chip. The MPU-6050's driver would poll for ever for a faulty chip's reset."""


class Bus:
    """What Adafruit's drivers are given in place of Blinka's I2C object."""

    def __init__(self, i2c: Any) -> None:
        self._i2c = i2c
        self.transfers = 0

    def try_lock(self) -> bool:
        """One thread uses the bus. A real lock that Ctrl-C left taken would hang the release of the servos."""
        return True

    def unlock(self) -> None:
        pass

    def _transfer(self, method: str, *arguments: Any, **ranges: Any) -> None:
        self.transfers += 1
        if self.transfers > _MOST_TRANSFERS:
            raise OSError(errno.ETIMEDOUT, "it never became ready")
        for _ in range(_TRIES - 1):
            with suppress(OSError):
                return getattr(self._i2c, method)(*arguments, **ranges)
        return getattr(self._i2c, method)(*arguments, **ranges)

    writeto = partialmethod(_transfer, "writeto")
    readfrom_into = partialmethod(_transfer, "readfrom_into")
    writeto_then_readfrom = partialmethod(_transfer, "writeto_then_readfrom")


class Chip[Driver]:
    """A driver that is set up on first use, and again after any fault: a dip in the supply resets a chip."""

    def __init__(self, i2c: Any, set_up: Callable[[Bus], Driver], name: str, wires: str) -> None:
        self._bus, self._set_up, self._name, self._wires = Bus(i2c), set_up, name, wires
        self._driver: Driver | None = None

    @contextmanager
    def driver(self) -> Iterator[Driver]:
        driver, self._driver, self._bus.transfers = self._driver, None, 0
        try:
            driver = self._set_up(self._bus) if driver is None else driver
            yield driver
        except (OSError, ValueError) as error:  # Adafruit's drivers raise ValueError for an address with no answer
            raise Fault(f"The {self._name} failed ({error}). Look at {self._wires}.") from error
        self._driver = driver
