"""`toddle robot run`, through the real drivers."""

import json
import os
import signal
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from exported import random_policy
from gpiozero import InputDevice, OutputDevice
from gpiozero.pins.mock import MockFactory, MockTriggerPin
from gymnasium.spaces import Box, Discrete
from wired import StillWorld, simulated_distance, simulated_world, walk_in_real_time

import toddle
from toddle.biped import WALKER
from toddle.biped.pi.hardware import Sonar
from toddle.biped.robot import Robot

ODD = Robot.model_validate(
    {
        "left_hip": {"channel": 9, "home": 60, "low": 0, "high": 180, "direction": -1},
        "right_ankle": {"channel": 15, "home": 130, "low": 95, "high": 170, "direction": -1},
        "servos": {"address": 0x41, "shortest_pulse_us": 500, "longest_pulse_us": 2500},
        "accelerometer": {"address": 0x69, "axes": ["-z", "x", "-y"], "standing": [9.3, -0.6, 0.5]},
        "pins": {"trigger": 5, "echo": 6, "buzzer": 13},
    }
)
LYING = np.array([0, 9.8, 0])


def walker_that_calls(action, move):
    """The walker, which calls `action` before one of its moves."""
    policy, moves = toddle.Policy.load(WALKER), count()
    act = policy.act

    def acting(observation):
        if next(moves) == move:
            action()
        return act(observation)

    policy.act = acting
    return policy


@pytest.mark.parametrize("robot", [Robot(), ODD], ids=["default", "wired otherwise"])
def test_the_walker_goes_as_far_through_the_drivers(robot, wire):
    wired_mm, simulated_mm = [], []
    for seed in range(5):
        wires = wire(simulated_world(robot, seed))
        assert toddle.run_robot("walker")["ended_by"] == "moves"
        assert not wires.powered and wires.accelerometer.registers[0x1A] & 7 == 4  # the 21 Hz filter
        wired_mm.append(wires.world.body.truth()["distance_mm"][0])
        simulated_mm.append(simulated_distance(seed))
    assert np.mean(wired_mm) >= 0.85 * np.mean(simulated_mm) > 170


def test_limits_hold_whatever_the_policy_wants(wire):
    wires = wire(simulated_world(Robot.model_validate({"left_hip": {"low": 70}, "right_hip": {"high": 160}})))
    wires.world.held = np.array([9.81, 0, 0])
    wild = random_policy(Box(-1, 1, (7,)), Box(-1, 1, (4,)), scaled=False)
    for bias, extreme in ((1, [120, 120, 150, 120]), (-1, [90, 60, 60, 60])):
        wild.genome[:] = [0] * 28 + [bias] * 4
        wires.sent.clear()
        toddle.run_robot(wild)
        sent = bias * np.array([degrees for _, degrees in wires.sent], float)
        np.testing.assert_allclose(bias * np.nanmax(sent, axis=0), extreme, atol=1)


def test_the_beat_does_not_drift(wires):
    clock, policy, times = wires.world.clock, toddle.Policy.load(WALKER), []
    wires.world.held, act = np.array([9.81, 0, 0]), policy.act
    wires.echo = lambda distance: None if wires.pings % 7 == 0 else distance

    def slowly(observation):
        times.append(clock.monotonic())
        clock.sleep(0.02)
        return act(observation)

    policy.act = slowly
    toddle.run_robot(policy, max_steps=100)
    np.testing.assert_allclose(np.diff(times[1:]), [0.3] * 98)


def test_a_late_move_still_gets_its_whole_time(wires):
    toddle.run_robot(walker_that_calls(lambda: wires.world.clock.sleep(1), move=5))
    assert np.diff(np.unique([moment for moment, _ in wires.sent]))[2:].min() > 0.299


