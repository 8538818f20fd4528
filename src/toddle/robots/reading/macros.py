"""Expanding xacro, ROS's macro language, through its own library but without ROS."""

import io
import os
import re
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple
from xml.dom import minidom
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from toddle.core.errors import InputError, require, suggest
from toddle.core.secrets import is_secret_name
from toddle.robots.reading.document import read_document
from toddle.robots.reading.expressions import UNSAFE_BUILTINS, evaluate
from toddle.robots.reading.packages import Packages, how_to_supply, split_package

XacroArgs = dict[str, str | bool | int | float]
"""What xacro's own command takes as name:=value."""

_SUBSTITUTION = re.compile(r"\$\{|\$\((?!find)")
_BOOLEANS = {"true": True, "false": False}
_DEEPEST_INCLUDE = 30
_NOT_FOUND = "/package:/"
"""This and its name stand for a missing package, which matters only if a file in it is read."""
_URDF_TAGS = set("collision gazebo inertial joint link material origin ros2_control sensor transmission visual".split())


class Expanded(NamedTuple):
    robot: Element
    files: list[Path]
    """The other files that were read."""
    variables: dict[str, str]
    """The environment variables that were read, and were set."""


def uses_xacro(robot: Element) -> bool:
    """Return whether expanding could change the robot. An expression in a name, or in what is drawn, cannot."""
    parts = [part for path in ("joint/*", "link/inertial//*", "link/collision//*") for part in robot.iterfind(path)]
    values = [value for part in parts for key, value in part.items() if key not in ("name", "link", "joint")]
    return any(each.tag.startswith("xacro:") for each in robot.iter()) or any(map(_SUBSTITUTION.search, values))


def expand(path: Path, packages: Packages, given: XacroArgs) -> Expanded:
    from unittest.mock import patch

    xacro, arguments = require("xacro", "biped"), require("xacro.substitution_args", "biped")
    reader, said = _Reader(path, packages, xacro, arguments), io.StringIO()
    values = {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in given.items()}
    symbols = xacro.create_global_symbols()
    for name in UNSAFE_BUILTINS:
        symbols["python"].pop(name, None)
    for table in (symbols, symbols["xacro"]):
        table.update(load_yaml=reader.load_yaml)
    # The library has no hooks, so these functions of its own are replaced for the time.
    with (
        patch.multiple(xacro, safe_eval=evaluate, parse=reader.parse, _global_symbols=symbols),
        patch.multiple(arguments, _eval=reader.eval, _eval_find=reader.find),
        patch.multiple(arguments, _eval_env=reader.env, _eval_optenv=reader.optenv),
        redirect_stdout(said),
        redirect_stderr(said),
    ):
        try:
            document = xacro.process_file(str(path.parent.resolve() / path.name), mappings=values)
        except Exception as error:  # It reports faults of the file with errors of every type.
            raise _failure(path, xacro.filestack, error, arguments) from None
    robot = _element(document.documentElement)
    for name in given:
        if name not in reader.argument_names:
            advice = suggest(name, reader.argument_names) if reader.argument_names else "It has none."
            raise InputError(f'xacro_args: {path} has no argument "{name}". {advice}')
    if unmatched := re.search(f'"({_NOT_FOUND}.*)" matched no files', said.getvalue()):
        raise InputError(f"Cannot expand the xacro in {path}. {_missing(unmatched[1])}")
    for tag in (each.tag for each in robot.findall("*") + robot.findall("link/*")):
        if tag in reader.commands - _URDF_TAGS:
            raise InputError(f"{path} uses <{tag}>, which xacro no longer expands. Write <xacro:{tag}>.")
    return Expanded(robot, reader.files[1:], reader.variables)


