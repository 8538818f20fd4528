"""Evaluating Python's expressions."""

import ast
import operator
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from toddle.lanes.values import Lane
from toddle.tasks.events import Place
from toddle.tracing.errors import Untraceable
from toddle.tracing.known.source import Definition, parse_definition
from toddle.tracing.language.calls import ITERATOR_MAKERS
from toddle.tracing.language.frames import CallFrame, Closure
from toddle.tracing.objects import operators
from toddle.tracing.objects.attributes import Super, attribute_or_default
from toddle.tracing.objects.containers import entries_of, read_item, write_item
from toddle.tracing.objects.lists import fixed_values, insert_item, new_list
from toddle.tracing.objects.plain import is_plain, run
from toddle.tracing.objects.records import Records
from toddle.tracing.paths.cells import is_compact
from toddle.tracing.paths.trace import Effects, Exits, Trace
from toddle.tracing.paths.values import TEXT, Choice, Items, Record, Symbol, is_number, is_tuple, lane_of

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow, ast.MatMult: operator.matmul,
    ast.LShift: operator.lshift, ast.RShift: operator.rshift, ast.BitAnd: operator.and_, ast.BitOr: operator.or_,
    ast.BitXor: operator.xor, ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert,
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.Eq: operator.eq, ast.NotEq: operator.ne,
}  # fmt: skip
_CONVERSIONS: dict[int, Callable[[Any], Any]] = {ord("r"): repr, ord("s"): str, ord("a"): ascii}
_COLLECTORS = list, tuple, set, frozenset, dict, deque, sum, sorted, min, max
"""Without a `key`, these take every item of an iterator, and do nothing else that it could notice."""
_ADVICE = "Write `list(...)` around it"


def _is_among(function: Any, functions: Iterable[Any]) -> bool:
    """Whatever is called may have no hash, or an equality of its own."""
    return any(function is own for own in functions)


def _chooses_rows(container: Any, key: tuple[Any, ...]) -> bool:
    are_whole = all(is_number(part) and lane_of(part).type.kind in "iu" for part in key)
    return type(container) is np.ndarray and len(key) < container.ndim and are_whole and Symbol in map(type, key)