def test_a_fall_stops_the_walk_and_a_jolt_does_not(wires):
    walked = toddle.run_robot(walker_that_calls(lambda: setattr(wires.world, "held", LYING), move=3))
    assert (walked["ended_by"], walked["moves"], walked["fitness"], wires.powered) == ("fall", 4, 0, False)

    def jolt():
        steady, end = wires.world.acceleration, wires.world.clock.monotonic() + 0.35
        wires.world.acceleration = lambda: LYING if wires.world.clock.monotonic() < end else steady()

    assert toddle.run_robot(walker_that_calls(jolt, move=3))["ended_by"] == "moves"
    assert wires.beeps == 1  # it was still down from the first walk


def test_a_near_wall_stops_the_walk(wire):
    wires = wire(simulated_world(Robot.model_validate({"room": {"ahead_mm": 500}})))
    assert toddle.run_robot("walker", max_steps=200)["ended_by"] == "wall"
    assert 40 < wires.world.ping() < 200 and not wires.powered


def test_with_no_wall_in_range_it_walks_unmeasured(wires, cli):
    wires.echo = lambda distance: np.inf
    assert cli("robot run walker").out.startswith("Made 20 moves.\nIt was not measured: no wall was in range")


def test_nobody_comes(wire):
    wires = wire(StillWorld())
    wires.world.acceleration = lambda: LYING
    with pytest.raises(toddle.RunError, match=r"not made ready in 10 minutes. The robot has fallen"):
        toddle.run_robot("walker")
    assert 100 < wires.beeps <= 120 and wires.sent[-1][0] < 2 and not wires.powered


def test_a_glitch_on_the_bus_changes_nothing(wire):
    wire(simulated_world())
    clean = toddle.run_robot("walker")
    wires, transfers = wire(simulated_world()), count()
    wires.bus.glitch = lambda address: next(transfers) % 7 < 2
    assert toddle.run_robot("walker") == clean


def outage(wires, seconds, chip):
    end = wires.world.clock.monotonic() + seconds
    wires.bus.glitch = lambda address: address == chip and wires.world.clock.monotonic() < end


def silence(wires, pings, heard=None):
    end = wires.pings + pings
    wires.echo = lambda distance: heard if wires.pings <= end else distance


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda wires: outage(wires, 0.5, 0x68), "accelerometer at 0x68 failed"),
        (lambda wires: outage(wires, 0.5, 0x40), "servo driver at 0x40 failed"),
        (lambda wires: wires.driver.power_on(), "forgot its settings"),
        (lambda wires: wires.accelerometer.power_on(), "as when the supply dips"),
        (lambda wires: silence(wires, 3), "sonar does not answer"),
        (lambda wires: silence(wires, 1, heard=50), "a wall that is not there"),
    ],
)
def test_a_passing_fault_repeats_the_trial(fault, message, wires, capsys):
    walked = toddle.run_robot(walker_that_calls(lambda: fault(wires), move=5))
    assert walked["moves"] == 20 and walked["metrics"]["servo_changes"] > 20 and not wires.powered
    printed = capsys.readouterr().err
    assert message in printed and printed.count("Trying again") == 1


@pytest.mark.parametrize("move", [None, 5], ids=["from the start", "in mid-walk"])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda wires: outage(wires, np.inf, 0x68), "accelerometer at 0x68 failed .* SDA on GPIO2"),
        (lambda wires: silence(wires, np.inf), "TRIG on GPIO16, and ECHO through its divider on GPIO12"),
        (lambda wires: setattr(wires, "echo", lambda distance: 300 + 100 * (wires.pings % 5)), "do not agree"),
    ],
)
def test_a_lasting_fault_is_named_and_the_servos_released(fault, message, move, wires):
    if move is None:
        fault(wires)
    with pytest.raises(toddle.RunError, match=message):
        toddle.run_robot(walker_that_calls(lambda: fault(wires), move))
    assert wires.sent and not wires.powered and wires.world.clock.monotonic() < 15


def test_a_dead_bus_says_to_switch_off(wires):
    with pytest.raises(toddle.RunError, match="may still be powered: switch their supply off"):
        toddle.run_robot(walker_that_calls(lambda: outage(wires, np.inf, 0x40), move=5))


