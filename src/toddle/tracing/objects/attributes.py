"""`owner.name`, to read and to write, by Python's own rules of descriptors."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from toddle.tracing.errors import Misseeded, Untraceable
from toddle.tracing.known.attributes import OwnAttributes
from toddle.tracing.known.generators import stand_in_for
from toddle.tracing.known.source import is_interpreted, method_of, python_class
from toddle.tracing.objects import cropped, simulations, tables
from toddle.tracing.objects.arrays import merged_arrays
from toddle.tracing.objects.contacts import ContactList
from toddle.tracing.objects.containers import or_default
from toddle.tracing.objects.indexing import write_part
from toddle.tracing.objects.plain import is_constant, is_pandas, run
from toddle.tracing.paths.heap import CONTENTS, HEAP_TYPE, MAPPINGS, SEQUENCES, fields_of
from toddle.tracing.paths.trace import Trace, is_absent
from toddle.tracing.paths.values import (
    ABSENT,
    MISSEEDED,
    TEXT,
    Choice,
    Cropped,
    Marker,
    Symbol,
    is_tuple,
    may_be_cropped,
    type_name,
)

_OF_ARRAYS = frozenset(("shape", "dtype", "ndim", "size"))


@dataclass(frozen=True, eq=False)
class Method:
    """A method of one of Python's or NumPy's own types, with the value that it was taken from."""

    owner: Any
    name: str


@dataclass(frozen=True, eq=False)
class Super:
    after: type
    instance: Any


def read_attribute(trace: Trace, owner: Any, name: str) -> Any:
    """Return the attribute, which is `ABSENT` where there is none."""
    if (
        type(owner) is Choice
        and all(type(option) is np.ndarray for option in owner.options)
        and name not in ("T", "flat", "fill")
    ):
        return _of_array(trace, owner, name)
    if may_be_cropped(owner) and type(owner := trace.one_or_cropped(owner)) is Cropped:
        if callable(getattr(np.ndarray, name, None)):
            return Method(owner, name)
        if (found := cropped.attribute(owner, name)) is not ABSENT:
            return found
    owner = stand_in_for(trace.one(owner))
    kind = type(owner)
    if name == "__dict__" and isinstance(owner, ModuleType | type):
        raise Untraceable("it reaches into the attributes of a class or a module")
    if kind is ModuleType:
        found = read_variable(trace, vars(owner), name)
        return getattr(owner, name, ABSENT) if found is ABSENT else found
    if kind is Super:
        classes = (owner.instance if isinstance(owner.instance, type) else type(owner.instance)).__mro__
        return _bound(trace, _inherited(trace, classes[classes.index(owner.after) + 1 :], name), owner.instance)
    if kind is simulations.Named or simulations.is_mujocos(owner):
        return simulations.read_field(trace, owner, name)
    if kind is ContactList:
        return owner.field(name)
    if kind in (np.ndarray, Symbol):
        return _of_array(trace, owner, name)
    if kind in (tables.Row, tables.Rows) or is_pandas(owner):
        return _of_table(trace, owner, name)
    if is_tuple(owner) and name in getattr(owner, "_fields", ()):
        return getattr(owner, name)
    if isinstance(owner, type):
        found = _inherited(trace, owner.__mro__, name) if owner.__flags__ & HEAP_TYPE else ABSENT
        wraps = found is ABSENT or hasattr(type(found), "__get__")
        return getattr(owner, name, ABSENT) if wraps else found
    if owner is TEXT:
        return Method(owner, name)
    if owner is MISSEEDED:
        raise Misseeded(f"it draws from {type_name(owner)}")
    if kind is Marker:
        raise Untraceable(f"it uses {type_name(owner)}")
    if isinstance(owner, Enum) and name in ("name", "value"):
        return getattr(owner, name)
    if (
        kind in SEQUENCES + MAPPINGS
        or is_tuple(owner)
        or (is_constant(owner) and not isinstance(owner, Enum))
        or kind in (slice, np.ufunc, np.finfo, np.iinfo)
    ):
        if type(found := getattr(kind, name, None)) in (FunctionType, property) and method_of(owner, name):
            return _bound(trace, found, owner)
        found = getattr(owner, name, ABSENT)
        return Method(owner, name) if callable(found) and not isinstance(found, type) else found
    return _of_instance(trace, owner, name)


def read_variable(trace: Trace, namespace: dict[str, Any], name: str) -> Any:
    return stand_in_for(trace.read(namespace, name))


def _inherited(trace: Trace, classes: tuple[type, ...], name: str) -> Any:
    for kind in classes:
        if name in vars(kind) or (id(kind), name) in trace.store:
            found = vars(kind).get(name)
            return found if hasattr(type(found), "__get__") else trace.read(kind, name)
    return ABSENT


def _bound(trace: Trace, found: Any, instance: Any) -> Any:
    if type(found) is property and not is_interpreted(found.fget):
        raise Untraceable(f"it reads an attribute of {type_name(instance)}, which is not Python")
    if type(found) is property:
        return trace.call(found.fget, instance)
    if type(found) is cached_property:
        trace.write(instance, str(found.attrname), value := trace.call(found.func, instance))
        return value
    if type(found) in (FunctionType, staticmethod, classmethod):
        return found.__get__(instance, type(instance))
    if found is object.__init__:
        return MethodType(found, instance)
    if hasattr(type(found), "__get__"):
        raise Untraceable(f"it uses {getattr(found, '__qualname__', type(found).__name__)}, which is not Python")
    return stand_in_for(found)


def _of_instance(trace: Trace, instance: Any, name: str) -> Any:
    kind = type(instance)
    if name == "__class__":
        return kind
    if method_of(instance, "__getattribute__"):
        raise Untraceable(f"it reaches into the attributes of {type_name(instance)}")
    if fields_of(kind) and name in (*fields_of(kind), *vars(own_class := python_class(instance))):
        return trace.read(instance, name) if name in fields_of(kind) else _bound(trace, vars(own_class)[name], instance)
    if name == "__dict__":
        return trace.call(OwnAttributes, instance) if hasattr(instance, name) else ABSENT
    inherited = _inherited(trace, kind.__mro__, name)
    if type(inherited) is MemberDescriptorType and kind.__flags__ & HEAP_TYPE:
        return stand_in_for(trace.read(instance, name))
    if hasattr(type(inherited), "__set__"):
        return _bound(trace, inherited, instance)
    own = stand_in_for(trace.read(instance, name))
    if inherited is ABSENT and not method_of(instance, "__getattr__"):
        if own is ABSENT and hasattr(kind, "stands_for"):
            raise Untraceable(f"it uses a random generator's {name}")
        if own is ABSENT and hasattr(getattr(kind, "imitates", None), name):
            raise Untraceable(f"it uses {name} of {type_name(instance)}")
        return own
    if not trace.settle(is_absent(own), 2):
        return trace.present(own, "")
    if inherited is ABSENT:
        return trace.call(method_of(instance, "__getattr__"), instance, name)
    return _bound(trace, inherited, instance)


def own_location(trace: Trace, instance: Any, name: Any) -> tuple[Any, str]:
    """Return the owner and the name under which `vars(instance)[name]` is in the heap."""
    instance, name = trace.one(instance), trace.one(name)
    if type(name) is not str:
        raise Untraceable("an attribute's name depends on the state")
    if name == CONTENTS or hasattr(type(getattr(type(instance), name, None)), "__set__"):
        raise Untraceable(f"it reaches past the property {name} into the attributes of {type_name(instance)}")
    return instance, name


def _of_array(trace: Trace, value: Any, name: str) -> Any:
    if name in _OF_ARRAYS:
        value = trace.one(merged_arrays(trace, value))
        if type(value) is not Symbol:
            return getattr(value, name)
        if len(value.kinds) > 1:
            raise Untraceable(f"it asks for the {name} of a number that has no one type")
        return getattr(next(iter(value.kinds))(1), name, ABSENT)
    if name == "flat" and type(value) is np.ndarray and value.flags.c_contiguous:
        return value.reshape(-1)
    if name == "T":
        return value if type(value) is Symbol else value.T
    kinds = value.kinds if type(value) is Symbol else (np.ndarray,)
    if not any(hasattr(kind, name) for kind in kinds):
        return ABSENT
    if not all(callable(getattr(kind, name, None)) for kind in kinds):
        raise Untraceable(f"it uses an array's or a number's {name}")
    return Method(value, name)


def _of_table(trace: Trace, table: Any, name: str) -> Any:
    """pandas finds its own attributes before a column of the same name."""
    from pandas import Series

    if type(table) not in (tables.Row, tables.Rows):
        return _of_real_table(trace, table, name)
    if type(table) is tables.Row and name in table.entries and not hasattr(Series, name):
        return table.entries[name]
    if type(table) is tables.Rows:
        if name in getattr(table.table, "columns", ()) and not hasattr(Series, name):
            return table.columns(trace, name)
        if name == "values":
            return table.as_array(trace)
    if name != "get" and (type(table) is tables.Row or name not in tables.METHODS):
        raise Untraceable(f"it uses {name} of a table's rows whose place varies")
    return Method(table, name)


def _of_real_table(trace: Trace, table: Any, name: str) -> Any:
    """Read an attribute of a real table, a date or an index."""
    if name not in tables.ATTRIBUTES and callable(getattr(type(table), name, None)):
        return Method(table, name)
    return run(trace, getattr, table, name) if hasattr(table, name) else ABSENT


def write_attribute(trace: Trace, owner: Any, name: str, value: Any) -> None:
    owner = trace.one(owner)
    kind = type(owner)
    if kind is ModuleType:
        trace.write(vars(owner), name, value)
        return
    if kind is simulations.Named or simulations.is_mujocos(owner):
        if type(field := simulations.read_field(trace, owner, name)) is np.ndarray:
            write_part(trace, field, ..., value)
        elif name in ("time", "timestep", "density", "viscosity"):
            trace.write(owner, name, trace.call(float, value))
        else:
            raise Untraceable(f"it sets {name} of MuJoCo's model")
        return
    if owner is None:
        trace.fail("it set an attribute of None")
    if name in fields_of(kind):
        trace.write(owner, name, trace.call(int, value))
        return
    inherited = ABSENT if isinstance(owner, type) else _inherited(trace, (python_class(owner), *kind.__mro__), name)
    if type(inherited) is property:
        trace.call(inherited.fset, owner, value) if inherited.fset else trace.fail("it set a read-only property")
        return
    own_rules = hasattr(type(inherited), "__set__") and type(inherited) is not MemberDescriptorType
    if own_rules or not (
        isinstance(owner, type) or kind.__setattr__ is object.__setattr__ or kind.__name__ == "SimpleNamespace"
    ):
        raise Untraceable(f"it sets {name} of {type_name(owner)}, which has its own way to do that")
    trace.write(owner, name, value)


def attribute_or_default(trace: Trace, owner: Any, name: Any, *default: Any) -> Any:
    """Do what `getattr` does."""
    if type(name := trace.one(name)) is not str:
        raise Untraceable("an attribute's name depends on the state")
    found = read_attribute(trace, owner, name)
    if not default:
        return trace.present(found, f"there was no attribute {name}")
    return or_default(found, *default)
