"""Command-line flags, made from the same models that validate options in Python and in study files."""

import inspect
from collections.abc import Callable, Collection
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from toddle.core.arguments import typed_value
from toddle.core.errors import InputError
from toddle.core.secrets import hidden_in_line
from toddle.experiments.options import flag_of

Command = Callable[..., None]
TaskArgument = Annotated[str, typer.Argument(metavar="TASK", help="A Gymnasium id, module:Id, or file.py:name.")]
PolicyArgument = Annotated[str, typer.Argument(metavar="RUN|POLICY", help="A run folder or a policy file.")]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print only the summary, as JSON.")]


def with_flags(
    model: type[BaseModel], skip: Collection[str] = (), only: Collection[str] = (), hidden: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Give a command a flag for each of the model's fields. Its `**options` get those that the user typed.

    A `hidden` flag is left out of the help, but still reaches the model, which can say why it refuses it.
    """

    def decorate(command: Command) -> Command:
        own = [p for p in inspect.signature(command).parameters.values() if p.kind is not p.VAR_KEYWORD]
        taken = {*skip, *(parameter.name for parameter in own)}
        fields = {n: f for n, f in model.model_fields.items() if n not in taken and (n in only or not only)}

        def run(**values: Any) -> None:
            typed = {name: value for name in fields if (value := values.pop(name)) not in (None, [])}
            options = {n: _assignments(v) if get_origin(fields[n].annotation) is dict else v for n, v in typed.items()}
            command(**values, **options)

        parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in own]
        parameters += [_parameter(name, field, name in hidden) for name, field in fields.items()]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        run.__doc__ = command.__doc__
        return run

    return decorate


def _parameter(name: str, field: FieldInfo, hidden: bool) -> inspect.Parameter:
    """Values stay text here. The model converts them, so that every way in gives the same errors."""
    flag, text = flag_of(name, field), field.description or ""
    kind: Any
    if field.annotation is bool:
        kind, metavar, flag = bool, None, f"{flag}/--no-{flag[2:]}"
        text += "" if "Default" in text else f" Default: {'on' if field.default else 'off'}."
    elif get_origin(field.annotation) is dict:
        kind, metavar = list[str], "KEY=VALUE"
    elif get_origin(field.annotation) is list:
        kind, metavar = list[str], flag[2:].upper()
    else:
        kind, metavar = str, name.rpartition("_")[2].upper()
        if get_origin(field.annotation) is Literal:
            text += f" One of {', '.join(get_args(field.annotation))}."
        if field.default is not None and "Default" not in text:
            shown = ",".join(map(str, field.default)) or "none" if isinstance(field.default, tuple) else field.default
            text += f" Default: {shown}."
    annotation = Annotated[
        kind | None, typer.Option(flag, help=text, metavar=metavar, show_default=False, hidden=hidden)
    ]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _assignments(texts: list[str]) -> dict[str, Any]:
    """Return the values of KEY=VALUE pairs, by key."""
    values: dict[str, Any] = {}
    for text in texts:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not key or not equals:
            raise InputError(f'"{hidden_in_line(text)}" should have the form KEY=VALUE.')
        if key in values:
            raise InputError(f'"{key}" is given twice. Keep one.')
        values[key] = typed_value(value)
    return values
