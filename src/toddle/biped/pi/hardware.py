"""The parts on a Raspberry Pi, through Adafruit's drivers and gpiozero."""

import errno
import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, chdir, contextmanager, suppress
from functools import partialmethod
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from toddle.biped.pi.parts import Fault, LostEcho, PartsClock, sleep_until
from toddle.biped.robot import Robot
from toddle.biped.rules.body import GYROSCOPE_HZ, SONAR_RANGE_MM
from toddle.core.arrays import Floats
from toddle.core.errors import InputError, require

_TRIES = 3
_MOST_TRANSFERS = 300
"""The transfers in one use of a chip. The MPU-6050's driver would poll for ever for a faulty chip's reset."""


class Bus:
    """The I2C bus that Adafruit's drivers are given. It retries a glitch, and lets no driver wait for ever."""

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


SOUND_MM_PER_SECOND = 343_000.0
PING_SECONDS = 0.06
"""The time between pings, so that the last one has died away. It is also the longest wait for an echo."""
_TRIGGER_SECONDS = 1e-5
_POLL_SECONDS = 0.001


class Sonar:
    """The HC-SR04, one ping at a time.

    gpiozero's DistanceSensor lags by a whole move, blocks for ever without an echo, and keeps its last value if the
    echo dies. So this times the echo from gpiozero's pins itself.
    """

    def __init__(self, trigger: Any, echo: Any, clock: PartsClock) -> None:
        """The pins are gpiozero's OutputDevice and InputDevice."""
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
        """This is called on gpiozero's thread, with the time at which the kernel saw the edge."""
        self._edges.append((ticks, bool(level)))


_I2C_WIRES = "its VCC on 3.3 V, its ground, SDA on GPIO2 and SCL on GPIO3"
_WHO_AM_I = 0x75
_FIFO_SOURCES, _GYROSCOPE_AXES = 0x23, 0b0111_0000
"""The register that chooses what the chip queues. Adafruit's driver has a switch only for the accelerometer."""
_FIFO_BYTES, _SAMPLE_BYTES = 1024, 6
_COUNTS_PER_DEGREE = 32.8
"""The gyroscope's reading for one degree a second, at the range of 1,000 degrees a second."""
_READ_BACK_DEGREES = 3.0
"""An angle read back is quantised, by under a degree at the usual pulse range."""
_ASLEEP = 0.01
"""An acceleration below this, in m/s², is no reading. A chip that a dip in the supply has reset reads zero."""


