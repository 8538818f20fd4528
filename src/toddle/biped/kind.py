"""What the general layers ask about the biped's tasks."""

from typing import TYPE_CHECKING

from toddle.biped import SHIPPED
from toddle.biped.ids import ENTRY_POINTS
from toddle.core.kinds import TaskKind

if TYPE_CHECKING:
    from toddle.core.task_spec import TaskSpec
    from toddle.engines.audited.compiled_copy import Tracer
    from toddle.export.blueprint import Driver, Labels
    from toddle.policy.policy import Policy
    from toddle.report.page import Page
    from toddle.report.subject import Subject
    from toddle.runs.store import Store


class BipedKind(TaskKind):
    ids = ENTRY_POINTS
    engines = {"mujoco": "toddle.biped.engines.mujoco:MujocoEngine"}
    hardware_engine = "floor"
    policies = SHIPPED

    def recognises(self, spec: TaskSpec) -> bool:
        """A user's own task that wraps the biped has another name, but keeps the biped's details."""
        return {"robot", "reach"} <= spec.details.keys() or spec.identity.member.startswith("toddle/Biped")

    def tracer(self, spec: TaskSpec) -> Tracer | None:
        from toddle.biped.stored import Origin

        if not Origin.of(spec):
            return None
        from toddle.biped.engines.tracer import trace_biped

        return trace_biped

    def finding(self, store: Store) -> str | None:
        """A guess run keeps its own finding, which says whether guessing solved the task."""
        from toddle.biped.stored import walking_of

        walking = walking_of(store) if store.record.command != "guess" else None
        return walking.finding if walking else None

    def headline(self, store: Store) -> str | None:
        from toddle.biped.stored import walking_of

        return walking.sentence if (walking := walking_of(store)) else None

    def hardware_page(self, subject: Subject) -> Page:
        from toddle.biped.pages.floor import page

        return page(subject)

    def why_not_filmed(self, store: Store) -> str | None:
        reason = "the trials were on the floor. toddle replay films the champion in simulation."
        return reason if store.record.on_hardware else None

    def extend_page(self, page: Page, subject: Subject) -> Page:
        from toddle.biped.pages.walk import extend_page

        return extend_page(page, subject)

    def labels(self, policy: Policy) -> Labels | None:
        from toddle.biped.export import labels

        return labels(policy)

    def driver(self, policy: Policy) -> Driver | None:
        from toddle.biped.export import own_driver

        return own_driver(policy)

    def main_table(self, store: Store) -> str | None:
        if not store.record.on_hardware:
            return None
        from toddle.biped.commands.adapt import is_adaptation
        from toddle.biped.engines.floor import TRIALS

        return TRIALS if is_adaptation(store.record) else None
