"""A robot made of fake wires: chips on an I2C bus and mock pins, with the MuJoCo body behind them.

Adafruit's drivers and gpiozero run on it unchanged. The registers follow the PCA9685's and MPU-6050's data sheets.
"""

import errno
import json
import math
import struct
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import adafruit_mpu6050
import adafruit_pca9685
import board
import numpy as np
from fake_camera import FakeCamera, ball_ahead
from gpiozero import Device
from gpiozero.pins.mock import MockFactory, MockPin

import toddle
from toddle.biped import WALKER
from toddle.biped.commands.rehearsal import GyroscopeErrors, SimulatedClock, SimulatedParts
from toddle.biped.pi import hardware
from toddle.biped.robot import Robot
from toddle.cli import main


class Chip:
    def __init__(self, wires):
        self.wires = wires
        self.power_on()

    def places(self, first, count):
        return range(first, first + count)

    def write(self, first, data):
        for place, value in zip(self.places(first, len(data)), data, strict=True):
            self.registers[place] = value

    def read(self, first, count):
        return bytes(self.registers[place] for place in self.places(first, count))


class ServoDriver(Chip):
    def power_on(self):
        self.registers = bytearray(256)
        self.registers[0], self.registers[0xFE], self.registers[9:70:4] = 0x11, 0x1E, [0x10] * 16

    def places(self, first, count):
        return super().places(first, count) if self.registers[0] & 0x20 else [first] * count

    def pulse_us(self, channel):
        on, off = struct.unpack_from("<HH", self.registers, 6 + 4 * channel)
        return None if off & 0x1000 or self.registers[0] & 0x10 else (off - on) * (self.registers[0xFE] + 1) / 25

    def write(self, first, data):
        super().write(first, data)
        self.wires.turn_servos()


class Accelerometer(Chip):
    identity, stuck_in_reset = 0x68, False

    def power_on(self):
        self.registers = bytearray(256)
        self.registers[0x6B], self.queue = 0x40, b""

    def write(self, first, data):
        super().write(first, data)
        if self.registers[0x6B] & 0x80 and not self.stuck_in_reset:
            self.power_on()
        if self.registers[0x6A] & 0x44 == 0x04:  # the queue is emptied only while it is off
            self.wires.world.turn_rates()
            self.queue = b""
        self.registers[0x6A] &= ~0x04

    def sample_gyroscope(self):
        """The simulation gives 100 samples a second, so other settings would give a wrong heading."""
        assert (self.registers[0x19], self.registers[0x23]) == (9, 0x70) and 0 < self.registers[0x1A] & 7 < 7
        if (rates := self.wires.world.turn_rates()) is None:
            self.queue = bytes(1024)
            return
        counts = np.degrees(rates) * 131 / 2 ** (self.registers[0x1B] >> 3 & 3)
        self.queue = (self.queue + counts.round().clip(-32768, 32767).astype(">i2").tobytes())[-1024:]

    def read(self, first, count):
        self.registers[0x75] = self.identity
        if first == 0x72 and self.registers[0x6A] & 0x40:
            self.sample_gyroscope()
            struct.pack_into(">H", self.registers, 0x72, len(self.queue))
        if first == 0x74:
            data, self.queue = self.queue[:count], self.queue[count:]
            return data.ljust(count, data[-1:] or b"\0")
        if 0x3B <= first <= 0x40 and not self.registers[0x6B] & 0x40:
            counts = self.wires.world.acceleration() / 9.80665 * (16384 >> (self.registers[0x1C] >> 3 & 3))
            struct.pack_into(">3h", self.registers, 0x3B, *counts.clip(-32768, 32767).astype(int))
        return super().read(first, count)


class Bus:
    def __init__(self, chips):
        self.chips, self.glitch = chips, lambda address: False

    def _chip(self, address):
        if address not in self.chips or self.glitch(address):
            raise OSError(errno.EIO, "Remote I/O error")
        return self.chips[address]

    def writeto(self, address, buffer, *, start=0, end=None):
        chip, data = self._chip(address), bytes(buffer[start:end])
        if len(data) > 1:
            chip.write(data[0], data[1:])

    def readfrom_into(self, address, buffer, *, start=0, end=None):
        self._chip(address)

    def writeto_then_readfrom(self, address, out, into, *, out_start=0, out_end=None, in_start=0, in_end=None):
        into[in_start:in_end] = self._chip(address).read(out[out_start], len(into[in_start:in_end]))


