"""State that is plain arrays and numbers, so that it is stored without pickle."""

import json
from typing import Any

import numpy as np

from toddle.core.arrays import Arrays
from toddle.core.errors import InputError


class Stateful:
    """Its state is every attribute that is an array, a number, a random generator or another `Stateful`.

    Each must exist from `__init__` on. Those whose names start with an underscore are left out.
    """

    def state(self, prefix: str = "") -> Arrays:
        arrays: Arrays = {}
        for name, value in self._kept().items():
            if isinstance(value, Stateful):
                arrays |= value.state(f"{prefix}{name}.")
            elif isinstance(value, np.random.Generator):
                arrays[prefix + name] = np.array(json.dumps(value.bit_generator.state))
            else:
                arrays[prefix + name] = np.array(value)
        return arrays

    def restore(self, arrays: Arrays, prefix: str = "") -> None:
        for name, value in self._kept().items():
            if isinstance(value, Stateful):
                value.restore(arrays, f"{prefix}{name}.")
            elif (stored := arrays.get(prefix + name)) is None:
                raise InputError(f'The checkpoint lacks "{prefix}{name}". Resume with the code that began the run.')
            elif isinstance(value, np.random.Generator):
                value.bit_generator.state = json.loads(stored.item())
            else:
                setattr(self, name, np.array(stored) if stored.ndim else stored.item())

    def _kept(self) -> dict[str, Any]:
        kinds = (np.ndarray, np.generic, int, float, np.random.Generator, Stateful)
        return {name: value for name, value in vars(self).items() if isinstance(value, kinds) and name[0] != "_"}
