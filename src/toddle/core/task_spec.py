"""What runs and policies store about their task."""

import re
from typing import Annotated, Any

from pydantic import Field, JsonValue, model_validator

from toddle.core.arguments import HiddenArguments
from toddle.core.limits import MAX_STEPS
from toddle.core.secrets import hidden, scrubbed, secrets_in
from toddle.core.validation import Count, Model


class TaskSpec(Model):
    name: str
    """A Gymnasium id, `module:Id` or `file.py:name`. A name with a colon stands for Python code.

    A Python object's may end in `(size=9)` or `[size=9]`, and in ` #2` if a study has another of that name."""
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
    def names_code(self) -> bool:
        return ":" in self.name


def bare_name(name: str) -> str:
    """Without what tells one Python object from its namesakes."""
    return re.sub(r"(\([^()]*\)|\[[^][]*\])?( #\d+)?$", "", name)


def python_source(name: str) -> str | None:
    """How to write a task that no command line can name: a partial, an instance, or one made in a notebook."""
    bare = bare_name(name)
    if bare == name and not name.startswith("__main__:") and "<" not in name:
        return None
    maker, ending = re.split("[:.]", bare)[-1].replace("<lambda>", "your_task"), name[len(bare) :]
    if ending.endswith(")"):
        return f"functools.partial({maker}, {ending[1:]}"
    return "your_task" if ending else maker
