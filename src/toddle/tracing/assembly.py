"""From a settled reset and step to `Dynamics` that hold only the state which matters."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from toddle.core.spaces import Choices, Group, Space
from toddle.lanes.graph import Node, current_graph
from toddle.lanes.memory import count_up, each_number, load, memory_of, numbers_in, tabulate, unknown_like
from toddle.lanes.operations import BOOL, FLOAT32, FLOAT64, INT32, UINT32
from toddle.lanes.program import Program, needed_nodes
from toddle.lanes.values import Lane, any_of, lane
from toddle.tasks.dynamics import Dynamics, nan_unless_finite
from toddle.tasks.events import Event, EventBits, Happenings, Place
from toddle.tasks.interface import Interface
from toddle.tasks.task import Task
from toddle.tasks.trial.episodes import LONGEST_UNLIMITED_EPISODE
from toddle.tracing.episodes.info import whole_info
from toddle.tracing.episodes.sharing import Sharing
from toddle.tracing.episodes.transitions import Ending, Transition, Transitions
from toddle.tracing.errors import Untraceable
from toddle.tracing.language.interpreter import EDGE
from toddle.tracing.language.lines import Origins
from toddle.tracing.language.loops import ENDLESS_LOOP
from toddle.tracing.objects.copies import name_of
from toddle.tracing.paths.cells import MOST_IN_MEMORY
from toddle.tracing.paths.templates import inputs_of
from toddle.tracing.paths.trace import LIST_LENGTH, SHARED_ITEM
from toddle.tracing.paths.values import REFUSED

MOST_STATE, _MOST_BRANCHES = 3000, 800
_MOST_INSTRUCTIONS, _MOST_WITH_PHYSICS = 12_000, 200_000
"""The compiler's time grows faster than a program's length."""
_ENDLESS = Event(
    "error", f"it ran {LONGEST_UNLIMITED_EPISODE:,} steps without ending. Give a limit with --max-steps", None
)


@dataclass(frozen=True)
class Assembly:
    """The compiled state is the environment's own numbers, the observation, the metrics, and the words of events."""

    dynamics: Dynamics
    inputs: list[Node]
    """The graph's inputs that stand for the environment's own numbers."""
    names: list[str]
    results: tuple[list[Lane], list[Lane]]
    """The reset and the step each give a `StepResult`, the flat observation, the own numbers and the metrics."""
    arms: dict[Event, Place]
    """The branches of the step that are reported whenever they are taken, each with its first line."""