class Expressions(Records):
    """It has a method for each kind of node, named after the node's class."""

    frames: list[CallFrame]
    varying = 0
    """How many of the expressions so far have depended on the state."""

    @abstractmethod
    def assign(self, target: ast.expr, value: Any) -> None: ...

    @abstractmethod
    def for_each(self, target: ast.expr, items: Any, body: Callable[[], Any]) -> None: ...

    @abstractmethod
    def either(self, condition: Lane, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        """Take a branch that the user wrote. It works as `branch` does."""

    def evaluate(self, node: ast.AST) -> Any:
        self.budget.spend(1)
        if (method := getattr(self, type(node).__name__, None)) is None:
            raise Untraceable(f"it uses Python's `{type(node).__name__.lower()}`")
        try:
            value = method(node)
        except Untraceable as refusal:
            refusal.place = refusal.place or self._place_of(node)
            raise
        self.varying += type(value) in (Symbol, Choice, Record)
        return value

    def _place_of(self, node: Any) -> Place | None:
        """Return the node's own line, if it is in the user's code. A statement may have many lines."""
        return place._replace(line=node.lineno) if (place := self.place) and place == self.frames[-1].place else None

    def do(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function of the trace and these arguments, once for each way that it `settle`s."""
        return self.deciding(partial(function, self, *arguments))

    def test(self, node: ast.expr) -> Lane:
        return operators.truth(self, self.evaluate(node))

    def Constant(self, node: ast.Constant) -> Any:
        return node.value

    def Name(self, node: ast.Name) -> Any:
        return self.frames[-1].read(self, node.id)

    def NamedExpr(self, node: ast.NamedExpr) -> Any:
        self.assign(node.target, value := self.evaluate(node.value))
        return value

    def Attribute(self, node: ast.Attribute) -> Any:
        return self.do(attribute_or_default, self.evaluate(node.value), self.frames[-1].private(node.attr))

    def Subscript(self, node: ast.Subscript) -> Any:
        return self._item(*self.container_and_key(node))

    def _item(self, container: Any, key: Any) -> Any:
        self.check_is_kept_rightly(item := self.do(read_item, container, key))
        return item

    def container_and_key(self, node: ast.Subscript) -> tuple[Any, Any]:
        """For an array, `board[y][x]` becomes `board[y, x]`, which needs no view of a row that the state chooses."""
        if not isinstance(node.value, ast.Subscript):
            return self.evaluate(node.value), self.evaluate(node.slice)
        container, first = self.container_and_key(node.value)
        parts = first if is_tuple(first) else (first,)
        if not (is_compact.get() and _chooses_rows(container, parts)):
            return self._item(container, first), self.evaluate(node.slice)
        key = self.evaluate(node.slice)
        more = key if is_tuple(key) else (key,)
        if all(is_number(part) or type(part) is slice for part in more):
            return container, (*parts, *more)
        return self._item(container, first), key

    def Slice(self, node: ast.Slice) -> slice:
        return slice(*(end and self.evaluate(end) for end in (node.lower, node.upper, node.step)))

    def UnaryOp(self, node: ast.UnaryOp) -> Any:
        value = self.evaluate(node.operand)
        if isinstance(node.op, ast.Not):
            return operators.negated(self, value)
        return self.do(operators.apply_operator, OPERATORS[type(node.op)], value)

    def BinOp(self, node: ast.BinOp) -> Any:
        left, right = self.evaluate(node.left), self.evaluate(node.right)
        if isinstance(node.op, ast.BitOr) and isinstance(left, type):
            return left | right
        return self.do(operators.apply_operator, OPERATORS[type(node.op)], left, right)

    def BoolOp(self, node: ast.BoolOp, first: int = 0) -> Any:
        value = self.evaluate(node.values[first])
        if first == len(node.values) - 1:
            return value
        decided = operators.truth(self, value)
        decided = ~decided if isinstance(node.op, ast.And) else decided
        return self.branch(decided, lambda: value, lambda: self.BoolOp(node, first + 1))

    def Compare(self, node: ast.Compare) -> Any:
        def from_link(number: int, left: Any) -> Any:
            right = self.evaluate(node.comparators[number])
            result = self._compare(node.ops[number], left, right)
            if number == len(node.ops) - 1:
                return result
            return self.branch(operators.truth(self, result), lambda: from_link(number + 1, right), lambda: result)

        return from_link(0, self.evaluate(node.left))

    def _compare(self, sign: ast.cmpop, left: Any, right: Any) -> Any:
        if type(sign) in OPERATORS:
            return self.do(operators.apply_operator, OPERATORS[type(sign)], left, right)
        identity = isinstance(sign, ast.Is | ast.IsNot)
        result = (
            self.do(operators.identical, left, right)
            if identity
            else self.using([right], partial(self.do, operators.contains, right, left))
        )
        return operators.negated(self, result) if isinstance(sign, ast.IsNot | ast.NotIn) else result

    def IfExp(self, node: ast.IfExp) -> Any:
        return self.either(self.test(node.test), partial(self.evaluate, node.body), partial(self.evaluate, node.orelse))

    def with_unpacked(self, nodes: Sequence[ast.expr], use: Callable[[list[Any]], Any]) -> Any:
        """Use the nodes' values, with the starred ones spread out."""
        if not any(isinstance(node, ast.Starred) for node in nodes):
            return use([self.evaluate(node) for node in nodes])
        parts = [
            self.call(list, self.evaluate(node.value)) if isinstance(node, ast.Starred) else (self.evaluate(node),)
            for node in nodes
        ]
        return self.deciding(lambda: use([value for part in parts for value in fixed_values(self, part)]))

    def Tuple(self, node: ast.Tuple) -> Any:
        return self.with_unpacked(node.elts, tuple)

    def List(self, node: ast.List) -> Any:
        return self.with_unpacked(node.elts, partial(new_list, self))

    def Set(self, node: ast.Set) -> Any:
        return self.with_unpacked(node.elts, lambda values: self.call(set, tuple(values)))

    def Dict(self, node: ast.Dict) -> Any:
        made = self.new({})
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                self.do(operators.apply_in_place, operator.or_, made, self.evaluate(value))
            else:
                self.do(write_item, made, self.evaluate(key), self.evaluate(value))
        return made

    def JoinedStr(self, node: ast.JoinedStr) -> Any:
        parts = [self.evaluate(part) for part in node.values]
        return "".join(parts) if all(type(part) is str for part in parts) else TEXT

    def FormattedValue(self, node: ast.FormattedValue) -> Any:
        value, form = self.evaluate(node.value), self.evaluate(node.format_spec) if node.format_spec else ""
        if not is_plain(self, (value, form)):
            return TEXT
        convert = _CONVERSIONS.get(node.conversion, lambda x: x)
        return run(self, lambda x: format(convert(x), form), value)

    def Lambda(self, node: Definition) -> Closure:
        frame, arguments = self.frames[-1], node.args
        names = [argument.arg for argument in (*arguments.posonlyargs, *arguments.args)]
        defaults = dict(zip(names[::-1], arguments.defaults[::-1], strict=False))
        defaults |= {
            name.arg: value for name, value in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if value
        }
        enclosing: CallFrame | None = frame
        while enclosing:
            enclosing.captured, enclosing = True, enclosing.outer
        return Closure(parse_definition(node), frame, {name: self.evaluate(value) for name, value in defaults.items()})

    def Call(self, node: ast.Call) -> Any:
        function, frame = self.evaluate(node.func), self.frames[-1]
        if function is super:
            given = [self.evaluate(argument) for argument in node.args]
            return Super(*given) if given else Super(frame.read(self, "__class__"), frame.first_argument)
        if _is_among(function, (any, all, next)) and node.args and isinstance(node.args[0], ast.GeneratorExp):
            return self._stopping_early(function, node.args[0], node.args[1:])

        def call(arguments: list[Any]) -> Any:
            keywords: dict[str, Any] = {}
            for keyword in node.keywords:
                value = self.evaluate(keyword.value)
                if keyword.arg is None and type(value) is Choice:
                    raise Untraceable("the state chooses a call's keywords")
                keywords |= {keyword.arg: value} if keyword.arg else entries_of(self, value)
            work = partial(self.call, function, *arguments, **keywords)
            if _is_among(function, (map, filter)):
                work = partial(self._lazy_iterator, work)
            elif _is_among(function, ITERATOR_MAKERS):
                work = partial(self._iterator, work)
            return self.using(arguments, work, _is_among(function, _COLLECTORS) and "key" not in keywords)

        return self.with_unpacked(node.args, call)

    def _stopping_early(self, function: Any, items: ast.GeneratorExp, others: list[ast.expr]) -> Any:
        """Do `any`, `all` or `next` of a generator, which makes no items after the one that decides."""
        exits, defaults = Exits(), [self.evaluate(other) for other in others]

        def take_item() -> None:
            if function is next:
                self.leave(exits, self.evaluate(items.elt))
            decides = self.test(items.elt) if function is any else ~self.test(items.elt)
            self.branch(decides, partial(self.leave, exits, function is any), lambda: None)

        def take_all() -> Any:
            self._comprehend(items.generators, take_item)
            if function is not next:
                return function is all
            return defaults[0] if defaults else self.fail("it looked for an item that was not there")

        return self.gather(exits, take_all)

    def _iterator(self, make: Callable[[], Any]) -> Any:
        items = make()
        self.owners[id(items)] = items
        self.iterators.add(id(items))
        return items

    def _lazy_iterator(self, make: Callable[[], Any]) -> Any:
        return self._iterator(make if self.frames[-1].is_toddles else partial(made_at_once, self, make))

    def using(self, values: Sequence[Any], work: Callable[[], Any], only_collects: bool = False) -> Any:
        """Call `use_iterators`. A stand-in's use of an iterator is checked where the user called it."""
        return (
            work() if not self.lazy or self.frames[-1].is_toddles else use_iterators(self, values, work, only_collects)
        )

    def check_is_kept_rightly(self, value: Any) -> None:
        """An iterator's items are made at once and can be read again, which is the same only if it is used at once."""
        options = value.options if type(value) is Choice else [value]
        if not self.frames[-1].is_toddles and any(id(option) in self.iterators for option in options):
            raise Untraceable("an iterator or a dict's view is kept in a variable. Write `list(...)` around it")

    def ListComp(self, node: ast.ListComp | ast.GeneratorExp | ast.SetComp) -> Any:
        made = self.new([], Items((), 0))
        self._comprehend(node.generators, lambda: insert_item(self, made, None, self.evaluate(node.elt)))
        return made

    def GeneratorExp(self, node: ast.GeneratorExp) -> Any:
        return self._lazy_iterator(partial(self.ListComp, node))

    def SetComp(self, node: ast.SetComp) -> Any:
        return self.call(set, self.ListComp(node))

    def DictComp(self, node: ast.DictComp) -> Any:
        made = self.new({})
        self._comprehend(
            node.generators, lambda: self.do(write_item, made, self.evaluate(node.key), self.evaluate(node.value))
        )
        return made

    def _comprehend(self, clauses: list[ast.comprehension], add: Callable[[], None]) -> None:
        outer, first = self.frames[-1], self.evaluate(clauses[0].iter)
        names = {part.id for clause in clauses for part in ast.walk(clause.target) if isinstance(part, ast.Name)}
        frame = self.new(CallFrame(outer.function, frozenset(names), outer=outer, line=outer.line))

        def from_clause(number: int, conditions: list[ast.expr]) -> None:
            if conditions:
                self.either(self.test(conditions[0]), partial(from_clause, number, conditions[1:]), lambda: None)
            elif number == len(clauses):
                add()
            else:
                clause = clauses[number]
                items = self.evaluate(clause.iter) if number else first
                self.for_each(clause.target, items, partial(from_clause, number + 1, clause.ifs))

        self.frames.append(frame)
        try:
            from_clause(0, [])
        finally:
            self.frames.pop()
        frame.forget(self)


def made_at_once(trace: Trace, make: Callable[[], Any]) -> Any:
    """Return the iterator that `make` gives, with a note of what making its items read and changed.

    Python makes items as they are used. That differs only if making and using them interfere, which is refused.
    """
    store, made, earlier_reads = dict(trace.store), set(trace.made), trace.reads
    trace.reads = set()
    try:
        items = make()
    finally:
        reads, trace.reads = trace.reads, earlier_reads
        earlier_reads |= reads
    # The order of random draws changes no distribution.
    ignored = trace.made - made | {id(trace.scratch)}
    changes = any(
        owner not in ignored and held is not store.get((owner, name)) for (owner, name), held in trace.store.items()
    )
    _note_effects(trace, items, Effects({location for location in reads if location[0] not in ignored}, changes))
    return items


def _note_effects(trace: Trace, iterator: Any, effects: Effects) -> None:
    known = trace.lazy.get(id(iterator), effects)
    trace.lazy[id(iterator)] = Effects(known.reads | effects.reads, known.changes or effects.changes)


def use_iterators(trace: Trace, values: Iterable[Any], work: Callable[[], Any], only_collects: bool = False) -> Any:
    """Do work that may take items from these values. `only_collects` if it takes all, and does nothing between."""
    if only_collects or not (lazy := [trace.lazy[id(value)] for value in values if id(value) in trace.lazy]):
        return work()
    if any(effects.changes for effects in lazy):
        raise Untraceable(f"a generator, `map` or `filter` changes something while its items are used. {_ADVICE}")
    before = {location: trace.store.get(location) for effects in lazy for location in effects.reads}
    result = work()
    if any(trace.store.get(location) is not held for location, held in before.items()):
        raise Untraceable(f"it changes what a generator, `map` or `filter` reads, while it uses the items. {_ADVICE}")
    if id(result) in trace.iterators:
        _note_effects(trace, result, Effects(set(before), False))
    return result
