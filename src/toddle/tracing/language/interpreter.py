"""The interpreter: calls, random numbers, and where in the user's code it is."""

import ast
import dataclasses
from collections.abc import Callable, Hashable, Mapping
from copy import copy
from enum import EnumType
from functools import partial
from pathlib import Path
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

import gymnasium

from toddle.lanes.graph import Node
from toddle.lanes.operations import BOOL, COMPARISONS, FLOAT32, UINT64
from toddle.lanes.values import Lane
from toddle.tasks.events import Event, Place
from toddle.tracing.errors import UNKNOWN, Untraceable
from toddle.tracing.known import generators
from toddle.tracing.known.source import Parsed, is_interpreted, method_of, parse_function, python_class
from toddle.tracing.language import calls
from toddle.tracing.language.frames import CallFrame, Closure
from toddle.tracing.language.lines import Coverage, Origins, own_line
from toddle.tracing.language.methods import call_method
from toddle.tracing.language.statements import Statements
from toddle.tracing.objects import simulations
from toddle.tracing.objects.attributes import Method
from toddle.tracing.objects.containers import place_among
from toddle.tracing.objects.plain import attempt
from toddle.tracing.paths.budget import Budget
from toddle.tracing.paths.heap import fields_of
from toddle.tracing.paths.merging import pick
from toddle.tracing.paths.trace import Trace
from toddle.tracing.paths.values import (
    ABSENT,
    MISSEEDED,
    Entries,
    Symbol,
    lane_of,
    number_of,
)

_GYMNASIUMS_FOLDER = str(Path(gymnasium.__file__).parent)
_GYMNASIUMS_TASKS = str(Path(_GYMNASIUMS_FOLDER, "envs"))
_DEEPEST = 40
_ARMS_OF_IF = ("if", "else")
"""The events of an `if` differ from those of a conditional expression on the same line."""
EDGE = "at an edge"
"""The event of a comparison whose sides are equal, or nearly so. There the last bit of a sum decides a branch."""
_NEAR_IN_FLOAT32, _NEAR_IN_FLOAT64 = 1e-4, 1e-9
"""Both are far more than rounding, so few of the comparisons within them come out differently by chance."""


