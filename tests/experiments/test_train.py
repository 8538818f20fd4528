"""`toddle.train` and `toddle train`, from the outside."""

import json
import re
import shlex

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from toy_tasks import Aim, Mirage, Walk
from user_envs import Line

import toddle
from toddle import InputError
from toddle.cli import main
from toddle.core.spaces import describe_observations
from toddle.engines.audited.replays import Disagreement
from toddle.learning.settings import PpoSettings
from toddle.policy.inputs_outputs import batch_flattener, flattener

pytestmark = pytest.mark.usefixtures("without_workers", "narrow_lanes")
SMALL = {"environments": 8, "horizon": 16, "epochs": 4, "minibatches": 2, "critic_width": 8, "learning_rate": 0.01}


def train(task, settings=(), **options):
    usual = {"engine": "gym", "hidden": (8,), "seed": 0, "final_episodes": 8, "report": False, "workers": 1}
    return toddle.train(task, **usual | options, settings=SMALL | dict(settings))


def result(run):
    """Return all of a run that should not depend on the clock or on how it was stopped."""
    summary = {
        name: value for name, value in run.summary.items() if name not in ("run", "search_seconds", "stopped_by")
    }
    history = {name: column.tobytes() for name, column in run.history.items() if name != "seconds"}
    return summary, history, run.policy.stored()


def test_the_stored_policy_is_the_function_that_was_trained():
    """The best action needs the scaling and the squashing: it is 0.5, and the noise that explored is gone."""
    policy = train(Aim, generations=30).policy
    assert policy.scaling.gain == pytest.approx([3**0.5] * 2, rel=0.05)
    assert [policy.act(x)[0] for x in ([0, 0], [0.5, -0.5])] == pytest.approx([0.5, 0.5], abs=0.1)


def test_it_learns_the_best_action_that_a_mask_allows():
    policy = train(Walk, mask=True, generations=15).policy
    masks = [1, 1, 1], [1, 1, 0], [1, 0, 0]
    assert [policy.act([0, 12], mask) for mask in masks] == [1, 0, -1]


def test_it_solves_cartpole_and_stops_at_the_target():
    run = train("CartPole-v1", {"horizon": 64}, engine="auto", target=475, budget_steps=200_000, final_episodes=None)
    assert run.summary["stopped_by"] == "target" and run.summary["champion"]["solved"]


RESUMABLE = {
    "real": (Walk, {"mask": True, "max_steps": 20}),
    "compiled": (Walk, {"mask": True, "max_steps": 20, "engine": "native"}),
    "native": ("Pendulum-v1", {"engine": "auto", "max_steps": 23}),
}