def test_an_error_in_the_policy_releases_the_servos(wires):
    with pytest.raises(ZeroDivisionError):
        toddle.run_robot(walker_that_calls(lambda: 1 / 0, move=5))
    assert not wires.powered


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP"])
def test_a_signal_releases_the_servos_however_often_it_comes(name, wires, cli):
    stop = getattr(signal, name)
    before = signal.signal(stop, lambda *_: pytest.fail("the signal was not handled"))
    handler = signal.getsignal(stop)
    wires.bus.glitch = lambda address: wires.world.clock.monotonic() > 3 and signal.raise_signal(stop)
    try:
        cli("robot run walker", status=130)
        assert signal.getsignal(stop) is handler or stop == signal.SIGTERM
    finally:
        signal.signal(stop, before)
    assert not wires.powered and wires.world.clock.monotonic() < 3.5


def test_a_closed_terminal_stops_the_command_without_an_error():
    ours, theirs = os.openpty()
    words = [sys.executable, "-m", "toddle", "robot", "evolve", "--rehearse", "--seed", "0", "--no-report"]
    # No signal is sent, as when a message meets the closed terminal before the shell has passed the hang-up on.
    with subprocess.Popen(words, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        os.read(ours, 1)
        os.close(ours)
    assert process.returncode == 130


def test_under_nohup_a_hang_up_is_ignored(wires):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        assert toddle.run_robot(walker_that_calls(lambda: signal.raise_signal(signal.SIGHUP), move=5))["moves"] == 20
    finally:
        signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize(("inputs", "actions"), [(6, Box(-1, 1, (4,))), (7, Box(-1, 1, (3,))), (7, Discrete(4))])
def test_a_policy_for_another_task_is_refused_before_anything_moves(inputs, actions, wires):
    with pytest.raises(toddle.InputError, match=r"Toy-v0"):
        toddle.run_robot(random_policy(Box(-1, 1, (inputs,)), actions))
    assert not wires.sent


@pytest.mark.parametrize("text", [None, "", "frame.box_mass_g = 610", "left_hip = {home = 90, low = 45, high = 135}"])
def test_an_uncalibrated_robot_is_not_driven(text, wires, cli):
    Path("robot.toml").unlink() if text is None else Path("robot.toml").write_text(text)
    for command in ("run walker", "evolve"):
        assert "toddle robot calibrate" in cli(f"robot {command}", status=2).err
    assert not wires.sent and not Path("runs").exists()


def test_a_computer_with_no_bus_is_pointed_to_the_rehearsal(wires, cli, monkeypatch):
    monkeypatch.delattr("board.I2C")
    assert "--rehearse" in cli("robot run walker", status=2).err
    Path("robot.toml").unlink()
    walked = json.loads(cli("robot run walker --rehearse --seed 3 --json").out)
    assert walked["metrics"]["distance_mm"] == pytest.approx(simulated_distance(3), rel=0.15)


def test_the_sonar_times_an_echo_from_another_thread():
    pins = MockFactory()
    pins.pin(16, pin_class=MockTriggerPin, echo_pin=pins.pin(12), echo_time=0.005)
    with OutputDevice(16, pin_factory=pins) as trigger, InputDevice(12, pin_factory=pins) as echo:
        sonar = Sonar(trigger, echo, time)
        # A sleep is never short, but on a busy machine it can be long.
        assert 857 < min(sonar.ping() for _ in range(5)) < 4000


def test_a_real_process_is_light_and_keeps_the_beat():
    Path("robot.toml").write_text(Robot().toml())
    walk = walk_in_real_time(moves=6)
    assert walk["peak_mb"] < 100 and not {"numba", "mujoco", "matplotlib"} & set(walk["modules"])
    # How late the moves come depends on the machine, and is for the benchmark.
    assert walk["moves"][-1] - walk["moves"][0] > 5 * 0.3 - 0.05
