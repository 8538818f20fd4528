"""Every summary has just the keys and types that its record declares, whichever release stored it."""

from collections.abc import Sequence
from pathlib import Path
from types import UnionType
from typing import Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

import pytest

import toddle
from toddle.analysis.records import EvalSummary, EvolveSummary, GuessSummary
from toddle.biped.commands.run import WalkSummary
from toddle.studies.results.records import Forecast, StudySummary

SAMPLES = Path(__file__).parent / "samples"
RECORDS = {"guess": GuessSummary, "evolve": EvolveSummary, "study": StudySummary}
SMALL = {"seed": 0, "final_episodes": 5, "quiet": True}


def mismatches(value, kind, place="summary"):
    """The places at which JSON data is not of its declared type."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        yield from min((list(mismatches(value, each, place)) for each in arguments), key=len)
    elif is_typeddict(kind) and isinstance(value, dict):
        hints = get_type_hints(kind)
        yield from (f"{place}.{key} is missing" for key in kind.__required_keys__ - value.keys())
        yield from (f"{place}.{key} is not declared" for key in value.keys() - hints.keys())
        for key in value.keys() & hints.keys() - {"options"}:
            yield from mismatches(value[key], hints[key], f"{place}.{key}")
    elif origin in (list, Sequence, dict) and isinstance(value, origin):
        for item in value.values() if origin is dict else value:
            yield from mismatches(item, arguments[-1], f"{place}[]")
    elif not _is_plainly(value, kind):
        yield f"{place} is {value!r}"


def _is_plainly(value, kind):
    if get_origin(kind) is Literal:
        return value in get_args(kind)
    return kind is object or type(value) is kind or (kind is float and type(value) is int)


def check(summary, record):
    assert list(mismatches(summary, record)) == []


def test_the_check_finds_each_kind_of_mismatch():
    wrong = {"fitness": "far", "ended_by": "moves", "metrics": {}, "speed": 1}
    found = ["summary.fitness is 'far'", "summary.moves is missing", "summary.speed is not declared"]
    assert sorted(mismatches(wrong, WalkSummary)) == found


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("command", RECORDS)
def test_stored_summaries(version, command):
    check(toddle.load_run(SAMPLES / f"version-{version}" / command).summary, RECORDS[command])


@pytest.mark.parametrize("task", ["CartPole-v0", "Pendulum-v1"])
def test_guess_and_eval(task):
    run = toddle.guess(task, samples=300, episodes=2, **SMALL)
    check(run.summary, GuessSummary)
    check(toddle.evaluate(run, episodes=1, quiet=True), EvalSummary)


def test_evolve():
    check(toddle.evolve("CartPole-v0", target=50, **SMALL).summary, EvolveSummary)


@pytest.mark.parametrize(("command", "size"), [("guess", {"samples": 20}), ("evolve", {"budget": 100})])
def test_studies(command, size):
    file = {"command": command, "metric": ["return", "episodes_to_solve"], "vary": {"hidden": [(), 2]}}
    options = {"task": "CartPole-v0", "seeds": 5, **size, **SMALL}
    check(toddle.study(file, **options).summary, StudySummary)
    check(toddle.plan_study(file, **options), Forecast)
