"""`toddle robot evolve`, through the real drivers."""

import html
import json
import signal
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from searching import SCORE_METHODS
from wired import simulated_world

import toddle
from toddle.biped import WALKER
from toddle.biped.pi.body import FloorBody
from toddle.biped.pi.trials import Trials
from toddle.biped.robot import Robot
from toddle.biped.rules.body import tipped

SHORT = "--generations 3 --max-steps 4 --seed 0 --no-report --out run"
TINY = "--generations 1 --max-steps 1 --no-scale-observations --final-episodes 1 --seed 0 --no-report --out run"
"""For a test that needs only some finished run."""
TRIALS = 10 + 6 + 5
"""For the scaling, the tournaments and the champion's score. Choosing it takes up to eight more."""


def stored(folder="run"):
    return toddle.load_run(folder).store.table("trials")


@pytest.fixture
def wires(wire):
    """These tests are of the search's bookkeeping and not of gaits, so the physics takes its longest steps."""
    return wire(simulated_world(timestep=0.01))


@pytest.fixture
def walks(monkeypatch):
    """Lists the walks that were begun. `before[n]` is called as walk `n` begins."""

    class Walks(list):
        before = {}

    begun, walk = Walks(), Trials._walk

    def noted(self, policy, episode):
        begun.before.pop(len(begun), lambda: None)()
        begun.append(episode.reading)
        return walk(self, policy, episode)

    monkeypatch.setattr(Trials, "_walk", noted)
    return begun


def test_the_default_is_the_papers_search_and_says_how_long_it_takes(wires, cli, walks):
    walks.before[0] = lambda: signal.raise_signal(signal.SIGTERM)
    printed = cli("robot evolve --out run", status=130).err
    assert "About 323 trials to go: 55 min" in printed and "toddle resume run" in printed
    options = toddle.load_run("run").options
    wanted = {"method": "microbial", "generations": 150, "episodes": 1, "hidden": [5, 5], "final_episodes": 5}
    assert {name: options[name] for name in wanted} == wanted and options["settings"]["population"] == 20


def test_a_budget_too_small_for_one_generation_is_refused_before_any_trial(wires, cli):
    assert "--budget is 20" in cli("robot evolve --method cma --budget 20 --out run", status=2).err
    assert not wires.sent and not Path("run").exists()


def test_a_real_robots_trials_are_saved_from_python_too(wires):
    run = toddle.evolve_robot(generations=1, max_steps=1, scale_observations=False, final_episodes=1, report=False)
    assert run.folder.parent == Path("runs") and len(stored(run.folder)["name"]) >= 3


def test_resuming_with_only_a_target_is_refused_and_changes_nothing(wires, cli):
    cli(f"robot evolve {TINY}")
    before = Path("run/run.json").read_bytes()
    assert "--generations or --budget" in cli("resume run --target 500", status=2).err
    assert Path("run/run.json").read_bytes() == before


def test_a_run_from_the_walker_has_the_usual_report_and_data(wire, cli, walks):
    wires = wire(simulated_world(Robot.model_validate({"right_hip": {"low": 0, "high": 180}})))
    summary = json.loads(cli("robot evolve --from walker --generations 2 --seed 0 --out run --json").out)
    assert (summary["engine"], summary["total_episodes"], summary["champion"]["episodes"]) == ("floor", 4, 5)
    assert summary["champion"]["metrics"]["servo_changes"] > 20
    # It walks up to the wall, and is put back before that could cut a trial short.
    assert wires.beeps and min(reading.sonar_mm[0] for reading in walks) >= 600
    walker, champion = toddle.Policy.load(WALKER), toddle.Policy.load("run")
    assert champion.architecture == walker.architecture
    assert champion.task.details["reach"] == walker.task.details["reach"]
    page = html.unescape(Path("run/report.html").read_text())
    assert "Evolution on the floor" in page and "toddle robot evolve --" in page and "image/gif" not in page
    assert (
        "The policy that it started from" in page and toddle.load_run("run").store.get("origin")["returns"].min() > 200
    )
    cli("export run --table trials --out trials.csv")
    assert len(pd.read_csv("trials.csv")) == len(walks)
    assert toddle.evaluate("run", episodes=2, seed=0, workers=1)["episodes"] == 2
    assert json.loads(cli("resume run --generations 3 --no-report --json").out)["total_episodes"] == 6


@pytest.mark.parametrize("cut", [3, 13, 18, TRIALS + 1])
def test_no_finished_trial_is_lost_or_played_again(cut, wires, cli, walks):
    walks.before[cut] = lambda: signal.raise_signal(signal.SIGTERM)
    cli(f"robot evolve {SHORT}", status=130)
    before = stored()
    assert len(before["name"]) == cut and not wires.powered
    summary = json.loads(cli("resume run --no-report --json").out)
    after = stored()
    assert summary["generations"] == 3 and TRIALS <= len(set(after["name"])) == len(walks) <= TRIALS + 8
    np.testing.assert_array_equal(after["fitness"][:cut], before["fitness"])
    best = toddle.load_run("run").store.table("generations")["best"]
    np.testing.assert_array_equal(best, after["fitness"][10:16].reshape(3, 2).max(axis=1))


