"""A secret reaches the task, and no file, output or message."""

import json
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import toddle
from toddle import InputError
from toddle.cli import main
from toddle.core.errors import ToddleError
from toddle.core.secrets import HIDDEN, hidden, hidden_in_toml, scrubbed

NEW_WORKERS = True

KEY, OTHER = "made-up-key-4f9a27", "other-made-up-91c3"
TASK = "service.py:Service"
SMALL = ["--samples", "4", "--episodes", "2", "--final-episodes", "4", "--workers", "1", "--seed", "0"]
SOURCE = """
import gymnasium, numpy as np

class Service(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"]}
    observation_space = gymnasium.spaces.Box(-1, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, API_KEY=None, config=None, fault=None, render_mode=None):
        self.key = API_KEY or config["auth"]["password"]
        self.fault, self.render_mode = fault, render_mode
        self.toddle_details = {"description": f"Signed in with {self.key}."}
        self.fail("making")

    def fail(self, when):
        if self.fault == when:
            raise ValueError(f"the key {self.key} was refused")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([0]), {}

    def step(self, action):
        self.fail("stepping")
        return np.float32([0]), float(int(self.key[-2:], 16)), True, False, {}

    def render(self):
        self.fail("drawing")
        return np.zeros((8, 8, 3), np.uint8)
"""
PAYS = {KEY: 0x27, OTHER: 0xC3}


@pytest.fixture(autouse=True)
def nothing_leaks(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    Path("service.py").write_text(SOURCE)
    yield
    written = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file() and file.suffix != ".toml"}
    written["the terminal"] = "".join(capfd.readouterr()).encode()
    assert [place for place, data in written.items() if any(key[:10].encode() in data for key in PAYS)] == []


def status(*words):
    with pytest.raises(SystemExit) as ended:
        main(list(words))
    return ended.value.code


@pytest.mark.usefixtures("blank_figures")
def test_every_command_takes_the_secret_again():
    again = ["--task", TASK, "--env-arg", f"API_KEY={KEY}"]
    assert status("guess", TASK, *again[2:], *SMALL, "--out", "run", "--no-report") == 0
    for words in (
        ["resume", "run", "--samples", "6", "--no-report"],
        ["eval", "run"],
        ["replay", "run", "--out", "a.gif"],
    ):
        assert status(*words, "--task", TASK) == 2
        assert status(*words, *again, *["--workers", "1"] * (words[0] != "replay")) == 0
    assert status("report", "run", *again, "--json") == 0
    for name in ("p.h", "p.py", "p.onnx", "p.csv"):
        assert status("export", "run", "--out", name) == 0
    assert (toddle.load_run("run").returns == PAYS[KEY]).all()


def test_a_secret_in_a_table_is_given_again_alone_or_with_its_table(without_workers):
    config = {"level": 3, "auth": {"user": "ada", "password": KEY}}
    small = {"workers": 1, "report": False}
    run = toddle.evolve(TASK, env_args={"config": config}, generations=1, final_episodes=4, out="run", **small)
    assert run.options["env_args"] == {"config": {"level": 3, "auth": {"user": "ada", "password": HIDDEN}}}
    with pytest.raises(InputError, match=r"config\.auth\.password again"):
        toddle.resume("run", task=TASK, generations=2)
    with pytest.raises(InputError, match="keeps its arguments"):
        toddle.resume("run", task=TASK, generations=2, env_args={"config": config | {"level": 4}})
    for generations, table in [(2, config), (3, {"auth": {"password": KEY}})]:
        run = toddle.resume("run", task=TASK, generations=generations, env_args={"config": table}, **small)
        assert run.summary["champion"]["score"] == PAYS[KEY]
    with pytest.raises(InputError, match="again"):
        toddle.evolve(**run.options)


@pytest.mark.parametrize("fault", ["making", "stepping"])
def test_a_tasks_own_error_is_scrubbed(fault):
    with pytest.raises(ToddleError, match=f"the key {HIDDEN} was refused"):
        toddle.guess(TASK, env_args={"API_KEY": KEY, "fault": fault}, samples=2, workers=1)


