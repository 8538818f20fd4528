"""Why an environment is not compiled, and where."""

from toddle.tasks.events import Place


class Untraceable(Exception):
    """The environment does something that the interpreter does not know, or that compiled code cannot do."""

    def __init__(self, reason: str, place: Place | None = None) -> None:
        super().__init__(reason)
        self.reason, self.place = reason, place

    @property
    def sentence(self) -> str:
        return f"It cannot be compiled, because {self}."

    def __str__(self) -> str:
        return f"{self.reason} ({self.place})" if self.place else self.reason


class Misseeded(Untraceable):
    """It draws from a generator whose numbers may repeat. Real resets can show that they do not."""


class PoolNeeded(Untraceable):
    """`reset` cannot be traced, and the caller did not allow a pool of real resets."""
