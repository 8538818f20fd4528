"""What runs and policies store about their task."""

from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field, JsonValue, model_validator

from toddle.core.arguments import HiddenArguments
from toddle.core.limits import MAX_STEPS
from toddle.core.metric import Metric, MetricName
from toddle.core.secrets import hidden, scrubbed, secrets_in
from toddle.core.task_identity import TaskIdentity
from toddle.core.validation import Count, Model
from toddle.core.wrapper_call import WrapperCall, Wrappers


class TaskSpec(Model):
    name: str
    """A `TaskIdentity`, written out: a Gymnasium id, `module:Id` or `file.py:name`, say."""
    env_args: HiddenArguments = {}
    wrappers: Wrappers = []
    metric: MetricName | None = None
    """What judges an episode in place of its return. `threshold` is then a value of this."""
    mask: bool = False
    """Whether policies take only the actions that the task's action mask allows."""
    max_steps: Annotated[Count, Field(ge=1, le=MAX_STEPS)] | None = None
    """The step limit, which is None only for a task that ends its own episodes."""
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
        return self.identity.home is not None or self.wrappers_name_code

    @property
    def wrapper_calls(self) -> list[WrapperCall]:
        return list(map(WrapperCall.named, self.wrappers))

    @property
    def wrappers_name_code(self) -> bool:
        return any(call.names_code for call in self.wrapper_calls)

    @property
    def judged_by(self) -> Metric | None:
        return Metric.named(self.metric) if self.metric else None

    @property
    def is_wrapped(self) -> bool:
        """Whether the environment lies in wrappers that its name does not tell of."""
        return bool(self.wrappers or self.mask or (self.judged_by and self.judged_by.total))

    @property
    def label(self) -> str:
        """The task's name for a sentence, as in "maze.py:Maze + FrameStackObservation(stack_size=4)"."""
        return " + ".join([self.name, *(call.label for call in self.wrapper_calls)])

    @property
    def short_label(self) -> str:
        """The task's name for a figure or a table, as in "Maze + FrameStack(4)". Different tasks may share it."""
        name = self.identity.member if self.identity.file_kind else str(replace(self.identity, home=None))
        return " + ".join([name, *(call.short_label for call in self.wrapper_calls)])
