"""What runs and policies store about their task."""

from typing import Annotated, Any

from pydantic import Field, JsonValue, model_validator

from toddle.core.arguments import HiddenArguments
from toddle.core.limits import MAX_STEPS
from toddle.core.secrets import hidden, scrubbed, secrets_in
from toddle.core.task_identity import TaskIdentity
from toddle.core.validation import Count, Model


class TaskSpec(Model):
    name: str
    """A `TaskIdentity`, written out: a Gymnasium id, `module:Id` or `file.py:name`, say."""
    env_args: HiddenArguments = {}
    max_steps: Annotated[Count, Field(ge=1, le=MAX_STEPS)] | None = None
    """None only for a task that ends its own episodes."""
    threshold: float | None = None
    threshold_note: str | None = None
    """A sentence that says why the task's own threshold does not hold, when it had one."""
    fingerprint: str | None = None
    """A hash of the user's files behind the task, which tells when they have changed."""
    details: dict[str, JsonValue] = {}
    """Whatever the environment's `toddle_details` holds: a robot's body, say."""

    @model_validator(mode="before")
    @classmethod
    def _details_without_secrets(cls, data: Any) -> Any:
        if isinstance(data, dict) and "details" in data:
            return data | {"details": scrubbed(hidden(data["details"]), secrets_in(data.get("env_args")))}
        return data

    @property
    def identity(self) -> TaskIdentity:
        return TaskIdentity.named(self.name)

    @property
    def names_code(self) -> bool:
        return self.identity.home is not None
