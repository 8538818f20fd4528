"""Which functions the interpreter runs, and their syntax trees."""

import ast
import inspect
import linecache
import sys
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from toddle.tracing.errors import Untraceable
from toddle.tracing.known.distributions import INTERPRETED, WRITTEN_OUT, scipys_name
from toddle.tracing.known.rectangles import Rect
from toddle.tracing.paths.heap import fields_of

Definition = ast.FunctionDef | ast.Lambda
_CLOSED_PACKAGES = frozenset(("numpy", "pandas", "scipy", "torch", "jax", "matplotlib", "pygame", "numba", "mujoco"))
"""These packages' Python soon calls compiled code, so a refusal reads better if it names the call itself."""


class Parsed(NamedTuple):
    node: Definition
    signature: inspect.Signature
    """It says which parameters have defaults, and not what they are."""
    local_names: frozenset[str]
    global_names: frozenset[str]


def is_interpreted(function: Any) -> bool:
    if type(function) is not FunctionType:
        return False
    package = (function.__globals__.get("__name__") or "").partition(".")[0]
    standard = package in sys.stdlib_module_names and function.__code__.co_filename.startswith((sys.base_prefix, "<"))
    return (not standard and package not in _CLOSED_PACKAGES) or scipys_name(function).endswith(INTERPRETED)


def python_class(value: Any) -> type:
    """Return the value's class, or the Python that is written out for it."""
    return Rect if fields_of(type(value)) else type(value)


def method_of(value: Any, name: str) -> FunctionType | None:
    """Return the special method of the value's class, if that is Python for the interpreter to run."""
    method: Any = getattr(python_class(value), name, None)
    if scipys_name(method) in WRITTEN_OUT:
        return method
    own = type(value).__module__.startswith("toddle.tracing") and not hasattr(type(value), "imitates")
    return method if not own and is_interpreted(method) and not method.__code__.co_filename.startswith("<") else None


def parse_function(function: FunctionType) -> Parsed:
    code = function.__code__
    if not (lines := linecache.getlines(code.co_filename, function.__globals__)):
        raise Untraceable(f"the source of {code.co_qualname} is not in any file")
    return _parse(code, "".join(lines))


@lru_cache(maxsize=1024)
def _parse(code: CodeType, text: str) -> Parsed:
    """The file may have been edited since it was loaded, so its text must compile to the same names and constants."""
    definitions, codes = _module(text, code.co_filename)
    if _outline(code) in {_outline(other) for other in codes if other.co_firstlineno == code.co_firstlineno}:
        spans = [span for span in code.co_positions() if span[0] is not None and span[2] != span[3]]
        candidates = [node for node in definitions if _defines(node, code, spans)]
        if candidates:
            return parse_definition(candidates[-1])
    raise Untraceable(f"the source of {code.co_qualname} is not what Python is running. Was its file edited?")


@lru_cache(maxsize=64)
def _module(text: str, file: str) -> tuple[list[Definition], list[CodeType]]:
    try:
        tree = ast.parse(text)
        codes = [compile(tree, file, "exec", dont_inherit=True)]
    except SyntaxError:
        raise Untraceable(f"{file} cannot be read as Python") from None
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [node for node in ast.walk(tree) if isinstance(node, Definition)], codes


def _outline(code: CodeType) -> tuple[Any, ...]:
    constants = tuple(repr(constant) for constant in code.co_consts if not isinstance(constant, CodeType | frozenset))
    return code.co_name, code.co_names, code.co_varnames, constants


def _defines(node: Definition, code: CodeType, spans: list[Any]) -> bool:
    if isinstance(node, ast.FunctionDef):
        return (
            node.name == code.co_name
            and (node.decorator_list[0] if node.decorator_list else node).lineno == code.co_firstlineno
        )
    first, last = (node.body.lineno, node.body.col_offset), (node.body.end_lineno, node.body.end_col_offset)
    inside = all(
        first <= (line, column) and (end_line, end_column) <= last for line, end_line, column, end_column in spans
    )
    return code.co_name == "<lambda>" and node.lineno == code.co_firstlineno and inside


@lru_cache(maxsize=1024)
def parse_definition(node: Definition) -> Parsed:
    arguments, kinds = node.args, inspect.Parameter
    positional: list[Any] = [(name, kinds.POSITIONAL_ONLY) for name in arguments.posonlyargs]
    positional += [(name, kinds.POSITIONAL_OR_KEYWORD) for name in arguments.args]
    defaults: list[Any] = [kinds.empty] * (len(positional) - len(arguments.defaults)) + [None] * len(arguments.defaults)
    parameters = [kinds(name.arg, kind, default=x) for (name, kind), x in zip(positional, defaults, strict=True)]
    parameters += [kinds(arguments.vararg.arg, kinds.VAR_POSITIONAL)] if arguments.vararg else []
    for name, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
        parameters.append(kinds(name.arg, kinds.KEYWORD_ONLY, default=None if default else kinds.empty))
    parameters += [kinds(arguments.kwarg.arg, kinds.VAR_KEYWORD)] if arguments.kwarg else []

    body = list(_own_nodes(node.body if isinstance(node.body, list) else [node.body]))
    if any(isinstance(part, ast.Yield | ast.YieldFrom | ast.Await) for part in body):
        raise Untraceable(f"{getattr(node, 'name', 'a lambda')} is a generator")
    bound = {part.id for part in body if isinstance(part, ast.Name) and not isinstance(part.ctx, ast.Load)}
    bound |= {part.name for part in body if isinstance(part, ast.FunctionDef | ast.MatchAs) and part.name}
    bound |= {(part.asname or part.name).partition(".")[0] for part in body if isinstance(part, ast.alias)}
    declared = {
        kind: {name for part in body if isinstance(part, kind) for name in part.names}
        for kind in (ast.Global, ast.Nonlocal)
    }
    names = bound - declared[ast.Global] - declared[ast.Nonlocal] | {parameter.name for parameter in parameters}
    return Parsed(node, inspect.Signature(parameters), frozenset(names), frozenset(declared[ast.Global]))


def _own_nodes(nodes: list[Any]) -> Iterator[ast.AST]:
    """List the nodes of one scope, without the insides of its functions and the targets of its comprehensions."""
    for node in nodes:
        yield node
        if isinstance(node, ast.comprehension):
            yield from _own_nodes([node.iter, *node.ifs])
        elif not isinstance(node, Definition):
            yield from _own_nodes(list(ast.iter_child_nodes(node)))
