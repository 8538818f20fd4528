"""What a real Body needs from its parts, and how they fail."""

from collections.abc import Sequence
from typing import Protocol

from toddle.core.arrays import Floats
from toddle.core.errors import RunError

RELEASED = (None, None, None, None)


class Fault(RunError):
    """A part gave no answer, or a senseless one. The message says which wire to look at. Trying again may help."""


class LostEcho(Fault):
    """The sonar heard no echo. A wall met at a slant causes it too."""


class PartsClock(Protocol):
    """The `time` module, or a stand-in for it."""

    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


class Parts(Protocol):
    """Every call returns or raises a Fault within about a second."""

    clock: PartsClock

    def drive(self, degrees: Sequence[float | None]) -> None:
        """Send each servo, in the order of SERVOS, to its own degrees. None releases it."""

    def acceleration(self) -> Floats:
        """Return the chip's own x, y and z, in m/s²."""

    def turn_rates(self) -> Floats | None:
        """Return the gyroscope's samples since the last call: rad/s about the chip's x, y and z, shape (samples, 3).

        They come at GYROSCOPE_HZ, and the chip holds under two seconds of them. None means that some were lost.
        """

    def ping(self) -> float:
        """Return the millimetres to what is ahead, or infinity if nothing is in range."""

    def buzz(self, on: bool) -> None: ...


def sleep_until(clock: PartsClock, moment: float) -> None:
    clock.sleep(max(moment - clock.monotonic(), 0))