def assemble(task: Task, transitions: Transitions, reset: Ending, step: Transition) -> Assembly:
    after = transitions.ending(step)
    common = FLOAT64 if transitions.for_learner else FLOAT32
    reset.observation, after.observation = _laid_out_alike(reset.observation, after.observation, common)
    homes = {node: place for place, template in transitions.state.templates.items() for node in inputs_of(template)}
    uses = Dependencies(list(homes), reset.state.values, after.state.values)
    live, inherited = (
        uses.through_time([*step.result, *step.observation, *step.trace.caught]),
        uses.of(reset.observation),
    )
    if kept := uses.members(inherited or live & uses.remembered):
        name = name_of(homes[kept[0]], step.trace)
        raise Untraceable(f"an episode depends on earlier ones, through {name}, which `reset` does not set anew")

    def is_fresh(value: Lane) -> bool:
        return not uses.through_time([value]) & uses.remembered

    # Counts over an environment's whole life have no part in a return, and are left out with what depends on them.
    metrics = {name: value for name, value in sorted(step.metrics.items()) if is_fresh(value)}
    first_metrics: list[Any] = [0.0] * len(metrics)
    if transitions.for_learner:
        info = whole_info(reset.info, after.info, lambda value: not uses.of([value]), is_fresh)
        columns = [name for entry in info.entries for name in entry.column_names]
        metrics, first_metrics = dict(zip(columns, info.in_step, strict=True)), info.in_reset
    in_reset = {event: any_of(x for x in guards if not uses.of([x])) for event, guards in reset.events.items()}
    in_reset = {event: where for event, where in in_reset.items() if event.what != EDGE}
    # Physics is never exact, so its edges tell nothing.
    reported = {event: x for event, x in after.events.items() if not (step.trace.uses_physics and event.what == EDGE)}
    in_step = {event: any_of(filter(is_fresh, guards)) for event, guards in reported.items()}
    if task.spec.max_steps is None and not transitions.for_learner:
        in_step[_ENDLESS] = (transitions.number >= LONGEST_UNLIMITED_EPISODE) & ~(
            step.result.terminated | step.result.truncated
        )
    sharing = Sharing(transitions.state, step.trace, after.copier)
    in_reset[SHARED_ITEM], in_step[SHARED_ITEM] = (sharing.in_long_lists(x.copier) for x in (reset, after))
    live |= uses.through_time([*metrics.values(), *(x for event, x in in_step.items() if event.kind != "branch")])
    for happenings, ending in ((in_reset, reset), (in_step, after)):
        overflows = [beyond for beyond, items in ending.state.overflows if uses.bits(items) & live]
        happenings[LIST_LENGTH] = any_of([*overflows, happenings.get(LIST_LENGTH, lane(False, BOOL))])
        happenings |= sharing.errors(ending.copier)
    # A branch that nothing depends on needs no audit.
    in_step = {event: where for event, where in in_step.items() if not uses.of([where]) & ~live}

    inputs, events = uses.members(live), _event_bits(in_reset, in_step)
    if (size := len(inputs) + len(step.observation)) > MOST_STATE:
        raise Untraceable(f"its state has {size:,} numbers, and the limit is {MOST_STATE:,}")
    if (size := sum(numbers_in(x.dtype) for x in inputs)) > MOST_IN_MEMORY:
        raise Untraceable(f"its arrays and lists hold {size:,} numbers, and the limit is {MOST_IN_MEMORY:,}")

    new = current_graph().input
    words = [Lane(new(UINT32)) for _ in range(events.word_count)]
    seen, measured = ([Lane(new(x.type)) for x in own] for own in (after.observation, metrics.values()))
    state = [*map(Lane, inputs), *seen, *measured, *words]
    first = [*_own(reset, inputs), *first_metrics, *events.marked([lane(0, UINT32)] * len(words), in_reset)]
    following = [*_own(after, inputs), *metrics.values(), *events.marked(words, in_step)]
    failure = nan_unless_finite(lane(0, FLOAT32), [_failure(x) for x in seen if x.type.base.kind == "f"])
    # An episode that has met an endless loop would meet it again in every step.
    endless = any_of(where for event, where in in_step.items() if event.what == ENDLESS_LOOP)
    result = step.result._replace(truncated=step.result.truncated | endless)
    given = [*state, *transitions.seed, transitions.number, *transitions.action]
    _check_is_computed([*first, *following, *result], transitions.origins)
    dynamics = Dynamics(
        reset=_program(transitions.seed, first),
        observe=_program(state, [lane(x, FLOAT32) for x in _one_hot(task.observation_space, each_number(seen))]),
        step=_program(given, [*following, *result]),
        finish=_program(state, [lane(x, FLOAT32) for x in (failure, *(x.astype(INT32) for x in words), *measured)]),
        metric_names=list(metrics),
        events=events,
    )
    if transitions.for_learner:
        middle = len(inputs) + len(seen)
        places = range(len(inputs), middle), range(middle, middle + len(measured))
        dynamics = replace(dynamics, interface=Interface(*places, info.entries, info.left_out))
    most = _MOST_WITH_PHYSICS if step.trace.uses_physics else _MOST_INSTRUCTIONS
    if (length := max(len(dynamics.step.instructions), len(dynamics.reset.instructions))) > most:
        raise Untraceable(f"compiled, it has {length:,} instructions, and the limit is {most:,}")
    arms = {
        event: line
        for event, line in step.trace.coverage.arms.items()
        if line and event in in_step and event in events.events and all(map(is_fresh, after.events[event]))
    }

    def results(ending: Ending) -> list[Lane]:
        seen = _one_hot(task.observation_space, _for_each_number(ending.observation))
        return [*step.result, *seen, *_for_each_number(_own(ending, inputs)[: len(inputs)]), *metrics.values()]

    names = [name for node in inputs for name in [name_of(homes[node], step.trace)] * numbers_in(node.dtype)]
    return Assembly(dynamics, inputs, names, (results(reset), results(after)), arms)


def _laid_out_alike(first: list[Lane], following: list[Lane], common: np.dtype) -> tuple[list[Lane], list[Lane]]:
    """Give a reset's observation the memories that a step's has. Where their types differ, both take `common`."""
    waiting, pairs = first[::-1], []
    for like in following:
        if not waiting[-1].type.shape or waiting[-1].type.shape != like.type.shape:
            while (count := numbers_in(like.type)) and any(x.type.shape for x in waiting[-count:]):
                place = max(place for place, x in enumerate(waiting) if x.type.shape)
                waiting[place : place + 1] = [lane(x, common) for x in each_number([waiting[place]])][::-1]
            own = [waiting.pop() for _ in range(count)]
            fits = all(x.constant is not None and x.astype(like.type.base).constant == x.constant for x in own)
            dtype = like.type.base if fits else common
            waiting.append(memory_of([x.astype(dtype) for x in own], dtype, count) if like.type.shape else own[0])
        pair = waiting.pop(), like
        pairs.append(pair if pair[0].type == like.type else tuple(_converted(x, common) for x in pair))
    return [own for own, _ in pairs], [like for _, like in pairs]


