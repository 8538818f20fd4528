"""Which variables of a function a loop need not carry, because each is assigned before it is read again."""

import ast
from functools import lru_cache

_LOOPS, _FUNCTIONS = (ast.For, ast.While), (ast.FunctionDef, ast.Lambda)


@lru_cache(maxsize=1024)
def read_after_a_turn(function: ast.AST, loop: ast.For | ast.While) -> frozenset[str]:
    """Return the names that may be read, with no assignment first, once a turn of the loop has ended."""
    parents = {child: node for node in ast.walk(function) for child in ast.iter_child_nodes(node)}
    names = set[str]()
    node: ast.AST = loop
    while not isinstance(node, _FUNCTIONS):
        if isinstance(node, _LOOPS):
            names |= _exposed([node])
        elif not isinstance(node, ast.If):
            names |= _reads(node)
        for _, block in ast.iter_fields(parents[node]):
            if isinstance(block, list) and node in block:
                names |= _exposed(block[block.index(node) + 1 :])
        node = parents[node]
    # An inner function may read a variable at any time.
    inner = (part for part in ast.walk(node) if isinstance(part, _FUNCTIONS) and part is not node)
    return frozenset(names.union(*map(_reads, inner)))


def assigned_names(*targets: ast.AST) -> frozenset[str]:
    """Return the variables that assigning to these targets is sure to set."""
    names = (assigned_names(*target.elts) for target in targets if isinstance(target, ast.Tuple | ast.List))
    return frozenset(target.id for target in targets if isinstance(target, ast.Name)).union(*names)


def _exposed(statements: list[ast.stmt], assigned: frozenset[str] = frozenset()) -> set[str]:
    """Return the names that the statements may read before they assign them."""
    names = set[str]()
    for statement in statements:
        if isinstance(statement, ast.For):
            names |= (_reads(statement.iter) | _reads(statement.target)) - assigned
            names |= _exposed(statement.body, assigned | assigned_names(statement.target))
            names |= _exposed(statement.orelse, assigned)
        elif isinstance(statement, ast.If | ast.While):
            names |= _reads(statement.test) - assigned
            names |= _exposed(statement.body, assigned) | _exposed(statement.orelse, assigned)
        else:
            names |= _reads(statement) - assigned
            assigned |= assigned_names(*statement.targets) if isinstance(statement, ast.Assign) else frozenset()
    return names


def _reads(node: ast.AST) -> set[str]:
    parts = list(ast.walk(node))
    changed = (part.target for part in parts if isinstance(part, ast.AugAssign))
    read = {part.id for part in parts if isinstance(part, ast.Name) and not isinstance(part.ctx, ast.Store)}
    return read | assigned_names(*changed)
