import pytest

from toddle.engines import choose
from toddle.engines.gym.inline import InlineGymEngine


@pytest.fixture
def without_workers(monkeypatch):
    """The gym engine plays in this process, which spares each run the start of a worker."""
    usual = choose.engine_class
    monkeypatch.setattr(choose, "engine_class", lambda name: InlineGymEngine if name == "gym" else usual(name))
