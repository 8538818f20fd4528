"""Making a task's environment, here or in a worker, which must see the world that the user's program saw."""

import inspect
import io
import marshal
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from types import CodeType, MappingProxyType
from typing import Any

import cloudpickle
import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.wrappers import TimeLimit

from toddle.core.errors import InputError, ToddleError, foreign_frames, install_hint, own_traceback, suggest
from toddle.core.mujoco_library import no_mujoco_warnings
from toddle.tasks.loading.user_files import TaskFile
from toddle.tasks.native import NativeTask


class _Pickler(cloudpickle.Pickler):
    """Keeps the file names in code, which cloudpickle erases, so that an error gives the user's file and line."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


def _pickled(value: object) -> bytes:
    with io.BytesIO() as file:
        _Pickler(file).dump(value)
        return file.getvalue()


@dataclass(frozen=True)
class Shipment:
    """A task's maker as it was before any environment was made, and what it needs around it."""

    task_name: str
    pickled: bytes | Exception
    """The maker and the registrations of the user's own code, or why they cannot be pickled."""
    file: TaskFile | None
    library_spec: EnvSpec | None = None
    """A library's registration that the maker was seen to use."""

    @classmethod
    def pack(cls, task_name: str, maker: object, file: TaskFile | None) -> Shipment:
        """Pickle the maker now. The trial will change globals, such as "connected", and workers must not see that."""
        specs = []
        for spec in list(gymnasium.registry.values()):
            if _is_users_own(spec):
                with suppress(Exception):  # A notebook may hold registrations that have nothing to do with this task.
                    _pickled(loaded := with_entry_point_loaded(spec))
                    specs.append(loaded)
        try:
            return cls(task_name, _pickled((maker, specs)), file)
        except Exception as error:  # Only an engine with worker processes has to refuse it.
            return cls(task_name, error, file)

    def using(self, env: gymnasium.Env) -> Shipment:
        spec = gymnasium.registry.get(env.unwrapped.spec.id) if env.unwrapped.spec else None
        return self if spec is None or _is_users_own(spec) else replace(self, library_spec=spec)

    def check(self) -> None:
        if isinstance(self.pickled, Exception):
            raise InputError(
                f"{self.task_name} cannot be sent to worker processes ({self.pickled}). "
                "Open files, locks and connections inside the environment's constructor, not outside it."
            )

    def unpack(self) -> Any:
        """Make this process ready for the maker, and return the maker."""
        if self.file:
            self.file.run_for_side_effects()
        maker, specs = cloudpickle.loads(self.pickled)
        gymnasium.registry.update({spec.id: spec for spec in [self.library_spec, *specs] if spec})
        return maker


def with_entry_point_loaded(spec: EnvSpec) -> EnvSpec:
    """Return the spec with its entry point loaded, since a worker cannot import `__main__` or a task file."""
    loaded: Any = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    return replace(spec, entry_point=loaded)


def _is_users_own(spec: EnvSpec) -> bool:
    """Return whether the entry point is in a script, a notebook, a task file or one of its neighbours."""
    entry = spec.entry_point
    module = entry.partition(":")[0] if isinstance(entry, str) else getattr(entry, "__module__", None)
    return module == "__main__" or module in cloudpickle.list_registry_pickle_by_value()


Wrap = Callable[[gymnasium.Env], gymnasium.Env]


@contextmanager
def blaming(kind: type[ToddleError], what: str) -> Iterator[None]:
    """Turn a failure in a task's code into a message with that code's own traceback, or the package that it lacks.

    The original error is not chained to it, since its text may hold a secret argument.
    """
    try:
        yield
    except ToddleError:
        raise
    except gymnasium.error.DependencyNotInstalled as error:
        hint = f" {install_hint('box2d')}" if "box2d" in str(error).lower() else ""
        raise InputError(f"{what}: {error}{hint}") from None
    except (Exception, SystemExit) as error:
        # Gymnasium checks for MuJoCo itself, but not for the other packages that its MuJoCo tasks import.
        importer = Path(frames[-1].filename) if (frames := foreign_frames(error)) else Path()
        if isinstance(error, ModuleNotFoundError) and importer.match("gymnasium/envs/mujoco/*.py"):
            raise InputError(f'{what}: {error.name} is not installed, run `pip install "gymnasium[mujoco]"`') from None
        raise kind(f"{what}:\n{own_traceback(error)}") from None


