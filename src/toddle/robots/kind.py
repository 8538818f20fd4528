"""What the general layers ask about the task that is made of a robot's file."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from toddle.core.kinds import TaskKind
from toddle.robots import KEY

if TYPE_CHECKING:
    from toddle.core.task_spec import TaskSpec
    from toddle.export.blueprint import Labels
    from toddle.policy.policy import Policy
    from toddle.report.page import Page
    from toddle.report.subject import Subject
    from toddle.runs.store import Store


class RobotFileKind(TaskKind):
    file_suffixes = (".xml", ".urdf", ".xacro")
    file_noun = "a robot's file"

    def recognises(self, spec: TaskSpec) -> bool:
        return KEY in spec.details

    def maker(self, file: str) -> Callable[..., Any]:
        from toddle.robots.task import robot_env

        return partial(robot_env, file)

    def arguments_to_fit(self, spec: TaskSpec) -> dict[str, Any]:
        from toddle.robots.choices import POSE_CHOICES, restored
        from toddle.robots.walking import RobotDetails

        details = RobotDetails.of(spec)
        return {name: restored(details.stored_choices)[name] for name in POSE_CHOICES} if details else {}

    def check_same_details(self, stored: TaskSpec, found: TaskSpec) -> bool:
        from toddle.robots.walking import check_same_robot

        return check_same_robot(stored, found)

    def finding(self, store: Store) -> str | None:
        from toddle.robots.walking import Walking

        return walking.finding if (walking := Walking.of(store)) else None

    def headline(self, store: Store) -> str | None:
        from toddle.robots.walking import Walking

        return walking.sentence if (walking := Walking.of(store)) else None

    def extend_page(self, page: Page, subject: Subject) -> Page:
        from toddle.robots.page import extend_page

        return extend_page(page, subject)

    def labels(self, policy: Policy) -> Labels | None:
        from toddle.robots.export import labels

        return labels(policy)
