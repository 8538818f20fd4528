"""Which task is meant. A task's name, as users type it and as files store it, is this record written out."""

import re
from dataclasses import dataclass, replace
from typing import Literal, Self

from toddle.core.kinds import TaskKind, kind_of_file

_NAME = re.compile(
    r"(?P<bare>.*?)(?:\((?P<partial>[^()]*)\)|\[(?P<instance>[^][]*)\])?(?: #(?P<number>[1-9]\d{0,8}))?", re.DOTALL
)
_PATH = re.compile(r"(?P<folder>(?:.*[/\\])?)(?P<file>[^/\\]*)", re.DOTALL)
_BRACKETS = {"plain": "", "partial": "({})", "instance": "[{}]"}


@dataclass(frozen=True)
class TaskIdentity:
    member: str
    """A Gymnasium id, or the name of a class, a function or a data file."""
    home: str | None = None
    """The module, file or folder that holds the member. None for an id that Gymnasium knows without other code."""
    form: Literal["plain", "partial", "instance"] = "plain"
    """Whether the member was given as it is, in a `functools.partial`, or as an instance."""
    arguments: str = ""
    """The arguments of a partial or an instance, as in "size=9, walls=2"."""
    number: int | None = None
    """A number from 2 for a later task of a study that would otherwise have the name of an earlier one."""

    @classmethod
    def named(cls, name: str) -> Self:
        found = _NAME.fullmatch(name)
        assert found
        home, colon, member = found["bare"].rpartition(":")
        identity = cls(member, home if colon else None, number=int(found["number"]) if found["number"] else None)
        if kind_of_file(found["bare"]) and (path := _PATH.fullmatch(found["bare"])):
            identity = replace(identity, member=path["file"], home=path["folder"])
        if found["partial"] is not None:
            return replace(identity, form="partial", arguments=found["partial"])
        if found["instance"] is not None:
            return replace(identity, form="instance", arguments=found["instance"])
        return identity

    def __str__(self) -> str:
        home = "" if self.home is None else self.home if self.file_kind else f"{self.home}:"
        number = "" if self.number is None else f" #{self.number}"
        return home + self.member + _BRACKETS[self.form].format(self.arguments) + number

    @property
    def file_kind(self) -> TaskKind | None:
        """The kind of task that is made of the member, if that is a data file. Its home is then its folder."""
        return kind_of_file(self.member)

    @property
    def bare(self) -> TaskIdentity:
        """The member and its home alone, which is all that a command line can name."""
        return TaskIdentity(self.member, self.home)

    @property
    def python_source(self) -> str | None:
        """How to write a task that no command line can name: a partial, an instance, or one made in a notebook."""
        if self == self.bare and self.home != "__main__" and "<" not in self.member:
            return None
        maker = self.member.rpartition(".")[2].replace("<lambda>", "your_task")
        if self.number or self.form == "instance":
            return "your_task"
        return f"functools.partial({maker}, {self.arguments})" if self.form == "partial" else maker