def wrappers(env: gymnasium.Env) -> Iterator[gymnasium.Wrapper]:
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


def layers(env: gymnasium.Env) -> list[gymnasium.Env]:
    """Return the wrappers, outermost first, and then the environment itself."""
    return [*wrappers(env), env.unwrapped]


def time_limits(env: gymnasium.Env) -> list[TimeLimit]:
    return [wrapper for wrapper in wrappers(env) if isinstance(wrapper, TimeLimit)]


def own_limit(env: gymnasium.Env) -> int | None:
    return min((limit._max_episode_steps for limit in time_limits(env)), default=None)


def unknown_arguments(creator: Callable[..., Any], names: Collection[str]) -> list[str]:
    if not names:
        return []
    parameters = inspect.signature(creator).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return []
    return [name for name in names if name not in parameters]


STORED_DETAILS: ContextVar[Mapping[str, Any]] = ContextVar("stored_details", default=MappingProxyType({}))
"""The `details` of the stored task that is being made. They reach a constructor even through a user's function."""


@dataclass(frozen=True)
class EnvMaker:
    """Makes the environment. `max_steps`, if given, takes the place of any limit of its own, up or down."""

    maker: EnvSpec | Callable[..., Any]
    env_args: Mapping[str, Any]
    max_steps: int | None = None
    stored_details: Mapping[str, Any] | None = None
    """A stored task's `details`. An environment with a `toddle_restore` method is given them."""
    wrappings: tuple[Wrap, ...] = ()
    """The wrappers to apply, innermost first."""
    shipment: Shipment | None = None
    """What travels to a worker in place of `maker` and `wrappings`."""

    def __call__(self, render_mode: str | None = None) -> gymnasium.Env:
        quiet = no_mujoco_warnings() if self.shipment else nullcontext()  # Only the trial's first has no shipment.
        with quiet, STORED_DETAILS.set(self.stored_details or {}):
            env = self._make(render_mode)
        if self.stored_details and (restore := getattr(env.unwrapped, "toddle_restore", None)):
            restore(self.stored_details)
        try:
            for wrap in self.wrappings:
                env = wrap(env)
        except BaseException:
            env.close()
            raise
        return self.limited(env)

    def given(self, arguments: Mapping[str, Any]) -> EnvMaker | None:
        """Return a maker with these arguments too, unless there are none, or a user's function would refuse them."""
        if not arguments or unknown_arguments(self._creator, arguments):
            return None
        return replace(self, env_args={**self.env_args, **arguments})

    def limited(self, env: gymnasium.Env) -> gymnasium.Env:
        if self.max_steps is None:
            return env
        for limit in time_limits(env):
            limit._max_episode_steps = self.max_steps
        return env if time_limits(env) else TimeLimit(env, self.max_steps)

    def __reduce__(self) -> tuple[Any, ...]:
        terms = self.env_args, self.max_steps, self.stored_details
        if self.shipment is None:
            return EnvMaker, (self.maker, *terms, self.wrappings)
        self.shipment.check()
        return _unpacked, (self.shipment, *terms)

    def check_arguments(self, task_name: str) -> None:
        for name in unknown_arguments(self._creator, self.env_args):
            known = set(inspect.signature(self._creator).parameters) - {"render_mode"}
            hint = "Use --max-steps." if name == "max_episode_steps" else suggest(name, known)
            raise InputError(f'{task_name} has no argument "{name}". {hint}')

    @property
    def _creator(self) -> Any:
        return self.maker.entry_point if isinstance(self.maker, EnvSpec) else self.maker

    def _make(self, render_mode: str | None) -> gymnasium.Env:
        arguments = deepcopy(dict(self.env_args))  # A constructor may change what it is given.
        if render_mode and not unknown_arguments(self._creator, ["render_mode"]):
            arguments["render_mode"] = render_mode
        if isinstance(self.maker, EnvSpec):
            return gymnasium.make(self.maker, disable_env_checker=True, **arguments)
        made = self.maker(**arguments)
        if isinstance(made, NativeTask):
            return made.make_env(render_mode)
        if not isinstance(made, gymnasium.Env):
            raise InputError(f"The task made a {type(made).__name__}, not a Gymnasium environment or a native task.")
        return made


def _unpacked(shipment: Shipment, *terms: Any) -> EnvMaker:
    maker, wrappings = shipment.unpack()
    return replace(EnvMaker(maker, *terms), wrappings=wrappings, shipment=shipment)
