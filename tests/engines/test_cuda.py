"""What only the cuda engine can get wrong."""

import math
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from loky import ProcessPoolExecutor
from native_tasks import Echo
from ordinary_envs import Parking, Trading
from ptx import write_ptx

import toddle
from toddle.core.randomness import derive
from toddle.engines.base import Batch
from toddle.engines.choose import open_engine
from toddle.engines.compiled import warp
from toddle.policy.architecture import Architecture
from toddle.policy.priors import Guesses
from toddle.policy.scaling import Scaling
from toddle.tasks.resolve import resolve_task

pytest.importorskip("numba_cuda")


class Mortal(Echo):
    """Starts at a random time and ends by chance, so that no two episodes are alike."""

    max_steps = 4

    def reset(self, random):
        return random.uniform(0, 6), 0.0

    def step(self, state, action, random):
        following, reward, _ = super().step(state, action, random)
        return following, reward, random.random() < 0.4


networks = st.builds(
    Architecture,
    inputs=st.just(3),
    outputs=st.just(2),
    hidden=st.lists(st.integers(1, 70), min_size=1, max_size=3),
    activation=st.sampled_from(["tanh", "relu", "linear"]),
    bias=st.booleans(),
    recurrent=st.sampled_from(["none", "output", "elman"]),
    stochastic=st.booleans(),
)


@settings(max_examples=8)
@given(networks, st.integers(1, 40))
@example(Architecture(inputs=3, outputs=2, hidden=(64, 64)), 20)
@example(Architecture(inputs=3, outputs=2, hidden=(97, 65), bias=False, recurrent="output"), 33)
@example(Architecture(inputs=3, outputs=2, hidden=(66, 7), recurrent="elman"), 32)
def test_a_warp_plays_episodes_of_any_length_as_the_native_engine_does(network, episodes):
    assume(network.size <= 10_000)
    task, scaling = resolve_task(Mortal), Scaling(*np.random.default_rng(0).uniform(0.2, 1, (2, 2, 3)))
    genomes = Guesses(network, "xavier-normal", 1.0, 0, range(2))
    batch = Batch(network, genomes, derive(0, range(2)), episodes, scaling, moments=True, metrics=True)
    with pytest.MonkeyPatch.context() as patch, open_engine(task, "cuda", 1) as engine:
        patch.setattr(warp, "_MOST_LONE_GENES", 0)
        assert warp.shared_floats(network)
        played, fewer = engine.play(batch), engine.play(replace(batch[1:], episodes=(episodes + 1) // 2))
    with open_engine(task, "native", 1) as engine:
        expected = engine.play(batch)
    np.testing.assert_array_equal(played.steps, expected.steps)
    np.testing.assert_allclose(played.returns, expected.returns, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(played.observed, expected.observed, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(played.metrics["last"], expected.metrics["last"], rtol=1e-4, atol=1e-4)
    np.testing.assert_array_equal(fewer.returns, played.returns[1:, : (episodes + 1) // 2])


@pytest.mark.parametrize("limit", ["_LAUNCH_COST", "_LAUNCH_FLOATS"])
def test_cutting_a_batch_into_launches_changes_no_result(limit, monkeypatch):
    network = Architecture(inputs=3, outputs=2)
    guessed = Batch(network, Guesses(network, "normal", 1.0, 0, range(5)), derive(0, range(5)), 3, metrics=True)
    with open_engine(resolve_task(Mortal), "cuda", 1) as engine:
        whole = engine.play(guessed)
        two_genomes = 2.5 * engine.worst_cost(network, 3) if limit == "_LAUNCH_COST" else 2 * (network.size + 6)
        monkeypatch.setattr(f"toddle.engines.compiled.cuda.{limit}", two_genomes)
        for batch in guessed, replace(guessed, genomes=guessed.drawn()):
            cut = engine.play(batch)
            np.testing.assert_equal((cut.returns, cut.steps, cut.metrics), (whole.returns, whole.steps, whole.metrics))


def test_a_network_past_the_limit_is_refused_before_a_folder_is_made(tmp_path):
    with pytest.raises(toddle.InputError, match=r"17,410 parameters.*up to 10,000"):
        toddle.guess("CartPole-v0", hidden=(128, 128), engine="cuda", out=tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_a_task_past_the_limit_is_refused_before_a_folder_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr("toddle.engines.compiled.cuda._MOST_INSTRUCTIONS", 10)
    with pytest.raises(toddle.InputError, match=r"instructions.*up to 10\. Use --engine native"):
        toddle.guess("CartPole-v0", engine="cuda", out=tmp_path / "run")
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def ptx():
    """Compile in a process of its own, because this one may have chosen the simulator."""
    with ProcessPoolExecutor(1, env={"NUMBA_ENABLE_CUDASIM": "0"}) as process:
        yield lambda *arguments: process.submit(write_ptx, *arguments).result()


@pytest.mark.parametrize("capability", [(7, 5), (12, 0)], ids=str)
def test_a_wide_kernel_compiles_for_a_gpu_and_loads_its_hidden_weights_once(ptx, capability):
    code = ptx(capability, "MountainCar-v0", (64, 64))
    before_the_first_step, steps = code.split("vote.sync.ballot", 1)
    assert len(re.findall(r"ld\.global\.[fb]32", before_the_first_step)) == 2 * (2 + 1) + 2 * (64 + 1)
    assert steps.count("ld.global") == math.ceil((64 + 1) * 3 / 4)  # the output layer
    assert "ld.shared" in steps
    assert not re.search(r"\.local|\.f64|\bcall\b", code)


def test_a_small_kernel_compiles_for_a_gpu_in_float32_with_quick_division(ptx):
    code = ptx((9, 0), "Acrobot-v1", (4, 4))
    assert set(re.findall(r"div\.(\w+)\.ftz", code)) == {"approx"}
    assert not re.search(r"\.shared|\.local|\.f64|\bcall\b", code)


@pytest.mark.parametrize("task", [Parking, Trading, "InvertedPendulum-v5"])
def test_nvidias_compiler_takes_float64_tables_and_physics(ptx, task):
    assert ".rn.f64" in ptx((9, 0), task)
