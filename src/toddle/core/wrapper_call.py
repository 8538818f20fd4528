"""A wrapper as users type it and files store it: `module:Name(arguments)`. Reading one runs no code."""

import ast
import re
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Self

from pydantic import BeforeValidator

from toddle.core.secrets import hidden_in_line, secrets_in

GYMNASIUM = "gymnasium.wrappers"
EXAMPLE = f"{GYMNASIUM}:FrameStackObservation(stack_size=4)"
_CALL = re.compile(r"(?P<home>.+?):(?P<member>[^\W\d]\w*)\s*(?P<arguments>\(.*\))?", re.DOTALL)
_HARMLESS = re.compile(
    r"(Delay|Discretize|Dtype|Filter|Flatten|FrameStack|Grayscale|MaxAndSkip|Rescale|Reshape|Resize|TimeAware)Observation"
    r"|(Clip|Discretize|Repeat|Rescale|Sticky)Action|ClipReward"
)
"""Gymnasium's wrappers that only compute. Its others write files or open windows."""


@dataclass(frozen=True)
class WrapperCall:
    home: str
    """A module, or a Python file."""
    member: str
    positional: tuple[str, ...] = ()
    keywords: tuple[tuple[str, str], ...] = ()
    """The keyword arguments, sorted by name. All arguments are held as the text of Python literals."""

    @classmethod
    def named(cls, text: str) -> Self:
        """Parse a wrapper's text, or raise `ValueError` with a message for the user."""
        shown = hidden_in_line(text)[:100]
        if not (found := _CALL.fullmatch(text.strip())):
            raise ValueError(f'"{shown}" should have the form module:Name or file.py:Name, as in {EXAMPLE}')
        try:
            positional, keywords = _literal_arguments(found["arguments"] or "()")
        except SyntaxError, ValueError, TypeError, MemoryError, RecursionError:
            raise ValueError(
                f'the arguments of "{shown}" should be Python literals: numbers, quoted text, True, False, None, and '
                "lists, tuples or dicts of them. For anything else, write a function that wraps the environment"
            ) from None
        call = cls(found["home"], found["member"], positional, keywords)
        if secrets_in(call.arguments()):
            raise ValueError(
                f"the arguments of {call.member} would be stored, so they cannot hold a secret. "
                "Let the wrapper read it from an environment variable"
            )
        return call

    def __str__(self) -> str:
        return f"{self.home}:{self.label}"

    def arguments(self) -> tuple[list[Any], dict[str, Any]]:
        """Return the arguments as new objects each time, since a wrapper may change what it is given."""
        return list(map(ast.literal_eval, self.positional)), {k: ast.literal_eval(v) for k, v in self.keywords}

    @property
    def label(self) -> str:
        """The call without its module."""
        arguments = ", ".join([*self.positional, *map("=".join, self.keywords)])
        return f"{self.member}({arguments})" if arguments else self.member

    @property
    def short_label(self) -> str:
        """A label for a figure, as in `FrameStack(4)`."""
        name = re.sub(r"(?<=.)(Observation)?(Wrapper)?$", "", self.member)
        values = [*self.positional, *(value for _, value in self.keywords)]
        return f"{name}({values[0]})" if len(values) == 1 else name + self.label.removeprefix(self.member)

    @property
    def names_code(self) -> bool:
        """Whether it may run only when the user names it, and never on a stored file's word."""
        return not (self.home == GYMNASIUM and _HARMLESS.fullmatch(self.member))


def _literal_arguments(brackets: str) -> tuple[tuple[str, ...], tuple[tuple[str, str], ...]]:
    call = ast.parse(f"wrapper{brackets}", mode="eval").body
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
        raise ValueError("there is more than one call")
    keywords = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    if len(keywords) != len(call.keywords):
        raise ValueError("a keyword is repeated or unpacked")
    for node in (*call.args, *keywords.values()):
        ast.literal_eval(node)
    return tuple(map(ast.unparse, call.args)), tuple((name, ast.unparse(keywords[name])) for name in sorted(keywords))


def _text_of(wrapper: Any) -> str:
    """Return a wrapper's text. In Python it may be a class, a function, or a `partial` of one with keywords."""
    if isinstance(wrapper, str):
        return wrapper
    if isinstance(wrapper, partial) and not wrapper.args:
        return f"{_text_of(wrapper.func)}({', '.join(f'{k}={v!r}' for k, v in wrapper.keywords.items())})"
    name, module = getattr(wrapper, "__qualname__", ""), getattr(wrapper, "__module__", "")
    if not name.isidentifier():
        raise ValueError(f'each should be text, such as "{EXAMPLE}", or a class or function at the top of a module')
    return f"{GYMNASIUM if module.startswith(GYMNASIUM) else module}:{name}"


def _texts(given: Any) -> list[str]:
    wrappers = given if isinstance(given, list | tuple) else [] if given is None else [given]
    return [str(WrapperCall.named(_text_of(wrapper))) for wrapper in wrappers]


Wrappers = Annotated[list[str], BeforeValidator(_texts)]
"""A model's field of wrappers, innermost first, each in its one stored spelling. One may be given without a list."""
