"""From what a user names as a task or a wrapper to the thing that makes it, and from that back to a name."""

import hashlib
import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from importlib import import_module
from numbers import Real
from os import PathLike, fspath
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, NamedTuple

import gymnasium
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id
from gymnasium.wrappers import TimeLimit

from toddle.core.errors import InputError, suggest
from toddle.core.task_identity import TaskIdentity
from toddle.core.task_spec import TaskSpec
from toddle.core.wrapper_call import WrapperCall
from toddle.tasks.loading.fingerprint import fingerprint_of
from toddle.tasks.loading.maker import with_entry_point_loaded
from toddle.tasks.loading.user_files import TaskFile, run_file
from toddle.tasks.native import NativeTask

_REGISTERED_BY = {
    "MiniGrid-": "minigrid",
    "BabyAI-": "minigrid",
    "dm_control/": "shimmy",
    "ALE/": "ale_py",
    "highway-": "highway_env",
    **dict.fromkeys(("PointMaze_", "AntMaze_", "Fetch", "Adroit"), "gymnasium_robotics"),
}
"""The modules that register some well-known ids, by how those begin. They serve only to word an error."""


class Home(NamedTuple):
    module: ModuleType
    file: TaskFile | None = None
    fingerprint: str | None = None
    """A hash of the file's text. A module has neither this nor `file`."""


class Homes:
    """The modules and files that one task and its wrappers come from. A file that holds several of them runs once."""

    def __init__(self) -> None:
        self._files: dict[Path, Home] = {}

    def load(self, name: str) -> Home:
        if name.endswith(".py"):
            path = Path(name).expanduser()
            if path.resolve() not in self._files:
                self._files[path.resolve()] = Home(*run_file(path))
            return self._files[path.resolve()]
        try:
            return Home(import_module(name))
        except ImportError as error:
            raise InputError(
                f"Cannot import {name}: {error}. Install it, or name a file, as in env.py:MyEnv."
            ) from None


class TaskSource(NamedTuple):
    name: str
    maker: EnvSpec | Callable[..., Any]
    fingerprint: str | None = None
    file: TaskFile | None = None


def find_source(task: Any, homes: Homes) -> TaskSource:
    if isinstance(task, str | PathLike):
        return _by_name(name_of(task), homes)
    if isinstance(task, NativeTask):
        return TaskSource(name_of(task), lambda: task, fingerprint_of(task, name_of(task)))
    if isinstance(task, gymnasium.Env):
        raise InputError("Pass the environment's id, class or a function that makes it: every worker needs its own.")
    if callable(task):
        return TaskSource(name_of(task), task, fingerprint_of(task, name_of(task)))
    raise InputError(f"A task is a Gymnasium id, module:Id, file.py:name, robot.xml or a callable, not {task!r:.60}.")


def _by_name(name: str, homes: Homes) -> TaskSource:
    if kind := TaskIdentity.named(name).file_kind:
        return TaskSource(name, kind.maker(name))
    home, _, member = name.rpartition(":")
    if member.endswith(".py"):
        raise InputError(f"Say which class or function in the file makes the task, as in {name}:MyEnv.")
    if not home or home == "toddle":
        _load_plugin(member)
        spec = _registered(member)
        return TaskSource(spec.id, spec, _fingerprint_of_id(spec))
    module, file, fingerprint = homes.load(home)
    if callable(maker := getattr(module, member, None)):
        return TaskSource(name, maker, fingerprint or fingerprint_of(maker, name), file)
    _load_plugin(member)
    if _some_version_is_registered(member):
        spec = _registered(member)
        return TaskSource(name, spec, fingerprint or _fingerprint_of_id(spec), file)
    if (identity := TaskIdentity.named(name)) != identity.bare:
        raise InputError(f"A task's name takes no arguments. Use {identity.bare}, and --env-arg for each.")
    defined = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
    hint = suggest(member, defined) if defined else "It defines no class or function."
    if nearest := get_close_matches(member, [*defined, *gymnasium.registry], n=1):
        hint = suggest(member, nearest)
    raise InputError(f'{home} neither defines nor registers "{member}". {hint}')


def _load_plugin(name: str) -> None:
    """Let an installed package register its namespace, if it has an entry point for that. Gymnasium no longer does."""
    namespace, slash, _ = name.partition("/")
    if slash and not any(spec.namespace == namespace for spec in gymnasium.registry.values()):
        from importlib.metadata import entry_points

        for plugin in entry_points(group="gymnasium.envs", name=namespace):
            if callable(register := plugin.load()):
                register()


def _some_version_is_registered(name: str) -> bool:
    with suppress(gymnasium.error.Error):  # not even the shape of an id
        return name in gymnasium.registry or find_highest_version(*parse_env_id(name)[:2]) is not None
    return False


def _fingerprint_of_id(spec: EnvSpec) -> str | None:
    return fingerprint_of(with_entry_point_loaded(spec).entry_point, spec.id)