class Pin(MockPin):
    """An output that something listens to, or an input whose edges have the simulated clock's times."""

    listener = None

    def _set_state(self, value):
        changed = bool(value) != self._state
        super()._set_state(value)
        if changed and self.listener:
            self.listener(bool(value))

    def edge(self, level, moment):
        self._state, self._last_change = level, moment
        self._call_when_changed()


class StillWorld:
    """In place of MuJoCo: a robot that stands a metre from the wall."""

    def __init__(self):
        self.robot, self.clock, self.gyroscope = Robot(), SimulatedClock(), GyroscopeErrors(0)
        self.sampled = None

    def turn_rates(self):
        now = int(100 * self.clock.monotonic())
        samples, self.sampled = now - (self.sampled or now), now
        return self.gyroscope.read(np.zeros((samples, 3)))

    def drive(self, degrees):
        pass

    def acceleration(self):
        return np.array([9.8, 0.2, 0])

    def ping(self):
        return 1000

    def buzz(self, on):
        pass


def simulated_world(robot=None, seed=0, **options):
    from toddle.biped.tasks.walk import BipedWalk

    return SimulatedParts(BipedWalk(robot=robot, **options).body, seed)


def simulated_distance(seed):
    """Of the shipped walker, with no drivers."""
    from toddle.biped.tasks.walk import BipedWalk

    env, policy = BipedWalk(), toddle.Policy.load(WALKER)
    observation, _ = env.reset(seed=seed)
    for _ in range(20):
        observation, *_, info = env.step(policy.act(observation))
    return info["distance_mm"]


class Wires:
    """`patch` is pytest's `monkeypatch.setattr`, or plain `setattr`."""

    def __init__(self, world, patch):
        self.world, robot = world, world.robot
        self.driver, self.accelerometer = ServoDriver(self), Accelerometer(self)
        self.bus = Bus({robot.servos.address: self.driver, robot.accelerometer.address: self.accelerometer})
        self.pins = MockFactory(pin_class=Pin)
        self.pins.pin(robot.pins.trigger).listener = self._trigger
        self.pins.pin(robot.pins.buzzer).listener = self._buzz
        self.sent, self.beeps, self.pings, self.battery = [], 0, 0, True
        self.echo = lambda distance: distance
        """Changes what the sonar hears. None is silence."""
        patch(board, "I2C", lambda: self.bus)
        patch(Device, "pin_factory", self.pins)
        patch(hardware, "time", world.clock)
        patch(adafruit_pca9685, "time", world.clock)
        patch(adafruit_mpu6050, "sleep", world.clock.sleep)

    @property
    def powered(self):
        return any(self.driver.pulse_us(channel) for channel in range(16))

    def turn_servos(self):
        robot = self.world.robot
        shortest, longest = robot.servos.shortest_pulse_us, robot.servos.longest_pulse_us
        pulses = [self.driver.pulse_us(joint.channel) for joint in robot.joints]
        degrees = [pulse and 180 * (pulse - shortest) / (longest - shortest) for pulse in pulses]
        self.sent.append((self.world.clock.monotonic(), degrees))
        if self.battery:
            self.world.drive(degrees)

    def _trigger(self, level):
        if level:
            return
        self.pings += 1
        if (distance := self.echo(self.world.ping())) is not None:
            echo, now = self.pins.pin(self.world.robot.pins.echo), self.world.clock.monotonic()
            echo.edge(True, now)
            echo.edge(False, now + (0.038 if math.isinf(distance) else 2 * distance / 343_260))

    def _buzz(self, on):
        self.beeps += on
        self.world.buzz(on)


def walk_in_real_time(moves, policy="walker"):
    """The real command, in a process of its own. Gives the moves' times, the peak memory and the modules loaded."""
    printed = subprocess.run([sys.executable, __file__, str(moves), policy], capture_output=True, check=True).stdout
    return json.loads(printed.splitlines()[-1])


def _walk_here(moves, policy):
    world = StillWorld()
    world.clock = time
    wires = Wires(world, setattr)
    sys.modules["picamera2"] = SimpleNamespace(Picamera2=FakeCamera(ball_ahead))
    with suppress(SystemExit):
        main(["robot", "run", policy, "--max-steps", moves])
    # Each command is four writes. Going home and the release follow the moves.
    times = [moment for moment, _ in wires.sent[-4 * int(moves) - 8 : -8 : 4]]
    peak_kb = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    print(json.dumps({"moves": times, "peak_mb": peak_kb / 1024, "modules": list(sys.modules)}))


if __name__ == "__main__":
    _walk_here(*sys.argv[1:])
