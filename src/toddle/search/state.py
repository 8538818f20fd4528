"""Checkpointing objects as plain arrays, without pickle.

A `Stateful` object declares the attributes to store. Those that a user's searcher does not declare are stored as JSON
and arrays, in which a value that JSON cannot tell apart is written as `[kind, ...]`. Values that were one object, and
arrays that were views of another, are so again once restored.
"""

import copy
import inspect
import json
import random
from collections import deque
from itertools import chain, repeat
from pathlib import PurePath
from typing import Any, ClassVar

import numpy as np

from toddle.core.arrays import Arrays
from toddle.core.errors import InputError
from toddle.core.objects import GENERATORS
from toddle.core.validation import Model

_JSON_TYPES = (type(None), bool, int, float, str)
_IMMUTABLE: dict[str, Any] = {"tuple": tuple, "frozenset": frozenset}
_GENERATORS: dict[str, Any] = {kind.__name__: kind for kind in GENERATORS}
_CONSTANTS = (PurePath, range, slice, np.dtype, np.ufunc)


def fields(*unchanged: str, **renamed: str) -> dict[str, str]:
    """Map stored names to attributes. A keyword is a stored name whose attribute is called something else."""
    return {name: name for name in unchanged} | renamed


class Stateful:
    """Its state is the attributes in `checkpoint_fields`: arrays, numbers, random generators or other `Stateful`s."""

    checkpoint_fields: ClassVar[dict[str, str]]
    """The attribute for each stored name. The stored names are part of the run format, and the attributes are not."""

    def state_arrays(self, prefix: str = "") -> Arrays:
        """Return the state, with `prefix` before each stored name."""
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
        """Return the value for each stored name. A part that this object goes without is None, and is left out."""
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


class AttributeWriter:
    """Turns attributes into arrays whose names open with `prefix`. `shared` are values that are stored elsewhere."""

    def __init__(self, prefix: str, shared: list[Any]) -> None:
        self.prefix = prefix
        self.arrays: Arrays = {}
        self.unstorable: dict[str, str] = {}
        """The type that could not be stored, for each attribute that holds one."""
        # Each value is held, so that no other object can take its id.
        self._seen = {id(value): (number, value) for number, value in enumerate(shared)}
        self._count = len(shared)
        self._attribute = ""

    def write(self, attributes: dict[str, Any]) -> Arrays:
        encoded = {}
        for self._attribute, value in attributes.items():
            encoded[self._attribute] = self._encode(value)
        return self.arrays | {self.prefix: np.array(json.dumps({"values": encoded, "unstorable": self.unstorable}))}

    def _encode(self, value: Any) -> Any:
        kind = type(value)
        if kind in _JSON_TYPES:
            return value
        if id(value) in self._seen:
            return ["same", self._seen[id(value)][0]]
        if isinstance(value, np.generic) and not value.dtype.hasobject:
            return ["scalar", self._store(np.array(value))]
        if kind in _IMMUTABLE.values():
            return [kind.__name__, [self._encode(item) for item in value]]
        if name := _constant_name(value):
            return ["constant", name]
        self._seen[id(value)] = self._count, value
        self._count += 1
        return self._encode_mutable(value)

    def _encode_mutable(self, value: Any) -> Any:
        kind = type(value)
        if kind is np.ndarray and not value.dtype.hasobject:
            base = value.base
            if value.size and type(base) is np.ndarray and base.dtype == value.dtype and base.flags.c_contiguous:
                return ["view", self._encode(base), value.shape, value.ctypes.data - base.ctypes.data, value.strides]
            return ["array", self._store(value.copy("K"))]
        if kind in (list, deque, set):
            return [kind.__name__, [self._encode(item) for item in value], getattr(value, "maxlen", None)]
        if isinstance(value, dict):
            return ["dict", kind.__name__, [[self._encode(key), self._encode(item)] for key, item in value.items()]]
        if kind in GENERATORS:
            return ["generator", kind.__name__, self._encode(_generator_state(value))]
        if isinstance(value, Stateful):
            name = f"{self.prefix}.{self._count}."
            self.arrays |= value.state_arrays(name)
            return ["stateful", kind.__name__, name]
        self.unstorable[self._attribute] = kind.__name__
        return ["unstorable"]

    def _store(self, array: np.ndarray) -> str:
        name = f"{self.prefix}.array{len(self.arrays)}"
        self.arrays[name] = array
        return name


