"""The mujoco engine against the Gymnasium environments, which play one robot at a time."""

import numpy as np
import pytest

from toddle.biped.engines import mujoco
from toddle.biped.simulation.variation import draw_variation, sensor_noise
from toddle.core.errors import InputError
from toddle.core.randomness import derive
from toddle.engines.base import Batch, Outcome
from toddle.engines.choose import open_engine
from toddle.policy.architecture import Architecture
from toddle.policy.inputs_outputs import perturb_by_seed
from toddle.policy.scaling import Scaling
from toddle.tasks.resolve import resolve_task


def batch_for(task, genomes=5, episodes=2, mirror=False, **network):
    random, mirror = np.random.default_rng(0), task.spec.details["mirror"] if mirror else None
    network = Architecture(inputs=7, outputs=4, mirror=mirror, **network)
    scaling = Scaling(np.float32([0, 0, 0, 0, 9.8, 0, 0]), np.float32(random.uniform(0.03, 0.3, (genomes, 7))))
    weights, keys = random.normal(size=(genomes, network.size)), np.arange(genomes, dtype=np.uint64)
    return Batch(network, weights, keys, episodes, scaling, moments=True, metrics=True)


def play(task, batch, engine="mujoco", workers=1):
    with open_engine(task, engine, workers) as opened:
        return opened.play(batch)


def numbers(outcome):
    return np.hstack(
        [outcome.returns, outcome.steps[:, None], outcome.observed, *dict(sorted(outcome.metrics.items())).values()]
    )


@pytest.mark.parametrize(
    ("name", "network"),
    [
        ("toddle/Biped-v0", {"hidden": (5, 5)}),
        ("toddle/BipedWalk-v0", {"hidden": (4,), "recurrent": "elman", "mirror": True}),
        ("toddle/BipedWalk-v0", {"stochastic": True}),
    ],
)
def test_it_plays_the_same_episodes_as_the_environment(name, network):
    task = resolve_task(name)
    batch = batch_for(task, **network)
    ours, theirs = play(task, batch), play(task, batch, "gym")
    assert set(ours.metrics) == set(theirs.metrics) >= {"distance_mm", "fallen"}
    assert numbers(ours) == pytest.approx(numbers(theirs), rel=1e-9, abs=1e-9)


def test_threads_chunks_and_neighbours_change_nothing(monkeypatch):
    task = resolve_task("toddle/BipedWalk-v0")
    batch = batch_for(task, genomes=16, stochastic=True)
    whole = play(task, batch, workers=2)
    assert 0 < whole.metrics["fallen"].mean() < 1
    monkeypatch.setattr(mujoco, "ROBOTS_PER_WORKER", 3)
    with open_engine(task, "mujoco", 1) as engine:
        late, early = engine.play(batch[5:]), engine.play(batch[:5])
    assert (numbers(Outcome.join([early, late])) == numbers(whole)).all()


@pytest.mark.parametrize("name", ["toddle/Biped-v0", "toddle/BipedWalk-v0"])
def test_a_diverged_simulation_or_a_broken_network_is_a_failure(name):
    task = resolve_task(name, max_steps=3)
    batch = batch_for(task, genomes=3, episodes=1)
    batch.genomes[0, 0] = np.nan
    with open_engine(task, "mujoco", 1) as engine:
        engine._body.physics.expand("opt.gravity")[1] = 0, 0, -1e12
        outcome = engine.play(batch)
    assert np.isnan(outcome.returns[:, 0]).tolist() == [True, True, False]
    assert outcome.observed[:, 0].tolist() == [0, 0, 3]


def test_it_is_the_bipeds_real_engine_and_refuses_other_tasks():
    with open_engine(resolve_task("toddle:toddle/Biped-v0"), "auto", 1, real=True) as engine:
        assert engine.name == "mujoco"
    with pytest.raises(InputError, match="only toddle/Biped-v0"):
        open_engine(resolve_task("CartPole-v1"), "mujoco", 1)


def test_the_robot_file_is_read_once(tmp_path):
    (file := tmp_path / "robot.toml").write_text("[frame]\nbox_mass_g = 1000")
    task = resolve_task("toddle/BipedWalk-v0", {"robot": str(file)})
    file.unlink()
    with open_engine(task, "mujoco", 1) as engine:
        assert engine._body.model.body("box").mass == pytest.approx(1.11)


def test_random_actions_are_unrelated_to_the_body_that_a_seed_draws():
    seeds, space = derive(0, range(2000)), resolve_task("toddle/BipedWalk-v0").action_space
    noise = [perturb_by_seed(space, np.zeros((2000, 4)), seeds, move) for move in range(20)]
    body = np.hstack([*draw_variation(seeds, varied=True), sensor_noise(seeds, 0)])
    assert np.abs(np.corrcoef(np.hstack(noise).T, body.T)[:80, 80:]).max() < 0.12
