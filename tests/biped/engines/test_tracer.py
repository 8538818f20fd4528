"""The biped on the native engine, against real MuJoCo. A seed gives both the same body and the same noise."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import TransformReward

from toddle.biped import WALKER
from toddle.biped.engines.tracer import LaneBody
from toddle.core.randomness import Stream, derive
from toddle.engines.audited.returns import distance
from toddle.engines.base import Batch, Outcome
from toddle.engines.choose import open_engine
from toddle.engines.compiled.environments import CompiledEnvironments
from toddle.experiments.champion import fresh_batch
from toddle.policy.architecture import Architecture
from toddle.policy.policy import Policy
from toddle.policy.priors import Guesses
from toddle.tasks.resolve import resolve_task

PAPER, WALK = "toddle/Biped-v0", "toddle/BipedWalk-v0"
OTHER_ROBOT = "[room]\nahead_mm = 500\n[frame]\nbox_mass_g = 900\n[servos]\nvoltage = 6.0"


@pytest.fixture(scope="module")
def engines(tmp_path_factory):
    """The paper's task has another robot and time step, and a wall within reach."""
    (file := tmp_path_factory.mktemp("robot") / "robot.toml").write_text(OTHER_ROBOT)
    tasks = resolve_task(WALK), resolve_task(PAPER, {"robot": str(file), "timestep": 0.0075}, max_steps=40)
    with open_engine(tasks[0], "auto", 2) as walk, open_engine(tasks[1], "auto", 1) as paper:
        yield {WALK: walk, PAPER: paper}


def guesses(count, **options):
    network = Architecture(inputs=7, outputs=4, **options)
    return Batch(network, Guesses(network, "normal", 1.0, 3, range(count)), derive(3, range(count)), 1, metrics=True)


def both_ways(engine, batch):
    return [engine.play(replace(batch, real=real)) for real in (False, True)]


@pytest.mark.parametrize("name", [PAPER, WALK])
def test_random_networks_play_the_real_episodes(engines, name):
    engine = engines[name]
    assert (engine.name, engine.audit.agrees) == ("native", True)
    compiled, real = both_ways(engine, guesses(200, hidden=(5,)))
    assert distance(compiled.returns, real.returns, 1e-4) <= 0.04
    assert compiled.metrics.keys() == real.metrics.keys()
    # The rest have drifted apart, as real episodes do from starts that differ by as little.
    for metric, values in real.metrics.items():
        assert np.isclose(compiled.metrics[metric], values, rtol=0, atol=0.05).mean() > 0.65, metric
    assert (compiled.steps == real.steps).mean() > 0.9
    fallen = compiled.metrics["fallen"] == 1
    assert fallen.any() and (compiled.returns[fallen] == 0).all()


def test_the_walker_stops_when_its_sonar_nears_the_wall(engines):
    compiled, real = both_ways(engines[PAPER], fresh_batch(Policy.load(WALKER), 0, Stream.EVALUATION, 1))
    assert compiled.steps == real.steps < 40 and not compiled.metrics["fallen"].any()
    assert compiled.returns == pytest.approx(real.returns, abs=3.1)


def test_a_robot_that_is_thrown_at_a_wall_bounces_as_in_mujoco(engines):
    traced = engines[WALK].traced
    traced.env.reset(seed=5)
    physics = traced.env.unwrapped.body.physics
    physics.qpos[0, 1], physics.qvel[0, 1] = 0.645, 0.8
    before = traced.read_state()
    traced.env.step(np.zeros(4))
    compiled = CompiledEnvironments(traced.dynamics, 1)
    compiled.restore(before, seeds=5, lengths=0)
    compiled.step(np.zeros((1, 4)))
    qpos = np.ravel(compiled.state(11))
    assert qpos == pytest.approx(physics.qpos[0], abs=1e-4)
    # Friction alone would stop it at 0.70 m.
    assert traced.env.unwrapped.body.poses[0, :, 1].max() < 0.68


def test_the_mirrored_walker_scores_and_observes_as_it_really_does(engines):
    batch = replace(fresh_batch(Policy.load(WALKER), 0, Stream.EVALUATION, 48), moments=True)
    compiled, real = both_ways(engines[WALK], batch)
    assert compiled.returns.mean() == pytest.approx(real.returns.mean(), rel=0.01) and real.returns.mean() > 200
    assert np.median(np.abs(compiled.returns - real.returns)) < 0.01
    assert compiled.observed == pytest.approx(real.observed, rel=0.02, abs=5)


def test_neighbours_and_threads_change_nothing(engines):
    batch, engine = guesses(70, hidden=(5,)), engines[WALK]
    whole, parts = engine.play(batch), Outcome.join([engine.play(batch[:3]), engine.play(batch[3:])])
    assert (whole.returns == parts.returns).all() and (whole.steps == parts.steps).all()


def test_a_broken_network_is_a_failure(engines):
    batch = guesses(2, hidden=(5,))
    genomes = batch.drawn() * [[np.nan], [1]]
    assert np.isnan(engines[WALK].play(replace(batch, genomes=genomes)).returns[:, 0]).tolist() == [True, False]


def test_the_audit_refuses_lanes_whose_bodies_are_of_another_version(monkeypatch):
    build = LaneBody.__init__
    monkeypatch.setattr(LaneBody, "__init__", lambda body, *arguments: build(body, *arguments[:3], 2))
    with open_engine(resolve_task(WALK, {"body_version": 1}), "auto", 1) as engine:
        assert engine.name == "mujoco" and "failed the audit: after step" in engine.reason


def test_a_wrapped_biped_is_played_by_its_real_environment():
    task = resolve_task(lambda: TransformReward(gymnasium.make(WALK), lambda reward: -reward), max_steps=2)
    with open_engine(task, "auto", 1) as engine:
        assert engine.name == "gym" and "it wraps or changes the biped" in engine.reason
