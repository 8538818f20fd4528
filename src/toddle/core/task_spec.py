"""What runs and policies store about their task."""

from typing import Annotated

from pydantic import Field, JsonValue

from toddle.core.limits import MAX_STEPS
from toddle.core.validation import Count, Model


class TaskSpec(Model):
    name: str
    """A Gymnasium id, `module:Id` or `file.py:name`. A name with a colon stands for Python code."""
    env_args: dict[str, JsonValue] = {}
    max_steps: Annotated[Count, Field(ge=1, le=MAX_STEPS)] | None = None
    """None only for a task that ends its own episodes."""
    threshold: float | None = None
    fingerprint: str | None = None
    """A hash of the user's files behind the task, which tells when they have changed."""
    details: dict[str, JsonValue] = {}
    """Whatever the environment's `toddle_details` holds: a robot's body, say."""

    @property
    def names_code(self) -> bool:
        return ":" in self.name
