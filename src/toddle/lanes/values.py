"""A lane value: one number in each of many episodes. Arithmetic on it computes nothing, and records a node."""

from collections.abc import Callable, Iterable
from functools import reduce
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from toddle.lanes.folding import record
from toddle.lanes.graph import Node, constant, current_graph
from toddle.lanes.operations import BITWISE, BOOL, COMPARISONS, FLOAT64, INT32, INT64, LOOSENED, OF_FLOATS

_NUMBERS = (float, int, np.bool_, Real)
_LARGEST_MULTIPLIED_POWER = 16


class NumPyOperand:
    """A base class that passes NumPy's ufuncs and functions to `lanes.arrays`, which fills in these two handlers."""

    handlers: ClassVar[dict[str, Callable[..., Any]]] = {}
    __slots__ = ()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return self.handlers["ufunc"](ufunc, method, *inputs, **options)

    def __array_function__(self, function: Callable[..., Any], types: Any, arguments: Any, options: Any) -> Any:
        return self.handlers["function"](function, *arguments, **options)


def _operator(function: Callable[[Lane, Any], Any]) -> Callable[[Lane, Any], Any]:
    """Make an operator that leaves arrays to NumPy, which then calls it with one element at a time."""
    return lambda a, b: function(a, b) if isinstance(b, (Lane, _NUMBERS)) else NotImplemented


def _both_ways(operation: str) -> tuple[Callable[[Lane, Any], Any], Callable[[Lane, Any], Any]]:
    return _operator(lambda a, b: apply(operation, a, b)), _operator(lambda a, b: apply(operation, b, a))


class Lane(NumPyOperand):
    """Plain numbers take the type of the lane value that they meet. Booleans count as 0 and 1, as Python's do."""

    __slots__ = ("node",)
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, node: Node) -> None:
        self.node = node

    @property
    def constant(self) -> Any:
        """The NumPy scalar that every lane holds, or None."""
        return self.node.constant

    @property
    def type(self) -> np.dtype:
        """The value's dtype. With an attribute of that name, NumPy would take the value for one of its own scalars."""
        return self.node.dtype

    def astype(self, dtype: Any) -> Lane:
        """Convert the value as NumPy does. A float that no whole number of 32 or 64 bits can hold becomes 0."""
        dtype = np.dtype(dtype)
        if dtype == self.type:
            return self
        if dtype == BOOL:
            return self != 0
        node = self.node
        if self.type.kind == "f" and dtype.kind != "f":
            signed = INT32 if dtype.itemsize < 4 or dtype == INT32 else INT64
            fitting = select(abs(self) < 2.0 ** (8 * signed.itemsize - 1), self, 0)
            node = record("convert", signed, (fitting.node,))
        return Lane(record("convert", dtype, (node,)))

    def view(self, dtype: Any) -> Lane:
        """Read the same bits as another type of the same size."""
        return Lane(record("view", np.dtype(dtype), (self.node,)))

    def __bool__(self) -> bool:
        if self.constant is None:
            raise TypeError(
                "this value holds many episodes at once, so `if`, `while`, `and`, `or`, `not`, `min` and `max` cannot "
                "decide on it. Use `where(condition, a, b)`, `&`, `|`, `~`, `minimum` and `maximum` from toddle.lanes"
            )
        return bool(self.constant)

    def __float__(self) -> float:
        if self.constant is None:
            raise TypeError(
                "this value holds many episodes at once, so it cannot become one number or an index. Use NumPy's "
                "functions in place of those of `math`, and `lookup(table, index)` from toddle.lanes to choose a value"
            )
        return float(self.constant)

    def __index__(self) -> int:
        return int(float(self))

    def __neg__(self) -> Lane:
        return apply("negative", self)

    def __pos__(self) -> Lane:
        return self * 1

    def __abs__(self) -> Lane:
        return apply("absolute", self)

    def __invert__(self) -> Lane:
        return apply("invert", self)

    def __round__(self) -> Lane:
        return apply("rint", self)

    def __floor__(self) -> Lane:
        return apply("floor", self)

    def __ceil__(self) -> Lane:
        return -apply("floor", -self)

    def __trunc__(self) -> Lane:
        return apply("trunc", self)

    def __divmod__(self, other: Any) -> tuple[Lane, Lane]:
        return self // other, self % other

    __add__, __radd__ = _both_ways("add")
    __sub__, __rsub__ = _both_ways("subtract")
    __mul__, __rmul__ = _both_ways("multiply")
    __truediv__, __rtruediv__ = _operator(lambda a, b: _divide(a, b)), _both_ways("divide")[1]
    __floordiv__, __rfloordiv__ = _both_ways("floor_divide")
    __mod__, __rmod__ = _both_ways("remainder")
    __pow__, __rpow__ = _operator(lambda a, b: _power(a, b)), _both_ways("power")[1]
    __and__, __rand__ = _both_ways("bitwise_and")
    __or__, __ror__ = _both_ways("bitwise_or")
    __xor__, __rxor__ = _both_ways("bitwise_xor")
    __lshift__, __rlshift__ = _both_ways("left_shift")
    __rshift__, __rrshift__ = _both_ways("right_shift")
    __lt__, __gt__ = _both_ways("less")
    __le__, __ge__ = _both_ways("less_equal")
    __eq__ = _both_ways("equal")[0]
    __ne__ = _operator(lambda a, b: ~apply("equal", a, b))


