"""Whole runs on a robot's file: the engines, the stored task, the finding, the report and the exports."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import toddle
from toddle.core.task_identity import TaskIdentity
from toddle.engines.choose import open_engine
from toddle.robots.walking import Walking
from toddle.tasks.resolve import resolve_task

pytest.importorskip("mujoco")
EXAMPLES = Path(__file__).parents[2] / "examples" / "robots"
PUP, BALANCER = EXAMPLES / "pup.xml", EXAMPLES / "balancer.urdf"
SMALL = {"engine": "gym", "workers": 1, "seed": 0, "final_episodes": 4, "max_steps": 10, "quiet": True}
TETRAHEDRON = "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


@pytest.fixture
def folder(tmp_path):
    """Two robots with a mesh each, one of them behind an include."""
    (folder := tmp_path / "robot").mkdir()
    (folder / "shell.obj").write_text(TETRAHEDRON)
    pup = PUP.read_text().replace("<freejoint/>", '<freejoint/><geom type="mesh" mesh="shell" mass=".01"/>')
    (folder / "pup.xml").write_text(pup)
    (folder / "scene.xml").write_text(
        '<mujoco><include file="pup.xml"/><asset><mesh file="shell.obj"/></asset></mujoco>'
    )
    (folder / "bot.urdf").write_text(re.sub("<box .*?/>", '<mesh filename="shell.obj"/>', BALANCER.read_text()))
    return folder


@pytest.mark.parametrize(("path", "choices"), [(PUP, {"reach_degrees": 60}), (BALANCER, {"height_above": "feet"})])
def test_the_examples_compile_with_their_variation_and_pass_the_audit(path, choices):
    """These choices add to the code that is traced: targets are cut at a joint's limit, and feet are looked for."""
    with open_engine(resolve_task(path, choices, max_steps=15), "native", 1) as engine:
        assert engine.audit.agrees and engine.traced.untraced_reset is None
        assert {"body_mass", "geom_friction", "actuator_gainprm"} <= set(engine.traced.state_names)


def test_a_model_beyond_the_compiled_physics_runs_with_the_reason(folder):
    (path := folder / "scene.xml").write_text(
        path.read_text().replace("<asset>", '<option noslip_iterations="2"/><asset>')
    )
    summary = toddle.guess(path, samples=4, episodes=1, **SMALL | {"engine": "auto"}).summary
    assert summary["engine"] == "gym" and "noslip" in summary["engine_reason"]
    assert summary["finding"] in ("stands", "falls")


@pytest.mark.parametrize(
    ("name", "edited"), [("scene.xml", "scene.xml"), ("scene.xml", "pup.xml"), ("scene.xml", "shell.obj"),
                         ("bot.urdf", "shell.obj")]
)  # fmt: skip
def test_the_fingerprint_covers_includes_and_assets_but_not_the_folder(folder, name, edited):
    first, moved = resolve_task(folder / name, max_steps=2).spec, shutil.move(folder, folder.with_name("moved"))
    assert resolve_task(moved / name, max_steps=2).spec.fingerprint == first.fingerprint
    (moved / edited).write_text((moved / edited).read_text() + "\n")
    assert resolve_task(moved / name, max_steps=2).spec.fingerprint != first.fingerprint


def test_a_stored_run_loads_its_file_only_when_it_is_given_again(folder, tmp_path):
    out = tmp_path / "run"
    toddle.evolve(folder / "scene.xml", generations=1, out=out, report=False, **SMALL)
    assert toddle.load_run(out).task is None
    for command in (toddle.evaluate, lambda run: toddle.resume(run, generations=2)):
        with pytest.raises(toddle.InputError, match=r"(?s)robot's file.*--task .*scene\.xml"):
            command(out)
    moved = shutil.move(folder, tmp_path / "moved")
    again = {"task": moved / "scene.xml", "quiet": True, "report": False}
    assert toddle.resume(out, generations=2, **again).summary["generations"] == 2
    (moved / "shell.obj").write_text(TETRAHEDRON.replace(".1", ".11"))
    with pytest.raises(toddle.InputError, match="not the task as this run met it"):
        toddle.resume(out, generations=3, **again)


@pytest.mark.parametrize("name", ["dog.xml", "a/b/dog.URDF", r"C:\robots\dog.xml", "a:b/dog (1).xml", "a/dog.xml #2"])
def test_a_files_name_is_kept_and_is_never_an_id(name):
    identity = TaskIdentity.named(name)
    assert str(identity) == name and identity.member.startswith("dog") and identity.home is not None


@pytest.mark.parametrize(
    ("distance", "falls", "finding"), [(0.3, 10, "walks"), (0.299, 0, "stands"), (-5, 0, "stands"), (9, 11, "falls")]
)
def test_the_finding(distance, falls, finding):
    walking = Walking(np.full(100, float(distance)), np.arange(100) < falls, height=0.3)
    assert walking.finding == finding and walking.sentence.startswith(f"It {finding}:")


def test_the_report_leads_with_the_finding_and_the_exports_name_the_joints(folder, tmp_path):
    (path := folder / "odd.xml").write_text(PUP.read_text().replace("rear_right_knee", "*/ $\\x &lt;b> knee"))
    run = toddle.evolve(path, generations=1, out=tmp_path / "run", **SMALL)
    page = (run.folder / "report.html").read_text()
    marks = [f"It {run.summary['finding']}:", "Median distance", "Falls", "touches the ground", "The search"]
    assert (places := [page.index(mark) for mark in marks]) == sorted(places)
    assert repr(run).startswith(marks[0])
    for name in ("policy.h", "policy.py"):
        toddle.write_export(run, out=tmp_path / name)
        text = (tmp_path / name).read_text()
        assert "9: front_left_knee: speed in rad/s" in text and "50 times a second" in text
        assert "1: front_left_knee: target angle in rad, from -1.524 to -0.4764" in text
        assert "7: _/ __x _b_ knee: target angle" in text


def test_the_bipeds_run_has_a_finding_too():
    run = toddle.evolve("toddle/BipedWalk-v0", generations=1, **SMALL | {"engine": "mujoco", "max_steps": 2})
    assert run.summary["finding"] in ("stands", "falls") and repr(run).startswith(f"It {run.summary['finding']}")
