"""Why an environment is not compiled, and where."""

from toddle.tasks.events import Place
from toddle.tracing.remedies import with_remedy

UNKNOWN = "it does something that tracing does not know"
"""The reason for any error inside the tracer, whose own message would tell a user nothing."""


class Untraceable(Exception):
    """The environment does something that the interpreter does not know, or that compiled code cannot do."""

    def __init__(self, reason: str, place: Place | None = None) -> None:
        super().__init__(reason)
        self.reason, self.place = reason, place

    @property
    def sentence(self) -> str:
        """The reason, the user's line and a remedy."""
        reason, remedy = with_remedy(self.reason)
        return f"It cannot be compiled, because {Untraceable(reason, self.place)}.{f' {remedy}.' if remedy else ''}"

    def __str__(self) -> str:
        return f"{self.reason} ({self.place})" if self.place else self.reason


class Misseeded(Untraceable):
    """It draws from a generator whose numbers may repeat. Real resets can show that they do not."""


class UnsupportedModel(Untraceable):
    """The cause lies in a MuJoCo model. No line of Python is to blame, and no other way of tracing would help."""

    def __str__(self) -> str:
        return self.reason

    @property
    def sentence(self) -> str:
        return f"It cannot be compiled, because {self}."


class OutOfWork(BaseException):
    """Tracing has taken all the work that its caller allowed. No `except Exception` may try another way after this."""


class PoolNeeded(Untraceable):
    """`reset` cannot be traced, and the caller did not allow a pool of real resets."""
