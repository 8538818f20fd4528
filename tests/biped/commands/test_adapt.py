"""`toddle robot adapt`, through the real drivers."""

import html
import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from wired import simulated_world

import toddle
from toddle.analysis.scores import METRIC
from toddle.biped import WALKER
from toddle.biped.commands import adapt
from toddle.biped.pi.trials import Trials
from toddle.biped.robot import Robot
from toddle.experiments.archive import Archive, archive_arrays
from toddle.search.map_elites import MeasureGrid

SHORT = "robot adapt map.npz --seed 0 --final-episodes 1 --out run"


def misleading_map(**task):
    """It claims most for a gait that stands still. Only its last elite, the shipped walker, walks."""
    walker = toddle.Policy.load(WALKER)
    walker.task = walker.task.model_copy(update={"max_steps": 8, **task})
    genomes = np.outer([0, 0, 0, 1], walker.genome)
    claimed, grid = np.array([[130.0], [125], [120], [100]]), MeasureGrid(np.array([20]), np.array([[0.0, 1]]))
    return Archive(archive_arrays(genomes, claimed, {"use": np.array([0, 0.05, 0.1, 1])}, ["use"], grid), walker)


@pytest.fixture(autouse=True)
def _map_file(_in_an_empty_folder):
    toddle.write_export(misleading_map(), "map.npz")


def trials():
    return toddle.load_run("run").store.table("trials")


def test_it_finds_the_gait_that_works_and_stops_early(wires, cli):
    summary = json.loads(cli(f"{SHORT} --json").out)
    assert (summary["elite"], summary["stopped_by"], summary["falls"]) == (3, "converged", 0)
    assert summary["total_episodes"] == 5 == len(trials()["elite"]) - summary["selection_episodes"] - 1
    assert trials()["elite"][0] == 0
    assert summary["champion"]["score"] > 60 and not wires.powered
    np.testing.assert_array_equal(toddle.Policy.load("run").genome, toddle.Policy.load(WALKER).genome)
    page = html.unescape(Path("run/report.html").read_text())
    assert "elite 3 suits this robot best" in page and "--seed 0 --final-episodes 1 map.npz" in page


def test_the_walker_is_handed_back_if_no_gait_of_the_map_beats_it():
    Path("tall.toml").write_text("[frame]\nleg_mm = 95\nbox_balance_mm = 100\n")
    run = toddle.adapt_robot(rehearse=True, robot="tall.toml", seed=41, quiet=True)
    champion = run.summary["champion"]
    assert run.summary["elite"] is None and champion["score"] > 170 and not champion["metrics"]["fallen"]
    np.testing.assert_array_equal(run.policy.genome, toddle.Policy.load(WALKER).genome)


def test_a_champion_that_falls_as_it_is_scored_gives_way(monkeypatch):
    scored, play = [], adapt.play_champion

    def falling_at_first(store, policy, *arguments):
        played = yield from play(store, policy, *arguments)
        scored.append(policy.genome)
        return played | {f"{METRIC}fallen": np.array([float(len(scored) == 1)])}

    monkeypatch.setattr(adapt, "play_champion", falling_at_first)
    run = toddle.adapt_robot(rehearse=True, trials=2, final_episodes=1, seed=0, quiet=True)
    assert [np.array_equal(run.policy.genome, genome) for genome in scored] == [False, True]


def test_a_stopped_run_resumes_without_its_map_and_repeats_no_trial(wires, cli, monkeypatch):
    walks, walk = [], Trials._walk

    def stopped_at_the_third(*arguments):
        walks.append(None)
        if len(walks) == 3:
            signal.raise_signal(signal.SIGTERM)
        return walk(*arguments)

    monkeypatch.setattr(Trials, "_walk", stopped_at_the_third)
    assert "toddle resume run" in cli(f"{SHORT} --trials 3 --no-report", status=130).err
    before = trials()["fitness"]
    assert len(before) == 2 and not wires.powered and Path("run/policy.json").exists()
    Path("map.npz").unlink()
    assert json.loads(cli("resume run --no-report --json").out)["total_episodes"] == 3
    assert len(walks) == 1 + len(trials()["name"]) == 1 + len(set(trials()["name"]))
    assert trials()["fitness"][:2].tolist() == before.tolist()
    assert "--budget" in cli("resume run --generations 9", status=2).err
    assert json.loads(cli("resume run --budget 4 --no-report --json").out)["total_episodes"] == 4
    Path("robot.toml").write_text(Robot.model_validate({"left_hip": {"home": 92}}).toml())
    assert "have changed" in cli("resume run --budget 5", status=2).err


def test_no_gait_takes_a_servo_past_this_robots_limits(wire, cli):
    narrow = Robot.model_validate({"left_hip": {"low": 80}})
    world = simulated_world(narrow)
    drive, sent = world.drive, []
    world.drive = lambda degrees: (sent.append(degrees[0]), drive(degrees))
    wire(world)
    cli(f"{SHORT} --trials 2 --no-report")
    driven = [degrees for degrees in sent if degrees is not None]
    assert 3 in trials()["elite"] and min(driven) > 79.5 and max(driven) > 110


def test_what_cannot_work_is_refused_before_the_robot_moves(wires, cli):
    with pytest.raises(toddle.InputError, match="not the millimetres"):
        toddle.adapt_robot(misleading_map(name="toddle/Biped-v0"))
    assert "is not a map" in cli("robot adapt robot.toml", status=2).err
    assert "toddle robot adapt" in cli("robot evolve --method map-elites --set measures=tilt", status=2).err
    Path("robot.toml").unlink()
    assert "toddle robot calibrate" in cli(SHORT, status=2).err
    assert not wires.sent and not Path("run").exists() and not Path("runs").exists()


def test_the_shipped_map_is_searched_and_reported_without_numba_or_mujoco():
    Path("robot.toml").write_text(Robot().toml())
    script = f"""
import sys
sys.path.append({str(Path(__file__).parents[2])!r})
import toddle, wired
from toddle.biped.pi.trials import Trials
wired.Wires(wired.StillWorld(), setattr)
Trials._check_servos_work = lambda self: None
toddle.adapt_robot(trials=1, final_episodes=1, out="run")
print(*sys.modules)
"""
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True, text=True).stdout.split()
    assert Path("run/report.html").exists() and not {"numba", "mujoco"} & set(modules)
