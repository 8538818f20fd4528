import json
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import toddle
from toddle.cli import COMMANDS, main


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Runs a command line in an empty folder, and gives its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        return stop.value.code, *capfd.readouterr()

    return run


def test_guess_then_eval(cli):
    status, out, err = cli("guess Pendulum-v1 --samples 1e2 --hidden 3x2 --no-bias --env-arg g=9.5 --no-report --json")
    summary = json.loads(out)
    assert status == 0
    assert f"native engine, {toddle.load_run(summary['run']).options['workers']} worker" in err
    assert f"seed {summary['seed']}" in err
    same = toddle.guess(
        "Pendulum-v1", samples=100, hidden=(3, 2), bias=False, env_args={"g": 9.5}, seed=summary["seed"]
    )
    assert summary["champion"] == same.summary["champion"]
    assert summary["total_steps"] == 100 * 20 * 200
    _, out, _ = cli(f"eval {summary['run']}/policy.json --episodes 7 --seed 0 --json")
    assert json.loads(out) == toddle.evaluate(same, episodes=7, seed=0)


def test_the_main_job_prints_a_verdict_and_a_report(cli, tmp_path):
    status, out, _ = cli("guess CartPole-v0 --seed 0")
    assert status == 0
    assert "guessing is enough" in out.splitlines()[0]
    assert (tmp_path / out.splitlines()[-1].removeprefix("Report: ")).is_file()


def test_what_a_task_prints_stays_out_of_the_json(cli):
    _, out, err = cli(
        "guess user_envs:Chatty --samples 2 --episodes 1 --final-episodes 2 --workers 1 --no-report --json"
    )
    assert json.loads(out)["mean"] == 5
    assert "stepping" in err


def test_tasks(cli):
    listed = {row["task"]: row for row in json.loads(cli("tasks --json")[1])}
    assert listed["CartPole-v1"] == {"task": "CartPole-v1", "engine": "native", "max_steps": 500, "threshold": 475}
    assert listed["LunarLander-v3"]["engine"] == "gym"
    assert "Hopper-v2" not in listed


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("guess Pendulum-v0", "Pendulum-v1"),
        ("guess CartPole-v0 --sampels 3", "--samples"),
        ("guess CartPole-v0 --samples many", "samples"),
        ("guess CartPole-v0 --env-arg g", "KEY=VALUE"),
        ("guess CartPole-v0 --out taken", "never overwrites"),
        ("guess CartPole-v0 --out taken/file/run", "Cannot make the folder"),
        ("guess LunarLander-v3 --out new", 'pip install ".[box2d]"'),
        ("eval taken", "not a run folder"),
        ("eval taken/file", "cannot be read as JSON"),
        ("report nowhere", "not a run folder"),
        ("gues", "guess"),
    ],
)
def test_bad_input_gets_a_short_message_and_status_2(cli, tmp_path, monkeypatch, line, message):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / "file").write_text("precious")
    monkeypatch.setitem(sys.modules, "Box2D", None)
    for name in [name for name in sys.modules if name.startswith("gymnasium.envs.box2d")]:
        monkeypatch.delitem(sys.modules, name)
    status, out, err = cli(line)
    assert (status, out) == (2, "")
    assert message in err
    assert len(err.splitlines()) <= 5
    assert [path.name for path in tmp_path.rglob("*")] == ["taken", "file"]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(cli, name):
    status, out, _ = cli(f"{name} --help")
    assert (status, out.split()[:3]) == (0, ["Usage:", "toddle", name])


def test_help_loads_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "toddle", "--help"], capture_output=True, text=True
    )
    assert "guess" in done.stdout
    assert not {"numpy", "pydantic", "gymnasium"} & {line.split()[-1] for line in done.stderr.splitlines()}


def test_an_interrupted_guess_keeps_its_work(tmp_path):
    line = f"-m toddle guess Acrobot-v1 --hidden 64,64 --samples 1e6 --workers 1 --seed 0 --out {tmp_path / 'run'}"
    with subprocess.Popen([sys.executable, *line.split()], stderr=subprocess.PIPE, text=True) as process:
        while not list(tmp_path.glob("run/data/returns-000001.npz")) and process.poll() is None:
            time.sleep(0.05)
        process.terminate()
        assert "toddle resume" in process.communicate()[1]
    assert process.returncode == 130
    short = toddle.guess("Acrobot-v1", hidden=(64, 64), samples=5, final_episodes=5, seed=0)
    np.testing.assert_array_equal(toddle.load_run(tmp_path / "run").returns[:5], short.returns)


def test_ctrl_c_inside_a_finaliser_is_not_lost(tmp_path):
    task = tmp_path / "task.py"
    task.write_text(
        "import signal, time\n"
        "class Short:\n"
        "    def __del__(self):\n"
        "        signal.raise_signal(signal.SIGINT)\n"
        "def make():\n"
        "    signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "    Short()\n"
        "    for _ in range(1000):\n"
        "        time.sleep(0.01)\n"
    )
    command = [sys.executable, "-m", "toddle", "guess", f"{task}:make"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 130