@pytest.mark.parametrize(("task", "options"), RESUMABLE.values(), ids=RESUMABLE)
def test_stopping_resuming_and_workers_change_nothing(task, options, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("toddle.engines.base.Engine.checkpoint_seconds", 0)
    monkeypatch.setattr("toddle.experiments.train.state.usable_cores", lambda: 1)
    unbroken = result(train(task, generations=6, **options))

    def interrupt(generation):
        if generation.number == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(task, generations=4, out=tmp_path / "run", callback=interrupt, **options)
    assert toddle.load_run(tmp_path / "run").policy.architecture.hidden == (8,)
    again = {"task": None if isinstance(task, str) else task, "report": False}
    assert toddle.resume(tmp_path / "run", workers=3, **again).summary["generations"] == 4
    assert result(toddle.resume(tmp_path / "run", generations=6, workers=2, **again)) == unbroken
    assert "afresh" not in capsys.readouterr().err


def test_a_failed_audit_begins_the_run_again_on_real_environments(monkeypatch):
    def disagree(*_):
        raise Disagreement("the rewards differ")

    monkeypatch.setattr("toddle.vector.audit.RunningAudit.is_due", True)
    monkeypatch.setattr("toddle.vector.audit.RunningAudit.go_on", disagree)
    run, real = (train(Walk, mask=True, max_steps=20, generations=2, engine=name) for name in ("auto", "gym"))
    assert run.summary["engine"] == "gym" and "the rewards differ" in run.summary["engine_reason"]
    assert result(run)[1:] == result(real)[1:]


class Drifting(Line):
    """Its episodes depend on the process's whole past, and not only on their seeds."""

    toddle_independence, calls = "none", 0

    def dress(self, flat):
        Drifting.calls += 1
        return flat + np.float32(Drifting.calls * 1e-4)


def test_a_task_that_cannot_be_replayed_needs_consent_and_resumes_with_a_warning(tmp_path, capsys, monkeypatch):
    monkeypatch.undo()  # Such a task needs the gym engine's own worker.
    with pytest.raises(InputError, match="--set environments=32"):
        toddle.train(Drifting, generations=1)
    train(Drifting, generations=1, out=tmp_path / "run")
    assert toddle.resume(tmp_path / "run", task=Drifting, generations=2, report=False).summary["generations"] == 2
    assert "They begin afresh" in capsys.readouterr().err


def test_the_printed_limit_and_the_reports_command_repeat_a_stopped_run(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    run = train("Pendulum-v1", max_steps=100, callback=lambda generation: generation.number == 9, out=tmp_path / "run")
    assert "The same seed with --budget-steps 1152 repeats it." in capsys.readouterr().err
    assert np.isnan(run.history["mean"][:6]).all() and np.isfinite(run.history["mean"][6:]).all()
    page = toddle.write_report(run).read_text(encoding="utf-8")
    assert "Training on Pendulum-v1" in page and "9 updates" in page
    words = shlex.split(re.search(r"toddle train [^<]*", page)[0])
    with pytest.raises(SystemExit) as ended:
        main([*words[1:], "--out", str(tmp_path / "again"), "--no-report", "--json"])
    assert not ended.value.code and json.loads(capsys.readouterr().out)["method"] == "ppo"
    assert result(toddle.load_run(tmp_path / "again")) == result(run)
    assert "generation,episodes" in toddle.write_export(run, tmp_path / "table.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("limit", "updates"),
    [({"budget_steps": 383}, 2), ({"budget_steps": 1}, 1), ({"budget": 129}, 2), ({"budget": 128}, 1)],
)
def test_limits(limit, updates):
    summary = train(Aim, **limit).summary
    assert (summary["generations"], summary["total_steps"], summary["stopped_by"]) == (updates, 128 * updates, *limit)


@pytest.mark.parametrize(("horizon", "steps"), [(None, [64, 128, 256, 384, 640]), (64, [64, 128, 192, 256, 320])])
def test_updates_grow_unless_the_horizon_is_given(horizon, steps, monkeypatch, tmp_path):
    monkeypatch.setattr("toddle.learning.settings._GROWTH_UNIT", 96)
    train(Aim, {"environments": 1, "horizon": horizon}, generations=3, out=tmp_path / "run")
    assert toddle.resume(tmp_path / "run", task=Aim, generations=5, report=False).history["steps"].tolist() == steps


def test_episodes_that_last_to_the_limit_do_not_stay_in_step():
    ended = train("Pendulum-v1", {"horizon": 5}, max_steps=40, generations=24).history["episodes"]
    assert ended.tolist() == list(range(1, 25))


@pytest.mark.parametrize("scaled", [True, False])
def test_each_command_goes_on_from_the_others_policy(scaled, tmp_path):
    usual = {"engine": "gym", "seed": 0, "final_episodes": 8}
    evolved = toddle.evolve(Aim, hidden=(8,), generations=2, scale_observations=scaled, **usual)
    unbroken = train(Aim, {"learning_rate": 1e-5}, start_from=evolved, generations=2)
    np.testing.assert_allclose(unbroken.policy.genome, evolved.policy.genome, atol=1e-3)
    assert unbroken.options["settings"]["sigma"] == 0.2
    np.testing.assert_equal(unbroken.policy.scaling, evolved.policy.scaling)
    train(Aim, {"learning_rate": 1e-5}, start_from=evolved, generations=1, out=tmp_path / "run")
    assert result(toddle.resume(tmp_path / "run", task=Aim, generations=2, report=False)) == result(unbroken)

    trained = train(Aim, generations=10, scale_observations=scaled)
    further = toddle.evolve(Aim, start_from=trained, generations=1, **usual)
    np.testing.assert_equal(further.policy.scaling, trained.policy.scaling)
    assert further.summary["champion"]["score"] >= trained.summary["champion"]["score"] - 0.01


def test_a_task_with_a_real_engine_of_its_own():
    pytest.importorskip("mujoco")
    sizes = {"environments": 1, "horizon": 4}
    summary = train("toddle/BipedWalk-v0", sizes, engine="mujoco", max_steps=2, generations=1, final_episodes=1).summary
    assert (summary["engine"], summary["total_episodes"]) == ("mujoco", 2)


def test_failed_episodes_are_counted_and_avoided():
    run = train(Mirage, generations=25)
    assert run.history["failures"][0] > run.history["failures"][-1] and not run.summary["champion"]["failures"]
    assert run.summary["failures"] == run.history["failures"].sum()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recurrent": "elman"}, "cannot fit a --recurrent network"),
        ({"mirror": True}, "cannot fit a --mirror network"),
        ({"metric": "steps"}, "cannot aim at a --metric"),
        ({"ray": "local"}, "one machine"),
        ({"method": "cma"}, "use toddle evolve"),
        ({"episodes": 4}, "takes no --episodes"),
        ({"engine": "cuda"}, '"cuda" is not known'),
        ({"settings": {"horizn": 4}}, 'Did you mean "horizon"'),
        ({"settings": {"discount": 1.5}}, "less than or equal to 1"),
        ({"settings": {"minibatches": 129}}, "too small for 129 minibatches"),
        ({"settings": {"environments": 10**6, "horizon": 100}}, "fewer environments"),
        ({"settings": {"critic_width": 2000}}, "The critic.*parameters"),
        ({"callback": 3}, "callback should be a function"),
    ],
)
def test_what_it_cannot_do_is_refused_before_anything_is_written(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(Aim, generations=1, out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


class ManyActions(Aim):
    action_space = spaces.Box(-1, 1, (257,))


def test_refusals_that_point_to_the_other_command():
    with pytest.raises(InputError, match="limited to 256 outputs"):
        train(ManyActions)
    with pytest.raises(InputError, match="use toddle train"):
        toddle.evolve(Aim, method="ppo")
    recurrent = toddle.evolve(Aim, engine="gym", recurrent="output", hidden=(8,), generations=1, final_episodes=2)
    with pytest.raises(InputError, match=r"recurrent network\. Use toddle evolve"):
        train(Aim, start_from=recurrent)


def test_a_batch_of_observations_is_flattened_as_each_would_be():
    parts = {"b": spaces.Discrete(3, start=-1), "a": spaces.Box(0, 9, (2, 2), np.uint8), "c": spaces.MultiBinary(2)}
    single = spaces.Tuple([spaces.Dict(parts), spaces.MultiDiscrete([[2, 3]], start=[[5, 0]]), spaces.Box(0, 1, ())])
    space, batched = describe_observations(single), gymnasium.vector.utils.batch_space(single, 9)
    batched.seed(0)
    batch = batched.sample()
    expected = list(map(flattener(space), gymnasium.vector.utils.iterate(batched, batch)))
    np.testing.assert_array_equal(batch_flattener(space)(batch), expected)
    batch[0]["b"][4] = -2
    with pytest.raises(toddle.RunError, match="outside its space"):
        batch_flattener(space)(batch)


def test_every_setting_is_in_the_manual(pytestconfig):
    manual = (pytestconfig.rootpath / "docs" / "training.md").read_text(encoding="utf-8")
    assert [name for name in PpoSettings.model_fields if f"| `{name}` |" not in manual] == []
