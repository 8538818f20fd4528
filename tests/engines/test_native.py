"""What only lanes and threads can get wrong."""

import os
import signal
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from native_tasks import Noise

from toddle.core.randomness import derive
from toddle.engines.base import Batch
from toddle.engines.choose import open_engine
from toddle.engines.compiled import burst
from toddle.engines.compiled.native import _parts
from toddle.policy.architecture import Architecture
from toddle.policy.priors import Guesses
from toddle.tasks.resolve import resolve_task


def batch_for(task, count, episodes, hidden=()):
    network = Architecture(inputs=task.observation_space.size, outputs=task.action_space.size, hidden=hidden)
    return Batch(network, Guesses(network, "normal", 1.0, 0, range(count)), derive(0, range(count)), episodes)


@pytest.mark.parametrize("hidden", [(4, 4), (30, 30)])
@pytest.mark.parametrize(("name", "count", "episodes"), [("Acrobot-v1", 60, 7), ("CartPole-v1", 2, 3000)])
def test_bit_identical_across_lane_counts_threads_and_burst_lengths(name, count, episodes, hidden, monkeypatch):
    task = resolve_task(name)
    batch, outcomes = replace(batch_for(task, count, episodes, hidden), moments=True), []
    for width, workers, steps in [(4, 1, 4096), (16, 3, 7), (64, 2, 4096)]:
        monkeypatch.setattr(burst, "_width", lambda *_, width=width: width)
        monkeypatch.setattr(burst, "_MOST_STEPS", steps)
        with open_engine(task, "native", workers) as engine:
            outcome = engine.play(batch)
        outcomes.append((outcome.returns, outcome.steps, outcome.observed))
    np.testing.assert_equal(outcomes[1:], [outcomes[0]] * 2)


@settings(max_examples=200)
@given(st.integers(1, 3000), st.integers(1, 300), st.integers(1, 9), st.sampled_from([4, 16, 64]))
def test_parts_cover_every_episode_once(count, episodes, threads, width):
    covered = np.zeros((count, episodes), int)
    for genomes, first, last in _parts(count, episodes, threads, width):
        covered[genomes, first:last] += 1
        assert genomes.start < genomes.stop
        assert first < last
    assert (covered == 1).all()


class Tenths(Noise):
    def step(self, state, action, random):
        return state, 0.1, False


def test_a_very_long_episode_keeps_its_length_and_its_sum():
    task = resolve_task(Tenths, max_steps=2**24 + 5)
    with open_engine(task, "native", 1) as engine:
        outcome = engine.play(batch_for(task, 1, 1))
    assert outcome.steps[0] == 2**24 + 5
    assert outcome.returns[0, 0] == pytest.approx(0.1 * (2**24 + 5), rel=1e-6)


def test_ctrl_c_does_not_wait_for_the_episodes():
    """These would take days."""
    task = resolve_task(Tenths, max_steps=2_000_000_000)
    with open_engine(task, "native", 2) as engine:
        batch = batch_for(task, 100_000, 20)
        engine.prepare(batch)
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            engine.play(batch)
        signal.signal(signal.SIGINT, previous)


def test_compiling_is_announced_and_happens_again_only_when_the_cache_is_damaged(tmp_path):
    def compiles():
        command = [sys.executable, "-c", "import toddle; toddle.guess('CartPole-v0', samples=5)"]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return (
            "Compiling" in subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stderr
        )

    assert compiles()
    files = list(tmp_path.rglob("*play*.nb?"))
    assert files
    for file in files:
        file.write_bytes(file.read_bytes()[:40])
    assert [compiles(), compiles()] == [True, False]
