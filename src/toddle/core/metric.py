"""A number in a task's `info` that takes the return's place, as users type it: `[-][any:|sum:|mean:]NAME`."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import AfterValidator

RETURN = "return"
"""As a metric's name, this means the return itself."""
_METRIC = re.compile(r"(?P<minus>-?)(?:(?P<total>any|sum|mean):)?(?P<entry>.*)", re.DOTALL)


@dataclass(frozen=True)
class Metric:
    entry: str
    """Its name in the environment's `info`."""
    total: str | None = None
    """How an episode's steps are combined: "any", "sum" or "mean". None takes the last step's value."""
    sign: int = 1
    """-1 where lower is better, since scores are always maximised."""

    @classmethod
    def named(cls, text: str) -> Self:
        found = _METRIC.fullmatch(text)
        assert found
        return cls(found["entry"], found["total"], -1 if found["minus"] else 1)

    @property
    def name(self) -> str:
        """Its name among the metrics of an episode's last step."""
        return f"{self.total}:{self.entry}" if self.total else self.entry

    @property
    def span(self) -> Literal["last step", "episode"]:
        return "episode" if self.total else "last step"

    @property
    def label(self) -> str:
        """A label for an axis, as in "success, last step"."""
        how = {None: "last step", "any": "any step", "sum": "episode's sum", "mean": "episode's mean"}[self.total]
        return f"{'−' * (self.sign < 0)}{self.entry}, {how}"

    def sentence(self, is_rate: bool) -> str:
        """Say what a score means. It `is_rate` if each episode gave 0 or 1."""
        if self.total == "any":
            meaning = f"the share of episodes in which {self.entry} is true at any step"
        elif self.total:
            meaning = f"the {self.total} of {self.entry} over an episode's steps, averaged over episodes"
        elif is_rate:
            meaning = f"the share of episodes in which {self.entry} is true at the last step"
        else:
            meaning = f"{self.entry} at an episode's last step, averaged over episodes"
        return f"A score is {'minus ' * (self.sign < 0)}{meaning}."


def _checked(text: str) -> str:
    if not Metric.named(text := text.strip()).entry:
        raise ValueError("should name a number in the task's info, such as is_success")
    return text


MetricName = Annotated[str, AfterValidator(_checked)]