class _Reader:
    """All that xacro may learn from outside the file, and a record of what it asked for."""

    def __init__(self, path: Path, packages: Packages, xacro: Any, arguments: Any) -> None:
        self._path, self._packages, self._xacro, self._arguments = path, packages, xacro, arguments
        self.files: list[Path] = []
        self.variables: dict[str, str] = {}
        self.argument_names: set[str] = set()
        self.commands = {"include", "macro", "property", "if", "unless", "insert_block"}
        """The tags that early versions of xacro expanded without their prefix."""

    def parse(self, _: None, filename: str) -> minidom.Document:
        if len(self._xacro.filestack) > _DEEPEST_INCLUDE:
            raise RecursionError
        self._xacro.filestack.pop()
        self._xacro.filestack.append(str(path := self._open(filename)))
        root = read_document(path)
        root.attrib.pop("name", None)  # It often needs an argument, and toddle does not need it.
        self.commands |= {macro.get("name", "") for macro in root.iter("xacro:macro")}
        names = {name for each in root.iter() for name in (each.tag, *each.attrib)}
        for prefix in {name.split(":")[0] for name in names if ":" in name} - {"xml"}:
            root.set(f"xmlns:{prefix}", prefix)
        text = ElementTree.tostring(root, encoding="unicode")
        self.argument_names |= {argument.get("name", "") for argument in root.iter("xacro:arg")}
        self.argument_names.update(re.findall(r"""\barg(?:\s+(?!name=)|\(')([\w-]+)""", text))
        return minidom.parseString(text)

    def load_yaml(self, filename: str) -> Any:
        """Load the robot's settings. Its names are stored and shared, so they must not come from a user's secrets."""
        path = self._open(self._xacro.abs_filename_spec(filename))
        outside = set(path.resolve().parts) - set(self._path.resolve().parts)
        if path.resolve().suffix not in (".yaml", ".yml") or any(part.startswith(".") for part in outside):
            raise InputError(f"toddle lets it load only .yaml and .yml files that are not hidden, and not {path}.")
        return self._xacro.load_yaml(str(path))

    def find(self, package: str) -> str:
        return str(self._packages.folder(package) or _NOT_FOUND + package)

    def env(self, name: str) -> str:
        if name not in os.environ:
            raise InputError(f"It needs the environment variable {name}.")
        return self.optenv(name)

    def optenv(self, name: str, default: str = "") -> str:
        if name in os.environ:
            if any(map(is_secret_name, [name, *name.split("_")])):
                raise InputError(f"toddle does not let it read {name}, which may be a secret.")
            self.variables[name] = os.environ[name]
        return os.environ.get(name, default)

    def eval(self, expression: str, context: dict[str, Any]) -> str:
        """Evaluate `$(eval ...)`, in which arguments are names."""
        values = {name: self._arguments.convert_value(value, "auto") for name, value in context["arg"].items()}
        functions = {"arg": lambda name: values[name], "env": self.env, "optenv": self.optenv, "find": self.find}
        return str(evaluate(expression, values | self._xacro._global_symbols | functions | _BOOLEANS))

    def _open(self, filename: str) -> Path:
        path = self._packages.find(filename) if split_package(filename)[0] else Path(filename)
        if path is None or not path.is_file():
            # An optional include is passed over if the cause is an OSError.
            raise self._xacro.XacroException(exc=FileNotFoundError(_missing(filename)))
        if path not in self.files:
            self.files.append(path)
        return path


def _missing(filename: str) -> str:
    package, path = split_package(filename)
    if package is None:
        return f"There is no {path}. If an argument chooses that file, set it with xacro_args."
    return f"There is no {path} of the package {package}. {how_to_supply([filename])}"


def _failure(path: Path, files: list[str], error: Exception, arguments: Any) -> InputError:
    cause, text = error, str(error)
    while inner := getattr(cause, "exc", None):
        cause = inner
    if isinstance(cause, arguments.ArgException):
        text = f'Its argument "{cause}" has no default. Add --env-arg \'xacro_args={{"{cause}": "VALUE"}}\''
    elif isinstance(cause, InputError | OSError):
        text = str(cause)
    elif isinstance(cause, RecursionError):
        text = "A macro calls itself, or a file includes itself, without end"
    where = f"{files[-1]}, which {path} includes" if len(files) > 1 else path
    return InputError(f"Cannot expand the xacro in {where}. {' '.join(text.split()).removesuffix('.')}.")


def _element(node: minidom.Element) -> Element:
    """Return the node without its text, which a URDF has only in the parts that toddle does not read."""
    element = Element(node.tagName, {key: value for key, value in node.attributes.items() if "xmlns" not in key})
    element.extend(_element(child) for child in node.childNodes if isinstance(child, minidom.Element))
    return element
