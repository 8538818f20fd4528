"""Runs on an engine that compiled a real environment: what is played where, and what follows a failed audit."""

from types import SimpleNamespace

import numpy as np
import pytest
from audited_fake import FLATTERY, World
from toy_tasks import Aim

import toddle
from toddle.core.errors import InputError
from toddle.engines.base import AuditFailure
from toddle.report import build

SMALL = {"seed": 1, "hidden": (), "quiet": True, "report": False}
FAILED = {"episodes": 55, "agrees": False}


@pytest.fixture
def world(monkeypatch):
    return World().install(monkeypatch)


def at_scoring(task, batch):
    return batch.real


def test_a_guess_is_scored_and_judged_on_real_episodes(world):
    summary = toddle.guess(Aim, samples=50, episodes=2, threshold=FLATTERY / 2, **SMALL).summary
    assert summary["solved"]["count"] == 50
    assert summary["finding"] == "lucky"
    assert all(score["score"] < 1 for score in (summary["champion"], *summary["baselines"].values()))
    assert (summary["audit"], summary["engine_reason"]) == ({"episodes": 40, "agrees": True}, None)
    assert world.episodes(real=True) == 300


def test_selection_follows_the_cost_of_compiled_episodes(world):
    def finalists(operations):
        world.operations, world.batches = operations, []
        toddle.guess(Aim, samples=50, episodes=2, max_steps=1000, **SMALL)
        return next((len(batch), batch.episodes) for batch in world.batches if batch.episodes > 2)

    assert (finalists(100), finalists(50_000)) == ((32, 200), (5, 20))


def test_a_long_search_of_dear_episodes_has_long_finals(world):
    world.operations, options = 50_000, {"max_steps": 1000, "episodes": 8, "method": "es"}
    short, long = (toddle.evolve(Aim, budget=budget, **options, **SMALL).summary for budget in (30_000, 200_000))
    assert short["selection_episodes"] == pytest.approx(2000, rel=0.1)
    assert long["selection_episodes"] == pytest.approx(long["total_episodes"] / 20, rel=0.1)


def test_only_real_episodes_confirm_a_target(world):
    summary = toddle.evolve(Aim, target=FLATTERY / 2, budget=3000, **SMALL).summary
    assert summary["stopped_by"] == "budget"
    assert summary["confirmation"]["tests"] >= 1
    assert world.episodes(real=True) == summary["confirmation"]["total_episodes"] + 100


def test_eval_compiles_nothing(world):
    policy = toddle.guess(Aim, samples=5, episodes=1, **SMALL).policy
    world.batches.clear()
    assert toddle.evaluate(policy, Aim, quiet=True)["engine"] == "gym"
    assert not world.batches
    assert toddle.evaluate(policy, Aim, engine="native", quiet=True)["score"] < 1


@pytest.mark.parametrize(
    ("operations", "steps"), [(150, 500_000_000), (40_000, 25_000_000), (10**8, 2_000_000), (np.inf, 2_000_000)]
)
def test_the_default_budget_follows_the_cost_of_a_step(world, operations, steps):
    world.operations = operations
    assert toddle.evolve(Aim, callback=lambda _: True, **SMALL).options["budget_steps"] == steps


def test_a_target_alone_ends_and_can_be_extended(world, tmp_path, capsys):
    run = toddle.evolve(Aim, target=5, engine="gym", out=tmp_path / "run", **SMALL | {"quiet": False})
    said = capsys.readouterr().err
    assert "10,000,000 steps" in said
    assert "not confirmed" in said
    assert f"toddle resume {run.folder} --target=5.0" in said
    spent = run.summary["total_steps"]
    longer = toddle.resume(run, task=Aim, target=5, report=False, quiet=True)
    assert longer.options["budget_steps"] == spent + 10_000_000
    assert longer.summary["total_steps"] > 1.9 * spent


@pytest.mark.parametrize(
    ("command", "options"), [(toddle.guess, {"samples": 40}), (toddle.evolve, {"budget": 500}), (toddle.evolve, {})]
)
def test_a_failed_audit_gives_the_run_of_the_real_engine(world, tmp_path, command, options):
    world.operations, world.fails = 200_000, at_scoring
    run = command(Aim, out=tmp_path / "run", **SMALL, **options)
    real = command(Aim, out=tmp_path / "real", engine="gym", **SMALL, **options)
    assert run.options == real.options
    assert run.summary["champion"] == real.summary["champion"]
    assert (run.summary["audit"], run.summary["engine_reason"]) == (FAILED, "The copy differs at env.py:7.")
    assert len(list(run.folder.glob("data/*"))) == sum(run.store.record.tables.values()) + len(run.store.record.arrays)


def test_a_resumed_run_falls_back_and_keeps_that_choice(world, tmp_path):
    first = toddle.evolve(Aim, budget=100, **SMALL)
    run = toddle.evolve(Aim, budget=200, start_from=first, out=tmp_path / "run", **SMALL)
    world.fails = lambda task, batch: True
    again = {"task": Aim, "quiet": True}
    assert toddle.resume(run, budget=400, report=False, **again).summary["engine"] == "gym"
    world.batches.clear()
    run = toddle.resume(run, budget=600, **again)
    real = toddle.evolve(Aim, budget=600, start_from=first, engine="gym", **SMALL)
    assert not world.batches
    assert run.summary["audit"] == FAILED
    assert run.summary["champion"] == real.summary["champion"]
    assert "env.py:7" in (run.folder / "report.html").read_text()


