"""An object's `__dict__`, written out in Python. It holds nothing itself, so it always agrees with the attributes."""

from typing import Any

from toddle.tracing.known.library import Mappings


def has_own(instance: Any, name: str) -> bool:
    """The interpreter has its own versions of this function and of the next two."""
    return name in vars(instance)


def read_own(instance: Any, name: str) -> Any:
    return vars(instance)[name]


def write_own(instance: Any, name: str, value: Any) -> None:
    vars(instance)[name] = value


class OwnAttributes:
    imitates = dict

    def __init__(self, instance: Any) -> None:
        self._instance = instance

    def __contains__(self, name: str) -> bool:
        return has_own(self._instance, name)

    def __getitem__(self, name: str) -> Any:
        return read_own(self._instance, name)

    def __setitem__(self, name: str, value: Any) -> None:
        write_own(self._instance, name, value)

    __len__ = __eq__ = None  # type: ignore[assignment]
    """The interpreter refuses these, where it would otherwise answer as for any object."""

    def update(self, *others: Any, **keywords: Any) -> None:
        for name, value in dict(*others, **keywords).items():
            self[name] = value

    get, setdefault = Mappings.get, Mappings.setdefault
