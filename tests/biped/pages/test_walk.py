"""The biped's sections, for policies whose behaviour is known."""

import os
import subprocess
import sys

import numpy as np
import pytest

import toddle
from toddle.biped import WALKER
from toddle.biped.pages.walk import line_of_best, sections
from toddle.engines.choose import open_engine
from toddle.experiments.champion import play_champion
from toddle.policy.architecture import Architecture
from toddle.report.page import Note
from toddle.report.subject import Subject
from toddle.runs.store import Record, Store
from toddle.tasks.resolve import resolve_task


def report_on(policy, **arguments_now):
    task = resolve_task("toddle/Biped-v0")
    store = Store.create(Record(command="evolve", options={"seed": 0}, task=task.spec), None)
    with open_engine(task, "mujoco", 1) as engine:
        engine.follow(play_champion(store, policy, 0, 4))
    task = resolve_task("toddle/Biped-v0", arguments_now)
    parts = [part for section in sections(Subject(store, task, None, film=False)) for part in section.parts]
    return [part.text for part in parts if isinstance(part, Note)], [part for part in parts if isinstance(part, str)]


def constant(*actions):
    return resolve_task("toddle/Biped-v0").policy(Architecture(inputs=7, outputs=4), np.r_[np.zeros(28), actions])


def test_turning_to_the_side_wall_is_flagged():
    warnings, _ = report_on(constant(-1, 0, -1, -1))
    assert "cheats by turning. In 100% of episodes" in warnings[0]


def test_standing_still_is_no_cheat_and_no_gait():
    warnings, text = report_on(constant(0, 0, 0, 0))
    assert len(warnings) == 1 and "neither foot leaves the floor" in warnings[0]
    assert "a median of 0 mm" in text[0] and "does not cheat" in text[1]


def test_using_one_leg_is_flagged():
    warnings, _ = report_on(constant(0, 1, 0, 0))
    assert any("lopsided" in warning for warning in warnings)


def test_the_walker_is_neither_cheat_nor_lopsided():
    assert report_on(toddle.Policy.load(WALKER))[0] == []


def test_gaits_are_not_replayed_on_a_changed_body(tmp_path):
    (tmp_path / "robot.toml").write_text("[frame]\nbox_mass_g = 700")
    (warning,), _ = report_on(toddle.Policy.load(WALKER), robot=str(tmp_path / "robot.toml"))
    assert "robot file has changed" in warning


def test_the_line_of_the_best_is_followed_to_another_place():
    genomes = np.full((5, 4, 2), np.nan)
    genomes[:, :3] = [[0, 0], [5, 5], [9, 9]]
    genomes[-1, :3] = [[5.2, 5], [0, 0], [9, 9]]
    scores = np.tile([np.nan, 7, 3, np.nan], (5, 1))
    assert line_of_best({"generation": np.arange(1, 6) * 30 - 10, "genomes": genomes, "scores": scores}) == (2, 1, 0)


@pytest.mark.skipif(sys.platform != "linux", reason="it hides Mesa's driver")
def test_without_opengl_only_the_film_is_missing(tmp_path):
    command = "evolve toddle/Biped-v0 --method microbial --generations 6 --final-episodes 4 --workers 1 --out run"
    command += " --engine mujoco"  # Compiling would take most of the time, and draws nothing.
    no_driver = os.environ | {"MUJOCO_GL": "egl", "__EGL_VENDOR_LIBRARY_FILENAMES": str(tmp_path / "none.json")}
    program = [sys.executable, "-c", "from toddle.cli import main; main()", *command.split()]
    done = subprocess.run(program, cwd=tmp_path, env=no_driver, capture_output=True, text=True, check=True)
    assert "Body: the default estimates" in done.stderr and "apt install libegl1" in done.stderr
    drawn = {path.name for path in (tmp_path / "run/figures").iterdir()}
    assert {f"biped-{name}.png" for name in ("sonar", "path", "contacts", "servos", "line", "selected")} <= drawn
    assert "champion.gif" not in drawn