def test_the_native_engine_ends_an_extension_and_leaves_the_finished_run(world, tmp_path, capsys):
    run = toddle.evolve(Aim, engine="native", budget=200, out=tmp_path / "run", **SMALL)
    world.fails = at_scoring
    with pytest.raises(AuditFailure):
        toddle.resume(run, task=Aim, budget=400, quiet=True)
    kept = toddle.load_run(run.folder)
    assert "env.py:7" in capsys.readouterr().err
    assert (kept.summary, kept.policy.stored()) == (run.summary, run.policy.stored())
    assert "env.py:7" in str(build._page(kept.store, None, None, film=False).sections)
    with pytest.raises(InputError, match=r"env\.py:7"):
        toddle.resume(run, task=Aim, budget=400)


def test_the_native_engine_ends_a_new_run_and_leaves_only_its_policy_in_use(world, tmp_path):
    world.fails = at_scoring
    with pytest.raises(AuditFailure):
        toddle.evolve(Aim, engine="native", budget=200, out=tmp_path, **SMALL)
    with pytest.raises(InputError, match=r"env\.py:7.*policy\.json"):
        toddle.load_run(tmp_path)
    assert toddle.evaluate(tmp_path / "policy.json", Aim, quiet=True)["score"] < 1


def study_of(**options):
    return {"seeds": 2, "seed": 1, "options": {"task": Aim, **options}, "vary": {"max_steps": [5, 6], "hidden": [1, 2]}}


def test_a_study_moves_only_the_task_that_failed(world, tmp_path):
    world.operations = 200_000
    world.fails = lambda task, batch: task.spec.max_steps == 6 and batch.architecture.hidden == (2,)
    study = toddle.study(study_of(), out=tmp_path / "study", quiet=True, report=False)
    cells = study.summary["cells"]
    assert [cell["audit"]["agrees"] for cell in cells] == [True, True, False, False]
    assert [cell["options"]["budget_steps"] for cell in cells] == [5_000_000] * 2 + [2_000_000] * 2
    assert all(len(cell["scores"]) == 2 and max(cell["scores"]) < 1 for cell in cells)
    assert max(row["best_search_score"] for row in study.table("repeats")[4:]) < 1
    longer = toddle.resume(study, task=Aim, seeds=3, quiet=True, report=False)
    assert [cell["options"]["engine"] for cell in longer.summary["cells"]] == ["native"] * 2 + ["gym"] * 2


def test_a_study_on_the_native_engine_ends(world, tmp_path):
    world.fails = at_scoring
    with pytest.raises(AuditFailure):
        toddle.study(study_of(engine="native", budget=100), out=tmp_path / "study", quiet=True)
    with pytest.raises(InputError, match="may be wrong"):
        toddle.load_run(tmp_path / "study")


def test_a_forecast_and_a_sized_study_outlive_a_failed_audit(world):
    world.fails = lambda task, batch: True
    plan = toddle.plan_study(study_of(budget=100))
    assert {cell["options"]["engine"] for cell in plan["cells"]} == {"gym"}
    sized = {"command": "guess", "seeds": 1, "fit_seconds": 0.01, "options": {"task": Aim}}
    assert toddle.study(sized, quiet=True).summary["cells"][0]["audit"] == FAILED


def test_the_reason_for_a_slower_engine_is_said_and_stored(world, tmp_path, capsys):
    world.refusal = "It reads a clock,\nat env.py:3."
    run = toddle.guess(Aim, samples=5, out=tmp_path / "run", **SMALL | {"quiet": False})
    assert "\nIt reads a clock, at env.py:3.\n" in capsys.readouterr().err
    summary = toddle.resume(run, task=Aim, samples=9, quiet=True, report=False).summary
    assert (summary["engine_reason"], summary["audit"]) == ("It reads a clock,\nat env.py:3.", None)


def test_a_run_whose_task_is_no_longer_compiled_falls_back_as_it_resumes(world, tmp_path):
    run = toddle.guess(Aim, samples=5, out=tmp_path / "run", **SMALL)
    study = toddle.study(study_of(budget=100), out=tmp_path / "study", quiet=True, report=False)
    world.refusal = "Its compiled copy failed the audit."
    again = {"task": Aim, "quiet": True, "report": False}
    run = toddle.resume(run, samples=9, **again)
    assert run.returns.max() < 1
    assert (run.summary["engine"], run.summary["engine_reason"]) == ("gym", world.refusal)
    cells = toddle.resume(study, seeds=3, **again).summary["cells"]
    assert [(cell["options"]["engine"], len(cell["scores"])) for cell in cells] == [("gym", 3)] * 4


def test_a_searcher_object_is_never_told_compiled_scores(world):
    searcher = SimpleNamespace(ask=lambda: np.zeros((2, 3)), tell=lambda scores: None)
    summary = toddle.evolve(Aim, method=searcher, generations=2, **SMALL).summary
    assert (summary["engine"], world.batches) == ("gym", [])
    assert "searcher object" in summary["engine_reason"]