class Interpreter(Statements):
    def __init__(self, limits: Mapping[Event, int], budget: Budget, seed: Lane, step: Lane) -> None:
        """`seed` and `step` are uint64 values. Step 0 is the reset."""
        super().__init__(limits, budget)
        self.frames, self.uses_physics = [], False
        self._seed, self._step = seed, step
        self._reset_seed: Node | None = None
        self.write(self.scratch, "draws", 0)
        self.coverage, self.origins = Coverage(), Origins()
        self.draws: set[Node] = set()

    @property
    def resets(self) -> bool:
        return self._step.constant is not None

    @property
    def place(self) -> Place | None:
        places = [frame.place for frame in self.frames if not frame.is_toddles]
        users = [place for place in places if not place.file.startswith(_GYMNASIUMS_FOLDER)]
        return (users or places)[-1] if places else None

    def checkpoint(self) -> Callable[[], None]:
        before = Coverage(*map(copy, vars(self.coverage).values()))
        return partial(setattr, self, "coverage", before)

    def reach(self, statement: ast.stmt) -> None:
        super().reach(statement)
        if not (frame := self.frames[-1]).is_toddles:
            self.coverage.reached.add(frame.place)
            self.origins.mark(self.place)

    def If(self, node: ast.If) -> None:
        condition, place = self.test(node.test), self.frames[-1].place
        for name, arm in zip(_ARMS_OF_IF, (node.body, node.orelse), strict=True):
            # Real episodes are watched only in the functions that count for coverage.
            if arm and self.frames[-1].function.__code__ in self.coverage.functions:
                event, arms = Event("branch", name, place), self.coverage.arms
                is_reported = condition.constant is None and arms.get(event, True)
                arms[event] = own_line(arm[0], place.file) if is_reported else None
        self.either(condition, partial(self.run, node.body), partial(self.run, node.orelse), _ARMS_OF_IF)

    def _compare(self, sign: ast.cmpop, left: Any, right: Any) -> Any:
        """Compare, and report where computed floats meet an edge, so that the audit looks at such an episode."""
        result = super()._compare(sign, left, right)
        if type(result) is Symbol and not self.frames[-1].is_toddles:
            node = result.lane.node
            node = node.operands[0] if node.operation == "invert" else node
            if node.operation in COMPARISONS and node.operands[0].dtype.kind == "f":
                self._report_edge(*node.operands)
        return result

    def _report_edge(self, *sides: Node) -> None:
        if any(side.operands for side in sides) and self.draws.isdisjoint(sides):
            a, b = map(Lane, sorted(sides, key=lambda side: side.constant is not None))
            is_near = abs(a - b) < (_NEAR_IN_FLOAT32 if a.type == FLOAT32 else _NEAR_IN_FLOAT64) * (1 + abs(b))
            self.report(Event("branch", EDGE, self.frames[-1].place), is_near)

    def either(
        self,
        condition: Lane,
        then: Callable[[], Any],
        otherwise: Callable[[], Any],
        names: tuple[str, str] = ("true", "false"),
    ) -> Any:
        place, is_audited = self.frames[-1].place, not self.frames[-1].is_toddles

        def arm(name: str, work: Callable[[], Any]) -> Any:
            if is_audited and condition.constant is None:
                self.report(Event("branch", name, place))
            return work()

        return self.branch(condition, partial(arm, names[0], then), partial(arm, names[1], otherwise))

    def call(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return self.deciding(lambda: self._call(self.one(function), arguments, keywords))

    def _call(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        kind = type(function)
        if kind is Method:
            return call_method(self, function.owner, function.name, *arguments, **keywords)
        if kind is Closure:
            parsed = function.parsed
            frame = CallFrame(function.frame.function, parsed.local_names, parsed.global_names, function.frame)
            return self._enter(frame, parsed, function.defaults, arguments, keywords)
        if kind is MethodType:
            return self._call(function.__func__, (function.__self__, *arguments), keywords)
        if kind is partial:
            return self._call(function.func, (*function.args, *arguments), function.keywords | keywords)
        if kind is simulations.Named or simulations.is_mujocos(function):
            self.uses_physics = True
            return simulations.call_mujoco(self, function, *arguments, **keywords)
        if function is generators.unit:
            return self._draw()
        if function is generators.seeded:
            return self._seeded(*arguments)
        if (
            isinstance(function, Hashable)
            and (result := calls.call_known(self, function, *arguments, **keywords)) is not ABSENT
        ):
            return result
        if kind is FunctionType and hasattr(function, "dispatch"):
            return self._call(function.dispatch(self.call(type, arguments[0])), arguments, keywords)
        if is_interpreted(function):
            parsed = parse_function(function)
            # Gymnasium's own checks call its spaces and wrappers in ways that are not traced.
            file = function.__code__.co_filename
            is_plumbing = file.startswith(_GYMNASIUMS_FOLDER) and not file.startswith(_GYMNASIUMS_TASKS)
            names = function.__code__.co_varnames[: function.__code__.co_argcount]
            defaults = dict(zip(names[::-1], (function.__defaults__ or ())[::-1], strict=False))
            frame = CallFrame(function, parsed.local_names, parsed.global_names)
            if not (is_plumbing or frame.is_toddles):
                self.coverage.functions[function.__code__] = self.origins.functions[function.__code__] = parsed.node
            return self._enter(frame, parsed, defaults | (function.__kwdefaults__ or {}), arguments, keywords)
        if isinstance(function, type):
            return construct(self, function, *arguments, **keywords)
        if method := method_of(function, "__call__"):
            return self._call(method, (function, *arguments), keywords)
        if function is None:
            self.fail("it called None")
        module, name = getattr(function, "__module__", None), getattr(function, "__qualname__", kind.__name__)
        if module not in (None, "builtins", "io", "_io"):
            name = f"{module}.{name}"
        if isinstance(function, Hashable) and function in calls.PURE:
            raise Untraceable(f"it calls {name} on values that change during an episode")
        raise Untraceable(f"it calls {name}")

    def _enter(
        self,
        frame: CallFrame,
        parsed: Parsed,
        defaults: dict[str, Any],
        arguments: tuple[Any, ...],
        keywords: dict[str, Any],
    ) -> Any:
        if len(self.frames) == _DEEPEST:
            raise Untraceable(f"its calls go more than {_DEEPEST} deep")
        given = defaults | attempt(self, parsed.signature.bind, *arguments, **keywords).arguments
        self.new(frame).line, frame.first_argument = parsed.node.lineno, arguments[0] if arguments else None
        for name, parameter in parsed.signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                given[name] = self.new({}, Entries(given.get(name, {})))
            frame.write(self, name, given.get(name, ()))
        body = parsed.node.body
        self.frames.append(frame)
        if is_users := not frame.is_toddles:
            self.origins.mark(self.place)
        try:
            for value in given.values():
                self.check_is_kept_rightly(value)
            result = self.gather(frame.returns, partial(self.run if isinstance(body, list) else self.evaluate, body))  # type: ignore[arg-type]
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise Untraceable(UNKNOWN, self.place) from error
        finally:
            self.frames.pop()
            if is_users:
                self.origins.mark(self.place)
        frame.forget(self)
        return result

    def _draw(self) -> Any:
        self.budget.spend(30)
        count = self.read(self.scratch, "draws")
        self.write(self.scratch, "draws", number_of(lane_of(count) + 1, int))
        draw = generators.uniform_number(self._seed, self._step, lane_of(count, UINT64))
        self.draws.add(draw.node)
        return number_of(draw, float)

    def reset_seed(self, bits: int) -> Any:
        """Return the seed that `reset` is given. It counts as true, as in `if seed:`, since only one seed is 0."""
        seed = number_of(self._seed & (2**bits - 1), int)
        self.facts[lane_of(seed, BOOL).node], self._reset_seed = True, seed.lane.node
        return seed

    def _seeded(self, generator: Any, seed: Any) -> Any:
        """Any seed but the episode's own, or that plus a constant, may make draws repeat as compiled ones cannot."""
        seed, draws = self.one(seed), self.read(self.scratch, "draws")
        self.origins.seeding = self.place
        if type(seed) is not Symbol:
            return generator if seed is None else MISSEEDED
        terms = seed.lane.node.operands if seed.lane.node.operation == "add" else [seed.lane.node]
        is_own = all(term is self._reset_seed or term.constant is not None for term in terms)
        return generator if is_own and type(draws) is int and not draws else MISSEEDED


def construct(trace: Trace, kind: type, *arguments: Any, **keywords: Any) -> Any:
    """Call `kind(...)`, for a user's class, enum, named tuple or dataclass."""
    if isinstance(kind, EnumType) and len(arguments) == 1:
        members: list[Any] = list(kind)
        if type(value := trace.one(arguments[0])) is not Symbol:
            return attempt(trace, kind, value)
        chosen = pick([*members, ABSENT], place_among(trace, [member.value for member in members], value))
        return trace.present(chosen, f"no {kind.__name__} had that value")
    if issubclass(kind, tuple) and hasattr(kind, "_fields") and kind.__new__.__module__.startswith("namedtuple_"):
        return attempt(trace, kind, *arguments, **keywords)
    if kind is SimpleNamespace:
        return trace.new_instance(kind, keywords)
    if fields_of(kind):
        made = trace.new_instance(kind, {})
        trace.call(vars(python_class(made))["__init__"], made, *arguments, **keywords)
        return made
    if kind.__new__ is not object.__new__ or hasattr(kind, "__del__") or type(kind).__call__ is not type.__call__:
        raise Untraceable(f"it makes a {kind.__name__}")
    initialise: Any = kind.__init__  # type: ignore[misc]
    if dataclasses.is_dataclass(kind) and initialise.__code__.co_filename.startswith("<"):
        return _construct_dataclass(trace, kind, arguments, keywords)
    trace.call(initialise, made := trace.new_instance(kind, {}), *arguments, **keywords)
    return made


def _construct_dataclass(trace: Trace, kind: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    fields = dataclasses.fields(kind)
    values = (
        dict(zip([field.name for field in fields if field.init and not field.kw_only], arguments, strict=False))
        | keywords
    )
    for field in fields:
        if field.name not in values and field.default is not dataclasses.MISSING:
            values[field.name] = field.default
        elif field.name not in values and field.default_factory is not dataclasses.MISSING:
            values[field.name] = trace.call(field.default_factory)
    made = trace.new_instance(kind, values)
    if hasattr(kind, "__post_init__"):
        trace.call(kind.__post_init__, made)
    return made
