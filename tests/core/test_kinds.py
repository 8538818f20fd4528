from dataclasses import replace

import numpy as np
import pytest
from guess_stores import guess_store

from toddle.core.kinds import KINDS, TaskKind
from toddle.report.build import write_report
from toddle.report.page import Section


class Crane(TaskKind):
    def recognises(self, spec):
        return spec.identity.member.startswith("my/Crane")

    def extend_page(self, page, subject):
        return replace(page, sections=[*page.sections, Section("The load", [])])


@pytest.fixture(autouse=True)
def third_kind():
    KINDS.append(Crane())
    yield
    KINDS.pop()


@pytest.mark.parametrize(("task", "is_crane"), [("my:my/Crane-v0", True), ("Toy-v0", False)])
def test_a_kind_adds_its_own_sections(task, is_crane, tmp_path):
    store = guess_store([[np.nan]], folder=tmp_path / "run", task=task)
    assert ("<h2>The load" in write_report(store, None).read_text(encoding="utf-8")) is is_crane