def lane(value: Any, dtype: Any = None) -> Lane:
    """Return a number, boolean or lane value as a lane value of `dtype`, by default the graph's float type."""
    dtype = current_graph().float_type if dtype is None else np.dtype(dtype)
    if isinstance(value, Lane):
        return value if value.node.dtype == dtype else value.astype(dtype)
    if isinstance(value, np.ndarray) and value.size == 1:
        return lane(value.item(), dtype)
    if not isinstance(value, _NUMBERS):
        raise TypeError(f"expected a single number, not {type(value).__name__}")
    return Lane(constant(value, dtype))


def common_type(*values: Any) -> np.dtype:
    """Return the widest float type among the lane values, or else their integer type, or else bool."""
    widest = None
    for value in values:
        if isinstance(value, Lane) and (dtype := value.node.dtype) is not widest and dtype.kind == "f":
            widest = dtype if widest is None or widest == dtype else FLOAT64
    if widest is not None:
        return widest
    types = {value.node.dtype for value in values if isinstance(value, Lane)}
    plain = [value for value in values if not isinstance(value, Lane | bool | np.bool_)]
    whole = reduce(np.promote_types, types, BOOL)
    if plain and (whole == BOOL or not all(isinstance(value, int | np.integer) for value in plain)):
        return current_graph().float_type
    return whole


def apply(operation: str, *values: Any) -> Lane:
    """Record one of the `OPERATIONS` on numbers and lane values."""
    graph, dtype = current_graph(), common_type(*values)
    if operation in BITWISE:
        if dtype.kind == "f":
            if not any(isinstance(value, Lane) and value.type == BOOL for value in values):
                raise TypeError("`&`, `|`, `^` and `~` take truths. Put each comparison in brackets")
            dtype = BOOL
    elif (dtype == BOOL and operation != "equal") or (dtype.kind != "f" and operation in OF_FLOATS):
        dtype = graph.float_type
    elif dtype.kind != "f" and operation in ("floor", "rint", "trunc"):
        return values[0]
    operands = tuple([x.node if type(x) is Lane and x.node.dtype is dtype else lane(x, dtype).node for x in values])
    fast = (graph.fast_math and dtype.kind == "f") if operation in LOOSENED else None
    return Lane(record(operation, BOOL if operation in COMPARISONS else dtype, operands, fast))


def select(condition: Lane, a: Any, b: Any) -> Lane:
    dtype = a.type if isinstance(a, Lane) and a.type.shape else common_type(a, b)
    return Lane(record("where", dtype, (condition.astype(BOOL).node, lane(a, dtype).node, lane(b, dtype).node)))


def any_of(conditions: Iterable[Lane]) -> Lane:
    """Return where any condition holds. They are joined in a balanced tree, which keeps the graph shallow."""
    first, *others = own = list(conditions) or [lane(False, BOOL)]
    return any_of(own[: len(own) // 2]) | any_of(own[len(own) // 2 :]) if others else first


def _known(value: Any) -> Any:
    return value.constant if isinstance(value, Lane) else value


def _divide(a: Lane, b: Any) -> Lane:
    if current_graph().fast_math and (divisor := _known(b)):
        return a * (1 / float(divisor))
    return apply("divide", a, b)


def _power(base: Lane, exponent: Any) -> Lane:
    """Small whole powers are products, which are quick and keep whole numbers exact."""
    known = _known(exponent)
    if known is None or not abs(known) <= _LARGEST_MULTIPLIED_POWER:
        return apply("power", base, exponent)
    if known == 0.5:
        return apply("sqrt", base)
    if known != int(known):
        quick = current_graph().fast_math
        return apply("exp", apply("log", base) * known) if quick else apply("power", base, exponent)
    whole = int(known)
    if whole < 0:
        return 1 / _power(base, -whole)
    if whole < 2:
        return +base if whole else lane(1, (+base).type)
    return _power(base, whole // 2) * _power(base, whole - whole // 2)
