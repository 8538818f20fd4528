"""The wrappers that a user names with --wrapper."""

import hashlib
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium.wrappers import TimeLimit

from toddle.core.errors import InputError, suggest
from toddle.core.wrapper_call import WrapperCall
from toddle.tasks.fingerprint import fingerprint_of
from toddle.tasks.sources import Homes


@dataclass(frozen=True)
class Wrapping:
    """Puts one wrapper round an environment."""

    wrapper: Callable[..., Any]
    call: WrapperCall
    fingerprint: str | None

    def __call__(self, env: gymnasium.Env) -> gymnasium.Env:
        positional, keywords = self.call.arguments()
        if not isinstance(wrapped := self.wrapper(env, *positional, **keywords), gymnasium.Env):
            raise InputError(f"The wrapper {self.call} made a {type(wrapped).__name__}, not a Gymnasium environment.")
        return wrapped


def find_wrapper(text: str, homes: Homes) -> Wrapping:
    call = WrapperCall.named(text)
    module, _, fingerprint = homes.load(call.home)
    if not callable(wrapper := getattr(module, call.member, None)):
        classes = [name for name, value in vars(module).items() if _is_wrapper_class(value)]
        hint = suggest(call.member, classes) if classes else "It has no wrapper class."
        raise InputError(f'{call.home} has no wrapper "{call.member}". {hint}')
    if wrapper is TimeLimit:
        raise InputError("Give a step limit with --max-steps, not with the wrapper TimeLimit.")
    positional, keywords = call.arguments()
    signature = inspect.signature(wrapper.__init__ if inspect.isclass(wrapper) else wrapper)
    implicit = 2 if inspect.isclass(wrapper) else 1  # The environment comes first, after a class's `self`.
    try:
        signature.bind(*[None] * implicit, *positional, **keywords)
    except TypeError as error:
        names = ", ".join(list(signature.parameters)[implicit:]) or "none"
        raise InputError(
            f"The wrapper {call.label}: {error}. Its arguments go in brackets, and are: {names}."
        ) from None
    return Wrapping(wrapper, call, fingerprint or fingerprint_of(wrapper, call.member))


def joint_fingerprint(of_task: str | None, wrappings: Sequence[Wrapping]) -> str | None:
    """The task's fingerprint, with that of any wrapper that is not Gymnasium's."""
    if not (parts := [wrapping.fingerprint for wrapping in wrappings if wrapping.fingerprint]):
        return of_task
    return hashlib.sha256(" ".join([of_task or "", *parts]).encode()).hexdigest()


def _is_wrapper_class(value: Any) -> bool:
    return inspect.isclass(value) and issubclass(value, gymnasium.Wrapper)
