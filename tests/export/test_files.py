"""What `toddle export` writes and refuses."""

import ast
import re

import numpy as np
import pandas as pd
import pytest
from exported import module, random_policy
from gymnasium.spaces import Box, Dict, Discrete
from hypothesis import example, given, settings
from hypothesis import strategies as st
from toy_tasks import Aim, Mirage

import toddle
from toddle.cli import main
from toddle.export.blueprint import Blueprint, inert
from toddle.export.source import c_header, python_module
from toddle.runs.store import Record, Store

SMALL = {"engine": "gym", "workers": 1, "seed": 0, "final_episodes": 2, "report": False, "quiet": True, "max_steps": 1}
PIECES = ["*/", "/*", "\n", "\r", '"""', "'", "\\", "??/", "coding:utf-7", "+AAo-", "{{7}}", "\u2028", "\0", "é", "x"]


def code_of(text):
    """Each language's code, less comments and strings."""
    blueprint = Blueprint.of(random_policy(Dict({text: Box(0, 1, (1,))}), Discrete(2), name=text))
    tree = ast.parse(python_module(blueprint).encode("ascii"))
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = ""
    header = c_header(blueprint, "toddle")
    assert header.isascii() and not re.search(r"\\|\?\?", header)
    return ast.dump(tree), re.sub(r"/\*.*?\*/", "", header, flags=re.S)


@settings(derandomize=True, max_examples=10, deadline=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1).map("".join))
@example("".join(PIECES))
@example("coding:utf-7 +ACIAIgAi-;1/0;+ACIAIgAi-")
def test_names_stay_text(text):
    assert code_of(text) == code_of("plain")


def test_names_outside_ascii_stay_apart():
    assert [inert(name) for name in ("膝", "épaule", "घुटना", "a\u202e*/")] == ["膝", "épaule", "घुटना", "a<U+202E>_/"]
    policy = random_policy(Dict({"膝": Box(0, 1, (1,))}), Discrete(2))
    assert "<U+819D>, unscaled" in c_header(Blueprint.of(policy), "toddle")


def test_an_odd_key_still_finds_its_observation(tmp_path):
    key = "".join(PIECES)
    policy = random_policy(Dict({key: Box(0, 1, (1,))}), Box(-1, 1, (1,)))
    assert module(policy, tmp_path).act({key: [0.5]}) == pytest.approx(policy.act({key: [0.5]}), abs=1e-6)


def test_a_guess_run_has_a_row_for_each_network(tmp_path):
    run = toddle.guess(Mirage, samples=40, episodes=3, **SMALL)
    table = pd.read_csv(toddle.write_export(run, tmp_path / "data.csv"))
    assert list(table) == ["sample", "mean", "steps", "return_0", "return_1", "return_2"]
    assert table["sample"].tolist() == list(range(40)) and np.isnan(run.returns).any()
    np.testing.assert_allclose(table.iloc[:, 3:], run.returns, rtol=1e-7)
    np.testing.assert_allclose(table["mean"], run.returns.mean(axis=1), rtol=1e-6)


def test_an_evolve_run_has_a_row_for_each_generation(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    run = toddle.evolve(Aim, generations=3, out=tmp_path / "a run", **SMALL)
    with pytest.raises(SystemExit, match="0"):
        main(["export", str(run.folder), "--to", "csv", "--out", str(tmp_path / "data")])
    table = pd.read_csv(tmp_path / "data")
    assert table["generation"].tolist() == [1, 2, 3]
    assert table["episodes"].iloc[-1] == run.summary["total_episodes"]
    with pytest.raises(toddle.InputError, match='Did you mean "generations"'):
        toddle.write_export(run, tmp_path / "data.csv", table="generation")


def test_a_study_gives_its_own_tables(tmp_path):
    file = {"title": "=1+1", "command": "guess", "seeds": 2, "vary": {"hidden": [[], [2]]}}
    study = toddle.study(file, task=Aim, samples=2, episodes=1, out=tmp_path / "study", **SMALL)
    for table, rows in [(None, 2), ("repeats", 4)]:
        path = toddle.write_export(study.folder, tmp_path / "data.csv", table=table)
        assert path.read_bytes() == (study.folder / f"{table or 'cells'}.csv").read_bytes()
        assert len(pd.read_csv(path)) == rows


def test_no_cell_is_a_formula(tmp_path):
    store = Store.create(Record(command="evolve", options={}), None)
    store.append("generations", **{"=1+1": [-1.5], "+a": [np.inf], "- -@b": [2], "\tc": [3], "text": ["=1+1"]})
    store.commit()
    written = toddle.write_export(toddle.Run(store), tmp_path / "data.csv").read_text()
    assert written == "_1+1,a,_b,_c\n-1.5,,2,3\n"


@pytest.mark.parametrize(
    ("policy", "out", "options", "message"),
    [
        (random_policy(Discrete(2), Discrete(2), stochastic=True), "p.h", {}, "no source of randomness"),
        (random_policy(Discrete(2), Discrete(2, start=2**30)), "p.h", {}, "float32"),
        ("walker", "p.h", {"robot": "robot.toml"}, "limits are not known"),
        ("walker", "p.h", {"name": "a;b"}, "--name should be"),
        ("walker", "p.h", {"name": "a\n"}, "--name should be"),
        ("walker", "p.py", {"name": "a"}, "no meaning"),
        ("walker", "p.h", {"to": "pyton"}, 'Did you mean "python"'),
        ("walker", "p.h", {"to": "onnx"}, "ends in .onnx"),
        ("walker", "robot.toml", {"to": "c"}, "ends in .h"),
        ("walker", "p.txt", {}, "Give --to"),
        ("walker", ".", {"to": "c"}, "should name a file"),
        ("walker", "missing/p.h", {}, "no folder"),
        ("walker", "p.csv", {}, "run's folder"),
        ("missing.json", "p.h", {}, "Cannot read"),
    ],
)
def test_refusals_write_nothing(policy, out, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "robot.toml").write_text("")
    with pytest.raises(toddle.InputError, match=message):
        toddle.write_export(policy, out, **options)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("robot.toml", "")]
