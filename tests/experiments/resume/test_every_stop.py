"""A run is copied as `kill -9` would leave it at each commit. No copy has lost anything, and all end alike."""

import json
import shutil
from contextlib import contextmanager

import pytest
from audited_fake import World
from toy_tasks import Aim

import toddle
from toddle.runs import store
from toddle.studies.playing import pilots, run, sizing

QUIET = {"quiet": True, "report": False}
STUDY = {"seeds": 1, "options": {"budget": 40}, "vary": {"max_steps": [5, 6]}}
CLOCKS = {"run", "search_seconds", "seconds"}


@pytest.fixture
def world(monkeypatch):
    monkeypatch.setattr("toddle.tasks.trial.episodes._MOST_EPISODES", 4)
    monkeypatch.setattr("toddle.experiments.reference_episodes._MOST_EPISODES", 2)
    return World().install(monkeypatch)


@contextmanager
def copied_at_each_commit(folder):
    copies, write = {}, store.write_json

    def copy():
        state = tuple(file.read_bytes() for file in sorted(folder.glob("*.json")))
        if state and state not in copies:
            copies[state] = shutil.copytree(folder, folder.with_name(f"stop-{len(copies)}"))

    def writing(path, data):
        copy()
        write(path, data)
        copy()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(store, "write_json", writing)
        yield copies.values()


def contents(folder):
    opened = toddle.load_run(folder)
    record = opened.store.record
    data = {name: opened.store.table(name) for name in record.tables}
    data |= {name: opened.store.get(name) for name in record.arrays.keys() - {"checkpoint", "policy"}}
    arrays = {(name, key): values.tobytes() for name in data for key, values in data[name].items() if key not in CLOCKS}
    summary = {key: value for key, value in opened.summary.items() if key not in CLOCKS}
    summary["cells"] = [cell | {"search_seconds": None} for cell in summary.get("cells", ())]
    return summary, arrays, record.command == "study" or opened.policy.stored()


@pytest.mark.parametrize(
    ("start", "total"),
    [
        (lambda **given: toddle.guess(samples=4, episodes=2, threshold=50, **given), {"samples": 8}),
        (lambda **given: toddle.evolve(budget=40, **given), {"budget": 80}),
        (lambda **given: toddle.study(STUDY, **given), {"seeds": 2}),
    ],
    ids=["guess", "evolve", "study"],
)
def test_a_finished_run_stays_whole_until_its_fallback_is(world, tmp_path, start, total):
    folder = start(task=Aim, seed=1, hidden=(), out=tmp_path / "run", **QUIET).folder
    before, files = contents(folder), {file: file.read_bytes() for file in folder.rglob("*.npz")}
    world.fails = lambda task, batch: batch.real
    with copied_at_each_commit(folder) as stops:
        ended = toddle.resume(folder, task=Aim, **total, **QUIET)
    after = contents(folder)
    assert after != before and len(stops) >= 6
    assert {file.name for file in folder.rglob("*.npz")} == ended.store.record.files
    for stop in stops:
        assert (found := contents(stop)) in (before, after)
        assert found == after or all((stop / "data" / file.name).read_bytes() == held for file, held in files.items())
        toddle.resume(stop, task=Aim, **total, **QUIET)
        assert contents(stop) == after
        assert not json.loads((stop / "run.json").read_text())["successors"]
        assert "seeds" in total or toddle.Policy.load(stop).stored() == after[-1]


def test_an_unfinished_run_keeps_its_leader_until_its_fallback_is_whole(world, tmp_path):
    world.fails = lambda task, batch: batch.real
    with copied_at_each_commit(tmp_path / "run") as stops:
        toddle.evolve(Aim, budget=40, seed=1, out=tmp_path / "run", **QUIET)
    records = {stop: json.loads((stop / "run.json").read_text()) for stop in stops}
    waiting = [stop for stop, record in records.items() if record["successors"]]
    leaders = {(stop / "policy.json").read_bytes() for stop in waiting[:-1]}
    assert len(waiting) > 2 and len(leaders) == 1
    toddle.resume(waiting[0], task=Aim, **QUIET)
    assert contents(waiting[0]) == contents(tmp_path / "run")


def test_a_study_whose_fallback_fails_keeps_its_results_and_tables(world, tmp_path, monkeypatch):
    toddle.study(STUDY, task=Aim, out=tmp_path, **QUIET)
    before, table = contents(tmp_path), (tmp_path / "repeats.csv").read_bytes()
    world.fails = lambda task, batch: True

    def crashing(task, name, workers, ray=None, real=False, worth=None):
        engine = world.open_engine(task, name, workers, ray, real)
        if engine.name == "gym":
            engine.play = lambda batch: 1 / 0
        return engine

    monkeypatch.setattr("toddle.studies.playing.engines.open_engine", crashing)
    monkeypatch.setattr("toddle.experiments.setup.open_engine", crashing)
    assert all(cell["error"] for cell in toddle.resume(tmp_path, task=Aim, seeds=2, **QUIET).summary["cells"])
    assert (contents(tmp_path), (tmp_path / "repeats.csv").read_bytes()) == (before, table)


def test_a_long_repeat_takes_nothing_from_its_compiled_checkpoint(world, tmp_path, monkeypatch):
    monkeypatch.setattr(sizing, "group_size", lambda setup: 0)
    options = {"task": Aim, "seed": 1, **QUIET}
    real = toddle.study(STUDY, engine="gym", **options)
    world.fails = lambda task, batch: batch.real
    assert toddle.study(STUDY, out=tmp_path, **options).table("repeats") == real.table("repeats")
    assert not (tmp_path / run._UNDER_WAY).exists()


def test_no_pilot_is_played_twice(world, tmp_path, monkeypatch):
    monkeypatch.setattr(pilots, "_COMMIT_SECONDS", 0)
    file = {"command": "guess", "seeds": 1, "fit_seconds": 1, "pilots": True, "speeds": [300, 300]}
    file["vary"] = {"scale_observations": [False, True]}
    with copied_at_each_commit(tmp_path / "run") as stops:
        toddle.study(file, task=Aim, seed=1, out=tmp_path / "run", **QUIET)
    unbroken, batches, kept = contents(tmp_path / "run"), len(world.batches), set()
    for stop in stops:
        if (record := toddle.load_run(stop).store.record).options["sizing"]:
            world.batches.clear()
            toddle.resume(stop, task=Aim, **QUIET)
            kept.add(record.tables.get("pilots-0", 0))
            assert (contents(stop), len(world.batches)) == (unbroken, batches - record.tables.get("pilots-0", 0))
    assert len(kept) > 4
