import functools
import signal

import pytest
from wired import Wires, simulated_world

from toddle.cli import main


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def wire(monkeypatch, tmp_path):
    """Wires a world up as this computer's robot, and writes the robot.toml that is right for it."""

    def wired(world):
        (tmp_path / "robot.toml").write_text(world.robot.toml(), encoding="utf-8")
        return Wires(world, functools.partial(monkeypatch.setattr, raising=False))

    return wired


@pytest.fixture
def wires(wire):
    return wire(simulated_world())


@pytest.fixture
def cli(capsys):
    def run(command, status=0):
        capsys.readouterr()
        before = signal.getsignal(signal.SIGTERM)
        with pytest.raises(SystemExit) as ended:
            main(command.split())
        signal.signal(signal.SIGTERM, before)
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return printed

    return run