class PiParts:
    def __init__(self, robot: Robot, i2c: Any, sonar: Sonar, buzzer: Any, clock: PartsClock) -> None:
        self._servokit, self._mpu6050 = (require(f"adafruit_{name}", "robot") for name in ("servokit", "mpu6050"))
        self.clock, self._robot, self._sonar, self._buzzer = clock, robot, sonar, buzzer
        self._servos = Chip(i2c, self._set_up_servos, f"servo driver at {robot.servos.address:#x}", _I2C_WIRES)
        name = f"accelerometer at {robot.accelerometer.address:#x}"
        self._accelerometer = Chip(i2c, self._set_up_accelerometer, name, f"{_I2C_WIRES}; AD0 on 3.3 V makes it 0x69")

    def drive(self, degrees: Sequence[float | None]) -> None:
        with self._servos.driver() as servos:
            for servo, angle in zip(servos, degrees, strict=True):
                servo.angle = angle
            # A PCA9685 that has been reset accepts every write and sends no pulses.
            for servo, angle in zip(servos, degrees, strict=True):
                if angle is not None and ((held := servo.angle) is None or abs(held - angle) > _READ_BACK_DEGREES):
                    raise OSError("it forgot its settings, as when the supply dips")

    def acceleration(self) -> Floats:
        with self._accelerometer.driver() as chip:
            reading = np.array(chip.acceleration)
            if np.abs(reading).max() < _ASLEEP:
                raise OSError("it reads zero, as when the supply dips")
        return reading

    def turn_rates(self) -> Floats | None:
        """The chip times and queues its own samples, so a busy Pi or a wait for an echo cannot distort a turn."""
        with self._accelerometer.driver() as chip:
            if not chip.fifo_en:
                raise OSError("it has been reset, as when the supply dips")
            waiting = chip.fifo_count
            # A full queue has dropped bytes, and a transfer that was cut short leaves it out of step.
            if waiting < _FIFO_BYTES and not waiting % _SAMPLE_BYTES:
                data = chip.read_whole_fifo() if waiting else b""
                if not len(data) % _SAMPLE_BYTES and not chip.fifo_count % _SAMPLE_BYTES:
                    return np.radians(np.frombuffer(data, ">i2").reshape(-1, 3) / _COUNTS_PER_DEGREE)
            _restart_queue(chip)
        return None

    def ping(self) -> float:
        return self._sonar.ping()

    def buzz(self, on: bool) -> None:
        self._buzzer.value = on

    def _set_up_servos(self, bus: Bus) -> list[Any]:
        shared = self._robot.servos
        kit = self._servokit.ServoKit(channels=16, i2c=bus, address=shared.address)
        servos = [kit.servo[joint.channel] for joint in self._robot.joints]
        for servo in servos:
            servo.set_pulse_width_range(shared.shortest_pulse_us, shared.longest_pulse_us)
        return servos

    def _set_up_accelerometer(self, bus: Bus) -> Any:
        library, address = self._mpu6050, self._robot.accelerometer.address
        try:
            chip = library.MPU6050(bus, address)
        except RuntimeError as error:
            bus.writeto_then_readfrom(address, bytes([_WHO_AM_I]), identity := bytearray(1))
            raise Fault(
                f"The chip at {address:#x} calls itself {identity[0]:#x}, where an MPU-6050 says 0x68. "
                "It is a clone or another part, which Adafruit's driver rejects. Fit a genuine MPU-6050."
            ) from error
        chip.filter_bandwidth = library.Bandwidth.BAND_21_HZ  # as simulated
        chip.gyro_range = library.GyroRange.RANGE_1000_DPS
        chip.sample_rate_divisor = 1000 // GYROSCOPE_HZ - 1  # with the filter on, it divides 1 kHz
        bus.writeto(address, bytes([_FIFO_SOURCES, _GYROSCOPE_AXES]))
        _restart_queue(chip)
        return chip


def _restart_queue(chip: Any) -> None:
    """The MPU-6050 empties its queue only while that is switched off."""
    chip.fifo_en = False
    chip.fiforst = True
    chip.fifo_en = True


@contextmanager
def pi_parts(robot: Robot) -> Iterator[PiParts]:
    """Take this computer's I2C bus and the robot's pins. Nothing is sent to a chip until it is used."""
    with ExitStack() as devices:
        # lgpio makes a pipe in the working folder as it is imported, and that folder may be read-only.
        with TemporaryDirectory() as scratch, chdir(scratch):
            i2c = _i2c()
            sonar, buzzer = _pins(robot, devices)
        yield PiParts(robot, i2c, sonar, buzzer, time)


def _pins(robot: Robot, devices: ExitStack) -> tuple[Sonar, Any]:
    gpiozero = require("gpiozero", "robot")
    try:
        trigger = devices.enter_context(gpiozero.OutputDevice(robot.pins.trigger))
        echo = devices.enter_context(gpiozero.InputDevice(robot.pins.echo))
        return Sonar(trigger, echo, time), devices.enter_context(gpiozero.OutputDevice(robot.pins.buzzer))
    except Exception as error:  # each pin library has errors of its own
        raise InputError(
            f"The GPIO pins cannot be used ({error}). Is another program driving the robot, and are you in the "
            "gpio group?"
        ) from error


def _i2c() -> Any:
    os.environ.setdefault("BLINKA_SKIP_DEPENDENCY_CHECK", "1")  # or Blinka offers to install things
    try:
        return require("board", "robot").I2C()
    except (AttributeError, NotImplementedError) as error:
        raise InputError("This computer has no I2C pins. Run this on the robot's Pi, or add --rehearse.") from error
    except InputError as error:
        raise InputError(f"{error}\nTo try it without a robot, add --rehearse.") from error
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"The I2C bus cannot be opened ({error}). Turn it on with: sudo raspi-config nonint do_i2c 0"
        ) from error