def _registered(name: str) -> EnvSpec:
    registry = gymnasium.registry
    if name in registry:
        return registry[name]
    try:
        namespace, stem, version = parse_env_id(name)
    except gymnasium.error.Error:
        namespace, stem, version = None, name, None
    if (newest := find_highest_version(namespace, stem)) is not None:
        problem = "needs a version" if version is None else "is retired" if version < newest else "does not exist"
        raise InputError(f'{name} {problem}. Use "{get_env_id(namespace, stem, newest)}".')
    # People leave out the namespace, as in Pong-v5 for ALE/Pong-v5.
    spellings = {known.lower().rpartition("/")[2]: known for known in registry}
    spellings |= {known.lower(): known for known in registry}
    nearest = get_close_matches(name.lower(), spellings, n=1)
    module = next((module for start, module in _REGISTERED_BY.items() if name.startswith(start)), None)
    hint = f'Did you mean "{spellings[nearest[0]]}"? ' if nearest and not module else ""
    raise InputError(
        f'There is no task "{name}". {hint}If a package registers it, name that as module:Id, as in '
        f"{module or 'my_package'}:{name}. `toddle tasks` lists the others; give your own as file.py:name."
    )


def name_of(task: Any) -> str:
    """Return a task's stored name: `module:name`, then a partial's (arguments) or a native task's [attributes]."""
    if isinstance(task, str | PathLike):
        return fspath(task).strip()
    if isinstance(task, NativeTask):
        return _joined(type(task), "instance", _keywords(_attributes(task)))
    if isinstance(task, partial):
        return _joined(task.func, "partial", [*map(_text, task.args), *_keywords(task.keywords)])
    return _joined(task, "plain", [])


def names_same_task(task: Any, stored: TaskSpec) -> bool:
    """Return whether the user means the stored task, with any arguments.

    Its file may have moved, or its class been passed.
    """
    return TaskIdentity.named(name_of(task)).member == stored.identity.member


def _joined(maker: Any, form: Literal["plain", "partial", "instance"], terms: list[str]) -> str:
    home, member = (str(getattr(maker, part, getattr(type(maker), part))) for part in ("__module__", "__qualname__"))
    return str(TaskIdentity(member, home, form if terms else "plain", ", ".join(terms)))


def _attributes(task: NativeTask) -> dict[str, Any]:
    """Return the task's public numbers and whatever it keeps of its arguments, less those at their default."""
    defaults = {name: parameter.default for name, parameter in inspect.signature(type(task)).parameters.items()}
    numbers = [name for name, value in vars(task).items() if isinstance(value, Real) and not name.startswith("_")]
    kept = {name: getattr(task, name) for name in [*numbers, *defaults] if hasattr(task, name)}
    return {name: value for name, value in kept.items() if not _same(value, defaults.get(name, ...))}


def _same(a: Any, b: Any) -> bool:
    return a is b or (isinstance(a, Real | str) and isinstance(b, Real | str) and a == b)


def _keywords(values: dict[str, Any]) -> list[str]:
    return sorted(f"{name}={_text(value)}" for name, value in values.items())


def _text(value: Any) -> str:
    """Show a value only if it is a number. Text could be a password, and the name goes into files and reports."""
    return str(value).removesuffix(".0") if isinstance(value, Real) else "..."


@dataclass(frozen=True)
class Wrapping:
    """Puts one wrapper round an environment."""

    wrapper: Callable[..., Any]
    call: WrapperCall
    fingerprint: str | None

    def __call__(self, env: gymnasium.Env) -> gymnasium.Env:
        positional, keywords = self.call.arguments()
        if not isinstance(wrapped := self.wrapper(env, *positional, **keywords), gymnasium.Env):
            raise InputError(f"The wrapper {self.call} made a {type(wrapped).__name__}, not a Gymnasium environment.")
        return wrapped


def find_wrapper(text: str, homes: Homes) -> Wrapping:
    call = WrapperCall.named(text)
    module, _, fingerprint = homes.load(call.home)
    if not callable(wrapper := getattr(module, call.member, None)):
        classes = [name for name, value in vars(module).items() if _is_wrapper_class(value)]
        hint = suggest(call.member, classes) if classes else "It has no wrapper class."
        raise InputError(f'{call.home} has no wrapper "{call.member}". {hint}')
    if wrapper is TimeLimit:
        raise InputError("Give a step limit with --max-steps, not with the wrapper TimeLimit.")
    positional, keywords = call.arguments()
    signature = inspect.signature(wrapper.__init__ if inspect.isclass(wrapper) else wrapper)
    implicit = 2 if inspect.isclass(wrapper) else 1  # The environment comes first, after a class's `self`.
    try:
        signature.bind(*[None] * implicit, *positional, **keywords)
    except TypeError as error:
        names = ", ".join(list(signature.parameters)[implicit:]) or "none"
        raise InputError(
            f"The wrapper {call.label}: {error}. Its arguments go in brackets, and are: {names}."
        ) from None
    return Wrapping(wrapper, call, fingerprint or fingerprint_of(wrapper, call.member))


def joint_fingerprint(of_task: str | None, wrappings: Sequence[Wrapping]) -> str | None:
    """Return the task's fingerprint, with that of any wrapper that is not Gymnasium's."""
    if not (parts := [wrapping.fingerprint for wrapping in wrappings if wrapping.fingerprint]):
        return of_task
    return hashlib.sha256(" ".join([of_task or "", *parts]).encode()).hexdigest()


def _is_wrapper_class(value: Any) -> bool:
    return inspect.isclass(value) and issubclass(value, gymnasium.Wrapper)
