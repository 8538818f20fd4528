"""The manual's examples run, and its links, flags and limits are true."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from toddle.cli import build_app
from toddle.core import limits

ROOT = Path(__file__).parents[1]
PAGES = {str(page.relative_to(ROOT)): page for page in [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]}
every_page = pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)


def blocks(page, *languages):
    return re.findall(rf"^```(?:{'|'.join(languages)})\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def needs_sb3(name):
    return any("stable_baselines3" in block for block in blocks(PAGES[name], "python"))


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.sb3] * needs_sb3(name)) for name in PAGES if blocks(PAGES[name], "python")],
)
def test_python_examples_run(name, tmp_path, monkeypatch):
    if needs_sb3(name):
        pytest.importorskip("stable_baselines3")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in blocks(PAGES[name], "python"):
        exec(compile(block, name, "exec"), names)


@every_page
def test_command_lines_parse(page):
    for block in blocks(page, "sh"):
        for line in re.findall(r"^toddle (.*)", block.replace("\\\n", " "), re.M):
            words = shlex.split(line.partition(" > ")[0], comments=True)
            command = typer.main.get_command(build_app(words[0]))
            while hasattr(command, "commands"):
                command = command.commands[words.pop(0)]
            command.make_context("toddle", words)  # raises on a flag or an argument that the command lacks


@every_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_every_limit_is_stated():
    text = PAGES["docs/limits.md"].read_text(encoding="utf-8")
    stated = {name: value for name, value in vars(limits).items() if name.startswith("MAX_")}
    assert [name for name, value in stated.items() if f" {value:,} " not in text] == []