def test_a_run_made_in_this_process_still_has_its_secret(without_workers):
    run = toddle.guess(TASK, env_args={"API_KEY": KEY}, samples=2, final_episodes=4, workers=1)
    assert toddle.evaluate(run, episodes=2, workers=1)["score"] == PAYS[KEY]
    run.policy.save("policy.json")


@pytest.mark.usefixtures("blank_figures")
def test_a_film_that_fails_leaves_no_secret_in_the_report(without_workers):
    assert status("guess", TASK, "--env-arg", f"API_KEY={KEY}", "--env-arg", "fault=drawing", *SMALL, "--out", "r") == 0
    assert "was refused" in Path("r/report.html").read_text()


@pytest.mark.usefixtures("blank_figures")
def test_a_study_over_two_secrets_keeps_them_apart(without_workers):
    Path("two.toml").write_text(
        f'command = "guess"\nseeds = 1\n# API_KEY = "{KEY[:12]}-old"\n[options]\ntask = "{TASK}"\n'
        f'[vary]\nenv_args.API_KEY = [\'{KEY}\', """{OTHER}"""]\n'
    )
    assert status("study", "two.toml", *SMALL, "--dry-run") == 0
    assert status("study", "two.toml", *SMALL, "--out", "run", "--json") == 0
    with pytest.raises(InputError, match="differ in a secret"):
        toddle.resume("run", seeds=2, task=TASK, env_args={"API_KEY": KEY})
    study = toddle.resume("run", seeds=2, task="two.toml", workers=1, report=False)
    assert [row["score"] for row in study.table("repeats")] == [PAYS[KEY]] * 2 + [PAYS[OTHER]] * 2


def test_a_study_takes_its_secret_again(without_workers):
    file = {
        "command": "guess",
        "seeds": 1,
        "vary": {"env_args.config": [{"auth": {"password": KEY}, "n": n} for n in (1, 2)]},
    }
    toddle.study(file, task=TASK, samples=2, final_episodes=4, workers=1, out="run", report=False)
    again = {"config": {"auth": {"password": KEY}}}
    study = toddle.resume("run", seeds=2, task=TASK, env_args=again, workers=1, report=False)
    assert [row["score"] for row in study.table("repeats")] == [PAYS[KEY]] * 4


@pytest.mark.parametrize(
    "text",
    [
        f"[options]\nenv_args.token = {KEY}\n",
        f'[vary]\nenv_args.token = "{KEY}"\n',
        f'options = [{{ token = "{KEY}" }}]\n',
    ],
)
def test_a_slip_in_a_study_file_does_not_show_it(text):
    Path("slip.toml").write_text(text)
    assert status("study", "slip.toml") == 2


def test_a_slip_on_the_command_line_does_not_show_it():
    assert status("guess", TASK, "--env-arg", f"API_KEY:{KEY}") == 2


def test_only_text_is_a_secret():
    arguments = {"eos_token": 2, "tokens": "ab", "token": "", "X-Api-Key": "a", "Secret": ["b", {"c": "d", "e": 1}]}
    assert hidden(arguments) == arguments | {"X-Api-Key": HIDDEN, "Secret": [HIDDEN, {"c": HIDDEN, "e": 1}]}


def test_a_secret_is_scrubbed_when_cut_short_and_a_short_one_only_as_a_word():
    assert scrubbed(f"not {KEY[:12]}... in a cab", [KEY, "a"]) == f"not {HIDDEN}... in {HIDDEN} cab"


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\x7f"), min_size=1))
def test_toml_keeps_all_but_its_secrets(secret):
    quoted = json.dumps(f"key {secret}", ensure_ascii=False)
    text = f'# it\'s "mine"\ntitle = "A # b"\n[options.env_args]\nmy_token = {quoted}  # kept\nsize = 3\n'
    assert tomllib.loads(hidden_in_toml(text)) == hidden(tomllib.loads(text))
    assert "# kept" in hidden_in_toml(text)
