"""Sending a task's code to workers, so that they see the world that the user's program saw."""

import io
import marshal
from contextlib import suppress
from dataclasses import dataclass, replace
from types import CodeType
from typing import Any

import cloudpickle
import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from toddle.core.errors import InputError
from toddle.tasks.user_files import TaskFile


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
        """The trial will change globals, such as one that says a simulator is connected. Workers must not see that."""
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
        """The maker, in a process that is now ready for it."""
        if self.file:
            self.file.run_for_side_effects()
        maker, specs = cloudpickle.loads(self.pickled)
        gymnasium.registry.update({spec.id: spec for spec in [self.library_spec, *specs] if spec})
        return maker


def with_entry_point_loaded(spec: EnvSpec) -> EnvSpec:
    """A worker could not import `__main__` or a task file by name."""
    loaded: Any = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    return replace(spec, entry_point=loaded)


def _is_users_own(spec: EnvSpec) -> bool:
    """Whether the entry point is in a script, a notebook, a task file or one of its neighbours."""
    entry = spec.entry_point
    module = entry.partition(":")[0] if isinstance(entry, str) else getattr(entry, "__module__", None)
    return module == "__main__" or module in cloudpickle.list_registry_pickle_by_value()