def test_a_signal_while_a_trial_is_saved_waits_for_it(wires, cli, monkeypatch):
    append = toddle.runs.store.Store.append

    def signalled(*arguments, **columns):
        signal.raise_signal(signal.SIGTERM)
        append(*arguments, **columns)

    monkeypatch.setattr(toddle.runs.store.Store, "append", signalled)
    cli(f"robot evolve {SHORT}", status=130)
    assert len(stored()["name"]) == 1 and not wires.powered


def test_a_flat_battery_scores_nothing_and_the_run_resumes(wires, cli, walks):
    walks.before[11] = lambda: setattr(wires, "battery", False)
    printed = cli(f"robot evolve {SHORT}", status=1).err
    assert "Charge their battery" in printed and "toddle resume run" in printed
    assert len(stored()["name"]) == 11 and not wires.powered
    wires.battery = True
    assert "About 19 trials to go" in cli("resume run --no-report").err


def test_trying_the_battery_does_not_topple_the_robot(wires):
    frozen = toddle.Policy.load(WALKER)
    trials = Trials(
        FloorBody(wires.world.robot, wires.world), wires.world.robot.limits(), moves=8, scored=True, fitness="paper"
    )
    for pose in product((-1, 1), repeat=4):
        wires.world.put_back()
        frozen.act = lambda observation, pose=pose: np.array(pose)
        fell = trials.play(frozen).metrics["fallen"]
        assert fell or not tipped(wires.world.acceleration())


def test_a_dying_echo_stops_the_run_with_nothing_scored(wires, cli, walks):
    walks.before[11] = lambda: setattr(wires, "echo", lambda distance: None)
    assert "The sonar does not answer" in cli(f"robot evolve {SHORT}", status=1).err
    assert np.isfinite(stored()["fitness"]).tolist() == [True] * 11 and not wires.powered


@pytest.mark.parametrize(("gaits", "status"), [(1, 0), (2, 1)])
def test_a_gait_that_always_loses_the_echo_ranks_last(gaits, status, wires, cli, walks):
    def deafen():
        end = wires.pings + 3
        wires.echo = lambda distance: None if wires.pings <= end else distance

    walks.before.update(dict.fromkeys(range(10, 10 + 3 * gaits), deafen))
    cli(f"robot evolve {SHORT}", status)
    assert np.isnan(stored()["fitness"]).nonzero()[0].tolist() == [10]


def test_one_false_echo_is_never_scored(wires, cli):
    wires.echo = lambda distance: distance - 900 * (wires.pings % 5 == 0 and distance > 1100)
    cli(f"robot evolve {SHORT}")
    assert np.abs(stored()["sonar_gain_mm"]).max() < 200


def test_after_a_fall_it_beeps_and_waits_for_a_still_robot(wires, cli, walks):
    def knock_over():
        wires.world.held, start, world = np.array([0, 0, 9.8]), wires.world.clock.monotonic(), wires.world

        def carried():
            waited = world.clock.monotonic() - start
            assert not (5 < waited < 30 and wires.powered)
            return steady() + (waited < 30) * np.array([0, np.sin(3 * waited), 0])

        steady, world.acceleration = world.acceleration, carried

    walks.before[10] = knock_over
    assert "The robot has fallen. Stand it up" in cli(f"robot evolve {SHORT}").err
    assert (stored()["fallen"][10], stored()["fitness"][10]) == (1, 0) and wires.beeps


def test_a_changed_robot_file_is_refused_on_resuming(wires, cli):
    cli(f"robot evolve {TINY}")
    Path("robot.toml").write_text(Robot.model_validate({"left_hip": {"home": 92}}).toml())
    assert "--from this one" in cli("resume run --generations 4", status=2).err
    cli(f"robot evolve {TINY}2 --from run")


@pytest.mark.parametrize("method", [name for name in SCORE_METHODS if name != "grid"])
def test_any_searcher_can_be_rehearsed(method):
    options = {"generations": 2, "max_steps": 1, "hidden": (), "scale_observations": False, "final_episodes": 1}
    settings = {"guesses": 4, "population": 4} if method in ("ars", "cma", "es", "pgpe") else {}
    run = toddle.evolve_robot(rehearse=True, method=method, settings=settings, seed=0, **options)
    assert run.summary["method"] == method and abs(run.summary["champion"]["score"]) < 100
    assert not list(Path().iterdir())


def test_a_rehearsal_resumes_as_one_and_its_report_says_so(cli, monkeypatch, blank_figures):
    monkeypatch.setattr("toddle.biped.commands.rig.pi_parts", None)
    cli(f"robot evolve --rehearse {TINY}")
    assert "This is a rehearsal" in cli("resume run --generations 2 --no-report").err
    cli("report run")
    page = Path("run/report.html").read_text()
    assert "This was a rehearsal" in page and "--rehearse" in page and "image/gif" not in page