def _converted(value: Lane, dtype: np.dtype) -> Lane:
    return tabulate(numbers_in(value.type), dtype, partial(load, value)) if value.type.shape else value.astype(dtype)


def _failure(seen: Lane) -> Lane:
    """Return a float32 that is finite only if the whole of this part of an observation is."""
    if not seen.type.shape:
        return seen

    def turn(i: Lane, failure: Lane) -> list[Lane]:
        return [nan_unless_finite(failure, [load(seen, i).astype(FLOAT32)])]

    return count_up(numbers_in(seen.type), turn, [lane(0, FLOAT32)])[0]


def _for_each_number(values: list[Lane]) -> Iterator[Lane]:
    return (value for value in values for _ in range(numbers_in(value.type)))


def _event_bits(*happenings: Happenings) -> EventBits:
    """A branch that is always taken is no event."""
    events = dict.fromkeys(
        event
        for conditions in happenings
        for event, where in conditions.items()
        if where.constant is None or (where.constant and event.kind != "branch")
    )
    if (branches := sum(event.kind == "branch" for event in events)) > _MOST_BRANCHES:
        raise Untraceable(f"it has {branches:,} branches to audit, and the limit is {_MOST_BRANCHES}")
    return EventBits(tuple(events))


def _own(ending: Ending, inputs: list[Node]) -> list[Lane]:
    return [*(ending.state.values.get(node, unknown_like(node.dtype)) for node in inputs), *ending.observation]


def _program(inputs: list[Lane], outputs: Iterable[Any]) -> Program:
    results = [(value if isinstance(value, Lane) else lane(value, FLOAT32)).node for value in outputs]
    return Program.closed(current_graph(), [value.node for value in inputs], results)


def _check_is_computed(outputs: list[Any], origins: Origins) -> None:
    """Refuse the environment if an output needs a value that `refused` made, and name a line that uses it."""
    nodes = needed_nodes(current_graph(), [value.node for value in outputs if isinstance(value, Lane)])
    if lacking := next((node for node in nodes if node.operation == REFUSED), None):
        lines = (line for node in nodes if lacking in node.operands for line in origins.of(node))
        raise Untraceable(lacking.detail, next(lines, None))


def _one_hot(space: Space, numbers: Iterator[Lane]) -> Iterator[Lane]:
    if isinstance(space, Group):
        for part in space.parts:
            yield from _one_hot(part, numbers)
    elif isinstance(space, Choices):
        for count in space.counts:
            place = next(numbers)
            yield from (lane(place == option, FLOAT32) for option in range(count))
    else:
        yield from islice(numbers, math.prod(space.shape))


class Dependencies:
    """Sets of the state's inputs are bits of one integer, in the order of `inputs`."""

    def __init__(self, inputs: list[Node], first: Mapping[Node, Lane], following: Mapping[Node, Lane]) -> None:
        """`first` and `following` give each input's value after a reset and after a step."""
        self.inputs, self._masks = inputs, {node: 1 << place for place, node in enumerate(inputs)}
        self._find([value.node for value in (*first.values(), *following.values())])
        self._sources = [self.of([following[node]]) if node in following else 0 for node in inputs]
        self.remembered = self.bits(node for node in inputs if node in first and self.of([first[node]]))
        """The inputs in which a reset leaves something of the episode before."""

    def bits(self, nodes: Iterable[Node]) -> int:
        return sum(self._masks[node] for node in set(nodes))

    def members(self, bits: int) -> list[Node]:
        return [node for place, node in enumerate(self.inputs) if bits >> place & 1]

    def of(self, values: Iterable[Lane]) -> int:
        """Return the inputs that the values use directly."""
        nodes, found = [value.node for value in values], 0
        self._find([node for node in nodes if node not in self._masks])
        for node in nodes:
            found |= self._masks.get(node, 0)
        return found

    def through_time(self, values: Iterable[Lane]) -> int:
        """Return the inputs that the values use, in this step or by way of earlier ones."""
        found, new = 0, self.of(values)
        while new:
            found, sources = found | new, 0
            while new:
                sources, new = sources | self._sources[(new & -new).bit_length() - 1], new & (new - 1)
            new = sources & ~found
        return found

    def _find(self, outputs: list[Node]) -> None:
        masks, waiting = self._masks, [node for node in outputs if node.operands]
        while waiting:
            if missing := [x for x in waiting[-1].operands if x.operands and x not in masks]:
                waiting += missing
            else:
                node, mask = waiting.pop(), 0
                for operand in node.operands:
                    mask |= masks.get(operand, 0)
                masks[node] = mask
