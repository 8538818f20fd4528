"""Evaluating xacro's expressions, so that a stranger's file can compute but cannot run code.

xacro hands them to Python's `eval`, where any attribute may lead to the whole interpreter. Here there are no built-in
names, and an attribute is either a key of a table or a method of a plain value.
"""

import ast
from typing import Any

UNSAFE_BUILTINS = ("type", "vars")
"""xacro offers these, and they reach attributes without a dot."""
_PLAIN_TYPES = (str, list, tuple, dict, set, int, float)
_GETTER = "the attribute"
"""No expression can spell this name."""


def evaluate(expression: str, symbols: dict[str, Any]) -> Any:
    tree = _GuardAttributes().visit(ast.parse(expression.strip(), mode="eval"))
    dict.__setitem__(symbols, "__builtins__", {_GETTER: _attribute})
    return eval(compile(ast.fix_missing_locations(tree), "<xacro>", "eval"), symbols)


class _GuardAttributes(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id.startswith("__"):
            raise ValueError(f'toddle does not let an expression use "{node.id}"')
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        return ast.Call(ast.Name(_GETTER, ast.Load()), [self.visit(node.value), ast.Constant(node.attr)], [])


def _attribute(value: Any, name: str) -> Any:
    if isinstance(value, dict) and name in value:
        return value[name]
    kind = next((kind for kind in _PLAIN_TYPES if isinstance(value, kind)), None)
    if kind and hasattr(kind, name) and not name.startswith(("_", "format")):  # A format can name attributes.
        return getattr(value, name)
    if isinstance(value, dict):
        raise ValueError(f'there is no "{name}" that toddle lets an expression use')
    raise ValueError(f'toddle does not let an expression use "{name}"')
