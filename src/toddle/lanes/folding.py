"""Recording an operation in its simplest form. No rule changes a result, but for those that `fast_math` allows."""

from collections.abc import Callable, Hashable
from itertools import permutations, product
from typing import Any

import numpy as np

from toddle.lanes.graph import Node, constant, current_graph
from toddle.lanes.operations import BOOL, COMPARISONS, OPERATIONS


def record(operation: str, dtype: np.dtype, operands: tuple[Node, ...], detail: Hashable = None) -> Node:
    """Return the node for an operation whose operands already have the right types."""
    for operand in operands:
        if operand.constant is None:
            break
    else:
        if meaning := meaning_of(operation, dtype, detail):
            with np.errstate(all="ignore"):
                return constant(meaning(*[operand.detail for operand in operands]), dtype)
    rule = _RULES.get(operation)
    return (rule and rule(operation, dtype, detail, *operands)) or current_graph().node(
        operation, dtype, operands, detail
    )


def meaning_of(operation: str, dtype: np.dtype, detail: Any) -> Callable[..., Any] | None:
    """Return the operation as a function of NumPy arrays or scalars, or None for a loop or a block."""
    if operation == "convert":
        return lambda x: x.astype(dtype)
    if operation == "view":
        return lambda x: x.view(dtype)
    if operation == "lookup":
        return lambda index: detail.entries[index]
    if operation == "library_call":
        return getattr(np, detail)  # NumPy knows C's names too.
    return OPERATIONS[operation].meaning


def _negative(x: Node, fast: bool) -> Node:
    return record("negative", x.dtype, (x,), fast)


def _is_loose_product(x: Node) -> bool:
    return x.operation == "multiply" and bool(x.detail)


def _sum(operation: str, dtype: np.dtype, fast: bool, a: Node, b: Node) -> Node | None:
    # In floats, adding 0 turns -0 into 0 though adding -0 changes nothing, and an infinity less itself is not zero.
    adding, loose = operation == "add", fast or dtype.kind != "f"
    if b.constant == 0 and (loose or np.signbit(b.constant) == adding):
        return a
    if a.constant == 0 and (loose or (adding and np.signbit(a.constant))):
        return b if adding else _negative(b, fast)
    if loose and a is b and not adding:
        return constant(0, dtype)
    # Fusing is decided here and not in LLVM, so that rounding never depends on the code around.
    if fast and _is_loose_product(b):
        left, right = b.operands
        return record("multiply_add", dtype, (left if adding else _negative(left, fast), right, a))
    if fast and _is_loose_product(a):
        return record("multiply_add", dtype, (*a.operands, b if adding else _negative(b, fast)))
    return None


def _product(_: str, dtype: np.dtype, fast: bool, a: Node, b: Node) -> Node | None:
    for factor, other in ((a, b), (b, a)):
        if factor.constant == 1:
            return other
        if factor.constant == -1:
            return _negative(other, fast)
        if factor.constant == 0 and (fast or dtype.kind != "f"):
            return constant(0, dtype)
    return None


def _negation(_: str, dtype: np.dtype, fast: bool, x: Node) -> Node | None:
    if x.operation == "negative":
        return x.operands[0]
    if fast and _is_loose_product(x):
        return record("multiply", dtype, (_negative(x.operands[0], fast), x.operands[1]), fast)
    return None


def _quotient(_: str, dtype: np.dtype, fast: bool, a: Node, b: Node) -> Node | None:
    return a if b.constant == 1 or (fast and a.constant == 0) else None


def _opposite(a: Node, b: Node) -> bool:
    return (a.operation == "invert" and a.operands[0] is b) or (b.operation == "invert" and b.operands[0] is a)


def _logic(operation: str, dtype: np.dtype, _: None, a: Node, b: Node) -> Node | None:
    if a is b:
        return a
    if dtype != BOOL:
        return None
    decisive = operation == "bitwise_or"
    for known, other in ((a, b), (b, a)):
        if known.constant is not None:
            return known if known.constant == decisive else other
    # The two arms of a branch together are the path that led to it.
    if decisive and a.operation == b.operation == "bitwise_and":
        for (shared, one), (same, other) in product(permutations(a.operands), permutations(b.operands)):
            if shared is same and _opposite(one, other):
                return shared
    return constant(decisive, BOOL) if _opposite(a, b) else None


def _inversion(_: str, dtype: np.dtype, detail: None, x: Node) -> Node | None:
    return x.operands[0] if x.operation == "invert" else None


def _comparison(operation: str, dtype: np.dtype, _: None, a: Node, b: Node) -> Node | None:
    if a is b and a.dtype.kind != "f":
        return constant(operation != "less", BOOL)
    # A test of a choice between two constants is a test of the choice's condition.
    if a.operation == "where" and all(x.operation == "constant" for x in (*a.operands[1:], b)):
        condition, *arms = a.operands
        return record("where", BOOL, (condition, *(record(operation, BOOL, (arm, b)) for arm in arms)))
    return None


def _choice(_: str, dtype: np.dtype, detail: None, condition: Node, a: Node, b: Node) -> Node | None:
    if condition.constant is not None or a is b:
        return a if a is b or condition.constant else b
    if dtype.shape and "undefined" in (a.operation, b.operation):
        return b if a.operation == "undefined" else a
    if condition.operation == "invert":
        return record("where", dtype, (condition.operands[0], b, a))
    if a.operation == "where" and a.operands[0] is condition:
        return record("where", dtype, (condition, a.operands[1], b))
    if b.operation == "where" and b.operands[0] is condition:
        return record("where", dtype, (condition, a, b.operands[2]))
    if dtype == BOOL and (a.constant is not None or b.constant is not None):
        known, other, holds = (a, b, True) if a.constant is not None else (b, a, False)
        test = condition if holds == known.constant else record("invert", BOOL, (condition,))
        return record("bitwise_or" if known.constant else "bitwise_and", BOOL, (test, other))
    return None


def _conversion(operation: str, dtype: np.dtype, _: None, x: Node) -> Node | None:
    if x.dtype == dtype:
        return x
    if operation == "convert" and x.operation == "where" and all(arm.operation == "constant" for arm in x.operands[1:]):
        return record("where", dtype, (x.operands[0], *(record(operation, dtype, (arm,)) for arm in x.operands[1:])))
    lossless = operation == "view" or (dtype.kind == x.dtype.kind and dtype.itemsize < x.dtype.itemsize)
    return x.operands[0] if lossless and x.operation == operation and x.operands[0].dtype == dtype else None


_RULES: dict[str, Callable[..., Node | None]] = {
    "add": _sum,
    "subtract": _sum,
    "multiply": _product,
    "negative": _negation,
    "divide": _quotient,
    "bitwise_and": _logic,
    "bitwise_or": _logic,
    "invert": _inversion,
    "where": _choice,
    "convert": _conversion,
    "view": _conversion,
    **dict.fromkeys(COMPARISONS, _comparison),
}
