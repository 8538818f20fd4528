"""Objects that declare which of their attributes a checkpoint holds, as plain arrays and without pickle."""

import json
from typing import Any, ClassVar

import numpy as np

from toddle.core.arrays import Arrays
from toddle.core.errors import InputError


def fields(*unchanged: str, **renamed: str) -> dict[str, str]:
    """Stored names with their attributes. A keyword is a stored name whose attribute is called something else."""
    return {name: name for name in unchanged} | renamed


class Stateful:
    """Its state is the attributes in `checkpoint_fields`: arrays, numbers, random generators or other `Stateful`s."""

    checkpoint_fields: ClassVar[dict[str, str]]
    """The attribute for each stored name. The stored names are part of the run format, and the attributes are not."""

    def state_arrays(self, prefix: str = "") -> Arrays:
        """The state, with `prefix` before each stored name."""
        arrays: Arrays = {}
        for name, value in self.declared_state().items():
            if isinstance(value, Stateful):
                arrays |= value.state_arrays(f"{prefix}{name}.")
            elif isinstance(value, np.random.Generator):
                arrays[prefix + name] = np.array(json.dumps(value.bit_generator.state))
            else:
                arrays[prefix + name] = np.array(value)
        return arrays

    def restore_state(self, arrays: Arrays, prefix: str = "") -> None:
        """Take the state that `state_arrays` gave."""
        for name, value in self.declared_state().items():
            if isinstance(value, Stateful):
                value.restore_state(arrays, f"{prefix}{name}.")
            else:
                restore_attribute(self, self.checkpoint_fields[name], stored_field(arrays, prefix + name))

    def declared_state(self) -> dict[str, Any]:
        """The value for each stored name. A part that this object goes without is None, and is left out."""
        values = {name: getattr(self, attribute) for name, attribute in self.checkpoint_fields.items()}
        return {name: value for name, value in values.items() if value is not None}


def stored_field(arrays: Arrays, name: str) -> np.ndarray:
    if name not in arrays:
        raise InputError(f'The checkpoint lacks "{name}". Resume with the code that began the run.')
    return arrays[name]


def restore_attribute(owner: object, attribute: str, stored: np.ndarray) -> None:
    """Set an array or a number. A random generator keeps its identity, since other objects may share it."""
    if isinstance(current := getattr(owner, attribute, None), np.random.Generator):
        current.bit_generator.state = json.loads(stored.item())
    else:
        setattr(owner, attribute, np.array(stored) if stored.ndim else stored.item())
