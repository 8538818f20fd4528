from dataclasses import replace

import numpy as np
import pytest
from exported import random_policy
from guess_stores import guess_store
from gymnasium.spaces import Box

import toddle
from toddle.core.kinds import KINDS, TaskKind
from toddle.export.blueprint import Labels
from toddle.report.build import write_report
from toddle.report.page import Section

crane_and_other = pytest.mark.parametrize(("task", "is_crane"), [("my:my/Crane-v0", True), ("Toy-v0", False)])


class Crane(TaskKind):
    def recognises(self, spec):
        return spec.identity.member.startswith("my/Crane")

    def extend_page(self, page, subject):
        return replace(page, sections=[*page.sections, Section("The load", [])])

    def labels(self, policy):
        return Labels(12.5, ["hook: height in m"], ["winch: speed"])


@pytest.fixture(autouse=True)
def third_kind():
    KINDS.append(Crane())
    yield
    KINDS.pop()


@crane_and_other
def test_a_kind_adds_its_own_sections(task, is_crane, tmp_path):
    store = guess_store([[np.nan]], folder=tmp_path / "run", task=task)
    assert ("<h2>The load" in write_report(store, None).read_text(encoding="utf-8")) is is_crane


@crane_and_other
@pytest.mark.parametrize("file", ["policy.h", "policy.py", "policy.onnx"])
def test_a_kind_labels_its_exports(task, is_crane, file, tmp_path):
    policy = random_policy(Box(0, 1, (1,)), Box(-1, 1, (1,)), name=task)
    written = toddle.write_export(policy, tmp_path / file).read_bytes()
    assert [text in written for text in (b"0: hook: height in m", b"0: winch: speed", b"12.5")] == [is_crane] * 3
