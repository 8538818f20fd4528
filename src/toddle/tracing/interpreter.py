"""The interpreter: calls, random numbers, and where in the user's code it is."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any

import gymnasium

from toddle.lanes.operations import UINT64
from toddle.lanes.values import Lane
from toddle.tracing import calls, generators, simulations
from toddle.tracing.attributes import Method
from toddle.tracing.budget import Budget
from toddle.tracing.constructors import construct
from toddle.tracing.errors import Place, Untraceable
from toddle.tracing.frames import Closure, Frame
from toddle.tracing.methods import call_method
from toddle.tracing.plain import attempt
from toddle.tracing.source import Parsed, is_interpreted, method_of, parse_function
from toddle.tracing.statements import Statements
from toddle.tracing.trace import Event
from toddle.tracing.values import ABSENT, SEED, Entries, lane_of, number_of

_GYMNASIUMS_FOLDER = str(Path(gymnasium.__file__).parent)
_DEEPEST = 40


class Interpreter(Statements):
    def __init__(self, limits: Mapping[Event, int], budget: Budget, seed: Lane, step: Lane) -> None:
        """`seed` and `step` are uint64 values. Step 0 is the reset."""
        super().__init__(limits, budget)
        self.frames, self.uses_physics = [], False
        self._seed, self._step = seed, step
        self.write(self.scratch, "draws", 0)

    @property
    def resets(self) -> bool:
        return self._step.constant is not None

    @property
    def place(self) -> Place | None:
        places = [frame.place for frame in self.frames if not frame.is_toddles]
        users = [place for place in places if not place.file.startswith(_GYMNASIUMS_FOLDER)]
        return (users or places)[-1] if places else None

    def either(self, condition: Lane, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        place, is_audited = self.frames[-1].place, not self.frames[-1].is_toddles

        def arm(name: str, work: Callable[[], Any]) -> Any:
            if is_audited and condition.constant is None:
                self.report(Event("branch", name, place))
            return work()

        return self.branch(condition, partial(arm, "true", then), partial(arm, "false", otherwise))

    def call(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return self.deciding(lambda: self._call(self.one(function), arguments, keywords))

    def _call(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        kind = type(function)
        if kind is Method:
            return call_method(self, function.owner, function.name, *arguments, **keywords)
        if kind is Closure:
            parsed = function.parsed
            frame = Frame(function.frame.function, parsed.local_names, parsed.global_names, function.frame)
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
            return self._check_seeding(*arguments)
        if (
            isinstance(function, Hashable)
            and (result := calls.call_known(self, function, *arguments, **keywords)) is not ABSENT
        ):
            return result
        if kind is FunctionType and hasattr(function, "dispatch"):
            return self._call(function.dispatch(self.call(type, arguments[0])), arguments, keywords)
        if is_interpreted(function):
            parsed = parse_function(function)
            names = function.__code__.co_varnames[: function.__code__.co_argcount]
            defaults = dict(zip(names[::-1], (function.__defaults__ or ())[::-1], strict=False))
            frame = Frame(function, parsed.local_names, parsed.global_names)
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
        frame: Frame,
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
        try:
            for value in given.values():
                self.check_is_kept_rightly(value)
            result = self.gather(frame.returns, partial(self.run if isinstance(body, list) else self.evaluate, body))  # type: ignore[arg-type]
        except Untraceable as refusal:
            refusal.place = refusal.place or self.place
            raise
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise Untraceable(f"it does something that tracing does not know ({error!s:.100})", self.place) from error
        finally:
            self.frames.pop()
        frame.forget(self)
        return result

    def _draw(self) -> Any:
        self.budget.spend(30)
        count = self.read(self.scratch, "draws")
        self.write(self.scratch, "draws", number_of(lane_of(count) + 1, int))
        return number_of(generators.uniform_number(self._seed, self._step, lane_of(count, UINT64)), float)

    def _check_seeding(self, seed: Any) -> None:
        """Any other seed would make draws repeat, which compiled episodes cannot do."""
        draws = self.read(self.scratch, "draws")
        if seed is not None and not (seed is SEED and self.resets and type(draws) is int and not draws):
            raise Untraceable("it seeds a generator with something other than its episode's seed, or after drawing")
