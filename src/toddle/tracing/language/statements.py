"""Running Python's statements."""

import ast
import math
import operator
import sys
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from toddle.core.mujoco_library import no_mujoco_warnings
from toddle.lanes.operations import BOOL, INT64
from toddle.lanes.values import Lane, lane
from toddle.tracing.errors import Untraceable
from toddle.tracing.known.source import parse_function
from toddle.tracing.language.expressions import OPERATORS, Expressions
from toddle.tracing.language.liveness import assigned_names, read_after_a_turn
from toddle.tracing.language.loops import NeverEnds, RolledLoop
from toddle.tracing.objects import operators
from toddle.tracing.objects.attributes import attribute_or_default, write_attribute
from toddle.tracing.objects.containers import read_item, write_item
from toddle.tracing.objects.iteration import turns_of
from toddle.tracing.objects.lists import fixed_values, new_list
from toddle.tracing.paths.cells import is_compact
from toddle.tracing.paths.trace import Exits, PathEnded, Trace
from toddle.tracing.paths.values import ABSENT, Cropped, is_tuple

_WORK_OF_A_LONG_LOOP, _FEWEST_ROLLED_TURNS = 3000, 3
_WORK_OF_A_LONG_CONSTANT_LOOP = 15_000


class Statements(Expressions):
    def run(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self.reach(statement)
            self.evaluate(statement)

    def reach(self, statement: ast.stmt) -> None:
        self.frames[-1].line = statement.lineno

    def Expr(self, node: ast.Expr) -> None:
        self.evaluate(node.value)

    def Pass(self, node: ast.stmt) -> None:
        pass

    Global = Nonlocal = Pass

    def Import(self, node: ast.Import | ast.ImportFrom) -> None:
        """Import only modules that are loaded already, which runs no code."""
        for alias in node.names:
            whole = isinstance(node, ast.Import)
            name = (alias.name if alias.asname else alias.name.partition(".")[0]) if whole else node.module  # type: ignore[union-attr]
            if name not in sys.modules or getattr(node, "level", None):
                raise Untraceable(f"it imports {name}")
            value = sys.modules[name] if whole else self.do(attribute_or_default, sys.modules[name], alias.name)
            self.frames[-1].write(self, alias.asname or alias.name.partition(".")[0], value)

    ImportFrom = Import

    def FunctionDef(self, node: ast.FunctionDef) -> None:
        if node.decorator_list:
            raise Untraceable("it defines a decorated function")
        self.frames[-1].write(self, node.name, self.Lambda(node))

    def Assign(self, node: ast.Assign) -> None:
        value = self.evaluate(node.value)
        for target in node.targets:
            self.assign(target, value)

    def AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.evaluate(node.value))

    def Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            self.assign(target, ABSENT)

    def AugAssign(self, node: ast.AugAssign) -> None:
        read, write = self._accessors(node.target)
        operands = read(), self.evaluate(node.value)
        write(self.using(operands, partial(self.do, operators.apply_in_place, OPERATORS[type(node.op)], *operands)))

    def assign(self, target: ast.expr, value: Any) -> None:
        if not isinstance(target, ast.Tuple | ast.List):
            self.check_is_kept_rightly(value)
            self._accessors(target)[1](value)
            return
        parts = self.deciding(partial(self._unpack, target.elts, value if is_tuple(value) else self.call(list, value)))
        for part, own in zip(target.elts, parts, strict=True):
            self.assign(part.value if isinstance(part, ast.Starred) else part, own)

    def _unpack(self, targets: list[ast.expr], items: Any) -> tuple[Any, ...]:
        values = fixed_values(self, items)
        for place, target in enumerate(targets):
            if isinstance(target, ast.Starred) and (end := len(values) - len(targets) + place + 1) >= place:
                return (*values[:place], new_list(self, values[place:end]), *values[end:])
        self.require(len(values) == len(targets), "it unpacked the wrong number of values")
        return values

    def _accessors(self, target: ast.expr) -> tuple[Callable[[], Any], Callable[[Any], None]]:
        """Return a reader and a writer of the target, whose own parts are evaluated only once."""
        frame = self.frames[-1]
        if isinstance(target, ast.Name):
            return partial(frame.read, self, target.id), partial(frame.write, self, target.id)
        if isinstance(target, ast.Attribute):
            parts = self.evaluate(target.value), frame.private(target.attr)
            return partial(self.do, attribute_or_default, *parts), partial(self.do, write_attribute, *parts)
        assert isinstance(target, ast.Subscript)
        parts = self.container_and_key(target)
        return partial(self.do, _item_to_update, *parts), partial(self.do, write_item, *parts)

    def Match(self, node: ast.Match) -> None:
        subject = self.evaluate(node.subject)

        def from_case(number: int) -> None:
            if number < len(node.cases):
                case = node.cases[number]
                self.frames[-1].line = case.pattern.lineno
                if case.guard:
                    raise Untraceable("a `case` has an `if`")
                self.either(
                    self._matches(case.pattern, subject), partial(self.run, case.body), partial(from_case, number + 1)
                )

        from_case(0)

    def _matches(self, pattern: ast.pattern, subject: Any) -> Lane:
        if isinstance(pattern, ast.MatchValue):
            return operators.truth(self, self.call(operator.eq, subject, self.evaluate(pattern.value)))
        if isinstance(pattern, ast.MatchOr):
            return sum((self._matches(part, subject) for part in pattern.patterns), lane(0)) > 0
        if isinstance(pattern, ast.MatchAs) and pattern.pattern is pattern.name is None:
            return lane(True, BOOL)
        raise Untraceable("a `case` is more than a list of values")

    def Return(self, node: ast.Return) -> None:
        self.check_is_kept_rightly(value := node.value and self.evaluate(node.value))
        self.leave(self.frames[-1].returns, value)

    def Break(self, node: ast.Break) -> None:
        self.leave(self.frames[-1].loops[-1][0])

    def Continue(self, node: ast.Continue) -> None:
        self.leave(self.frames[-1].loops[-1][1])

    def Raise(self, node: ast.Raise) -> None:
        self.fail("it raised an error")

    def Assert(self, node: ast.Assert) -> None:
        explains = self.frames[-1].is_toddles and node.msg
        self.require(self.test(node.test), self.evaluate(explains) if explains else "an assertion failed")

    def Try(self, node: ast.Try) -> None:
        """No handler is compiled. An episode that would need one is reported as an error."""
        if node.finalbody:
            raise Untraceable("it uses Python's `finally`")
        self.open_tries += 1
        try:
            self.run(node.body)
        finally:
            self.open_tries -= 1
        self.run(node.orelse)

    def With(self, node: ast.With) -> None:
        for item in node.items:
            if not isinstance(call := item.context_expr, ast.Call):
                raise Untraceable("it uses Python's `with`")
            if self.evaluate(call.func) not in (np.errstate, no_mujoco_warnings):
                self.evaluate(call)  # whose own refusal names the cause
                raise Untraceable("it uses Python's `with`")
            if any(self.evaluate(keyword.value) not in ("ignore", "warn") for keyword in call.keywords):
                raise Untraceable("it has np.errstate do more than ignore or warn")
        self.run(node.body)

    def For(self, node: ast.For) -> None:
        if _computes_lazily(node.iter):
            raise Untraceable("it loops over a generator, `map` or `filter`. Write `list(...)` around it")
        self.for_each(node.target, self.evaluate(node.iter), partial(self.run, node.body), node)

    def for_each(self, target: ast.expr, items: Any, body: Callable[[], Any], node: ast.For | None = None) -> None:
        def loop() -> None:
            turns = turns_of(self, items)

            def turn(number: Lane) -> None:
                self.assign(target, self.deciding(turns.at(number)[1]))
                body()

            self._loop(node or target, lambda number: turns.at(number)[0], turn, turns.most)

        self.using([items], partial(self.deciding, loop))

    def While(self, node: ast.While) -> None:
        frame = self.frames[-1]

        def exists(_: Lane) -> Lane:
            frame.line = node.lineno
            return self.test(node.test)

        self._loop(node, exists, lambda _: self.run(node.body), lambda: None)

    def _loop(
        self,
        node: ast.For | ast.While | ast.expr,
        exists: Callable[[Lane], Lane],
        turn: Callable[[Lane], None],
        most: Callable[[], int | None],
    ) -> None:
        """Run a loop statement, or a comprehension's clause whose target is `node`. `most` is as in `Turns`.

        Its turns are unrolled until the state decides how many there are, or until they would make too much code.
        """
        loops, breaks, ends, place = self.frames[-1].loops, Exits(), Exits(), self.place
        most_unrolled, event = self.limit("a loop's turns", place)

        def go_on(number: Lane) -> None:
            self.branch(exists(number), lambda: None, partial(self.leave, ends))

        def take(number: Lane) -> None:
            loops.append((breaks, continues := Exits()))
            try:
                self.gather(continues, partial(turn, number))
            finally:
                loops.pop()

        def take_and_go_on(number: Lane) -> None:
            take(number)
            go_on(number + 1)

        def all_turns() -> None:
            guards, work, varied, site = {self.guard.node}, self.budget.work, self.varying, (node, place)
            for number in count():
                self.budget.spend(1)
                go_on(lane(number, INT64))
                if (end := most()) is None:
                    guards.add(self.guard.node)  # Only the turns that some episodes skip count toward the limit.
                if len(guards) > 1:
                    self._roll(site, take_and_go_on, number, None, math.inf)
                elif end is None or end - number >= _FEWEST_ROLLED_TURNS:
                    turns = 1 if end is None else (end - number) / max(number, 1)
                    ahead = (work - self.budget.work) * turns if number else self.lessons.long.get((site, end), 0)
                    if ahead > self._work_of_a_long_loop(self.varying > varied or not number):
                        self.lessons.long[site, end] = ahead
                        self._roll(site, take_and_go_on, number, end, math.inf if end is None else ahead)
                if len(guards) > 1 + most_unrolled:
                    self.report(event)
                    raise PathEnded
                take(lane(number, INT64))

        def whole() -> None:
            self.gather(ends, all_turns)
            self.run(getattr(node, "orelse", []) if isinstance(node, ast.stmt) else [])

        self.gather(breaks, whole)

    def _work_of_a_long_loop(self, varies: bool) -> int:
        """A loop of constants leaves no code. One inside a kept loop has little to gain from being unrolled."""
        return _WORK_OF_A_LONG_CONSTANT_LOOP if not varies else _WORK_OF_A_LONG_LOOP // (3 if self.turns else 1)

    def _roll(
        self, site: tuple[Any, Any], turn: Callable[[Lane], None], first: int, most: int | None, allowance: float
    ) -> None:
        """Keep the rest of a loop as a loop. It returns only if that cannot be done, within the work allowed."""
        if not is_compact.get() or (site, not first) in self.lessons.unrolled:
            return
        frame, node = self.frames[-1], site[0]
        if isinstance(node, ast.For | ast.While):
            names = frame.local_names - read_after_a_turn(parse_function(frame.function).node, node)
        else:
            names = frozenset() if frame.captured else assigned_names(node)
        loop = RolledLoop(self, turn, first, most, {(id(frame), f"${name}") for name in names})
        try:
            with self.budget.at_most(allowance):
                loop.settle()
        except NeverEnds:
            raise
        except Untraceable:
            self.budget.spend(0)
            self.lessons.unrolled.add((site, not first))
        else:
            loop.run()


def _item_to_update(trace: Trace, container: Any, key: Any) -> Any:
    """Read the target of `+=` or its like. A copy of an array's part may then change, since it is written back."""
    item = read_item(trace, container, key)
    part = item.whole if type(item) is Cropped else item
    if (
        type(container) is np.ndarray
        and container.dtype != object
        and id(part) in trace.snapshots
        and part is not container
    ):
        del trace.read_only[id(part)], trace.snapshots[id(part)]
    return item


def _computes_lazily(node: ast.expr) -> bool:
    """Tell whether Python would compute these items between the turns of a loop, which may change what they read."""
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
        return isinstance(node, ast.GeneratorExp)
    wraps_one = node.func.id in ("zip", "enumerate") and any(map(_computes_lazily, node.args))
    return wraps_one or node.func.id in ("map", "filter")
