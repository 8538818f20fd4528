"""The HC-SR04, one ping at a time.

gpiozero's DistanceSensor lags by a whole move, blocks for ever without an echo, and keeps its last value if the echo
dies. So this times the echo from gpiozero's pins itself.
"""

import math
from typing import Any

from toddle.biped.body import SONAR_RANGE_MM
from toddle.biped.pi.parts import Clock, LostEcho, sleep_until

SOUND_MM_PER_SECOND = 343_000.0
PING_SECONDS = 0.06
"""Between pings, so that the last one has died away. It is also the longest wait for an echo."""
_TRIGGER_SECONDS = 1e-5
_POLL_SECONDS = 0.001


class Sonar:
    def __init__(self, trigger: Any, echo: Any, clock: Clock) -> None:
        """Takes gpiozero's OutputDevice and InputDevice."""
        self._trigger, self._echo, self._clock = trigger, echo, clock
        self._edges: list[tuple[Any, bool]] = []
        self._free = -math.inf
        echo.pin.edges, echo.pin.bounce, echo.pin.when_changed = "both", None, self._note_edge

    def ping(self) -> float:
        clock = self._clock
        sleep_until(clock, self._free)
        self._edges, self._free = [], clock.monotonic() + PING_SECONDS
        self._trigger.on()
        clock.sleep(_TRIGGER_SECONDS)
        self._trigger.off()
        while len(self._edges) < 2 and clock.monotonic() < self._free:
            clock.sleep(_POLL_SECONDS)
        levels = [level for _, level in self._edges[:2]]
        # With nothing in range, some makes hold the echo high for 38 ms and others for 200.
        if levels == [True]:
            return math.inf
        if levels != [True, False]:
            raise LostEcho(
                f"The sonar does not answer. Look at its 5 V and ground, TRIG on {self._trigger.pin}, "
                f"and ECHO through its divider on {self._echo.pin}."
            )
        (rise, _), (fall, _) = self._edges[:2]
        distance = self._echo.pin_factory.ticks_diff(fall, rise) * SOUND_MM_PER_SECOND / 2
        return distance if distance < SONAR_RANGE_MM[1] else math.inf

    def _note_edge(self, ticks: Any, level: int) -> None:
        """Called on gpiozero's thread, with the time at which the kernel saw the edge."""
        self._edges.append((ticks, bool(level)))