class AttributeReader:
    """Reads what an `AttributeWriter` with the same `prefix` and `shared` values wrote."""

    def __init__(self, arrays: Arrays, prefix: str, shared: list[Any]) -> None:
        self.arrays, self.prefix = arrays, prefix
        self._seen = list(shared)
        self._attribute = ""

    def read(self, current: dict[str, Any], skipped: tuple[str, ...]) -> dict[str, Any]:
        """Return the stored attributes but the `skipped`. A new searcher's `current` ones supply what is not data."""
        stored = json.loads(self.arrays[self.prefix].item()) if self.prefix in self.arrays else {}
        values = stored.get("values", {})
        if missing := current.keys() - values.keys():
            raise InputError(f'The checkpoint lacks "{min(missing)}". Resume with the code that began the run.')
        for name, kind in stored.get("unstorable", {}).items():
            if name not in skipped:
                raise InputError(f"This run cannot be resumed. {unstorable_message(name, kind)}")
        decoded = {}
        for self._attribute, encoded in values.items():
            decoded[self._attribute] = self._decode(encoded, current.get(self._attribute))
        return {name: value for name, value in decoded.items() if name not in skipped}

    def _decode(self, encoded: Any, current: Any = None) -> Any:
        match encoded:
            case ["same", number]:
                return self._seen[number]
            case ["scalar", name]:
                return stored_field(self.arrays, name)[()]
            case ["constant", name]:
                return self._remade(current, _constant_name(current) == name, name)
            case [str(kind), items] if kind in _IMMUTABLE:
                return _IMMUTABLE[kind](self._decode_all(items, current))
            case [*_]:
                return self._decode_mutable(encoded, current)
        return encoded

    def _decode_mutable(self, encoded: Any, current: Any) -> Any:
        number = len(self._seen)
        self._seen.append(None)
        value: Any = None
        match encoded:
            case ["array", name]:
                value = np.array(stored_field(self.arrays, name))
            case ["view", base, shape, offset, strides]:
                base = self._decode(base)
                value = np.ndarray(shape, base.dtype, base, offset, strides)
            case ["list" | "deque" as kind, items, most]:
                value = self._seen[number] = [] if kind == "list" else deque(maxlen=most)
                value.extend(self._decode_all(items, current))
            case ["set", items, _]:
                value = set(self._decode_all(items, None))
            case ["dict", kind, pairs]:
                value = {} if kind == "dict" else copy.copy(self._remade(current, type(current).__name__ == kind, kind))
                value.clear()
                self._seen[number] = value
                for encoded_key, item in pairs:
                    key = self._decode(encoded_key)
                    value[key] = self._decode(item, current.get(key) if isinstance(current, dict) else None)
            case ["generator", kind, state]:
                reusable = type(current) is _GENERATORS[kind] and not any(current is each for each in self._seen)
                value = _generator(kind, self._decode(state), current if reusable else None)
            case ["stateful", kind, name]:
                value = self._remade(current, type(current).__name__ == kind, kind)
                value.restore_state(self.arrays, name)
        self._seen[number] = value
        return value

    def _decode_all(self, items: list[Any], current: Any) -> list[Any]:
        counterparts = chain(current if isinstance(current, list | tuple | deque) else (), repeat(None))
        return [self._decode(item, counterpart) for item, counterpart in zip(items, counterparts, strict=False)]

    def _remade(self, current: Any, matches: bool, name: str) -> Any:
        """A stored file never chooses code, so a function or an object must be the one that the searcher made anew."""
        if not matches:
            raise InputError(
                f'This run cannot be resumed: the searcher\'s attribute "{self._attribute}" held {name}, which a new '
                "searcher does not put there. Keep what changes in arrays, numbers, text, lists or dicts."
            )
        return current


def unstorable_message(attribute: str, kind: str) -> str:
    return (
        f'The searcher\'s attribute "{attribute}" holds a {kind}, which a checkpoint cannot store. If the search does '
        f'not depend on changes to it, give the class not_stored = ("{attribute}",). Otherwise keep that state in '
        "arrays, numbers, text, lists or dicts."
    )


def _constant_name(value: Any) -> str | None:
    """Return a name for code, or for a value that cannot change. Anything else has None."""
    if inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value):
        return str(getattr(value, "__name__", type(value).__name__))
    if isinstance(value, Model):
        return type(value).__name__
    return repr(value) if isinstance(value, _CONSTANTS) else None


def _generator_state(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    return generator.bit_generator.state if isinstance(generator, np.random.Generator) else generator.get_state(False)


def _generator(kind: str, state: Any, reused: Any) -> Any:
    """Return a generator in `state`. It is `reused` if there is one, since the searcher's functions may hold that."""
    if kind == "Random":
        generator = reused or random.Random()
        generator.setstate(state)
        return generator
    bits = {each.__name__: each for each in np.random.BitGenerator.__subclasses__()}[state["bit_generator"]]
    generator = reused or _GENERATORS[kind](bits())
    if kind == "Generator":
        generator.bit_generator.state = state
    else:
        generator.set_state(state)
    return generator
