"""Parsing a URDF's XML as leniently as MuJoCo and ROS do. Many published files are not well formed."""

import codecs
import re
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from toddle.core.errors import InputError

_IGNORED = re.compile(r"<!--.*?-->|<!\[CDATA\[.*?]]>|<\?.*?\?>|[\0-\x08\x0b\x0c\x0e-\x1f\ufeff]", re.DOTALL)
_BARE_AMPERSAND = re.compile(r"&(?!(?:amp|lt|gt|quot|apos|#\d+|#x[0-9a-fA-F]+);)")
_ATTRIBUTE = re.compile(r"""[^\s<>=/"']++\s*=\s*(?:"[^"]*"|'[^']*')""")
_START_TAG = re.compile(rf"<[^\s<>/!]++(?:\s*{_ATTRIBUTE.pattern})++")


def is_urdf(path: Path) -> bool:
    """Return whether the file's first element is a `<robot>`, whatever its name and whatever follows."""
    first = re.search(r"<([^\s<>/!]+)", _text(path))
    return first is not None and first[1].lower() == "robot"


def read_document(path: Path) -> Element:
    """Return the root element. A name keeps its prefix, as in "xacro:macro", and namespaces mean nothing."""
    builder, parser, depth = TreeBuilder(), expat.ParserCreate(), [0]

    def start(tag: str, attributes: dict[str, str]) -> None:
        depth.append(depth[-1] + 1)
        builder.start(tag, {name: value for name, value in attributes.items() if name.split(":")[0] != "xmlns"})

    def end(tag: str) -> None:
        depth.append(depth[-1] - 1)
        builder.end(tag)

    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, builder.data
    text = _START_TAG.sub(lambda tag: _ATTRIBUTE.sub(_escaped, tag[0]), _BARE_AMPERSAND.sub("&amp;", _text(path)))
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        if depth[-1] or len(depth) == 1:  # What follows the root is ignored.
            raise InputError(f"{path} is not XML: {expat.ErrorString(error.code)}, on line {error.lineno}.") from None
    return builder.close()


def _escaped(attribute: re.Match[str]) -> str:
    return " " + attribute[0].replace("<", "&lt;")


def _text(path: Path) -> str:
    """Return the file without its comments and declarations, with each line in its place."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return _IGNORED.sub(lambda ignored: "\n" * ignored[0].count("\n"), _decoded(data))


def _decoded(data: bytes) -> str:
    """Try UTF-8 before the declared encoding, since editors change the one and leave the other."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    for encoding in [b"utf-8", *re.findall(rb"""<\?xml[^>]*encoding\s*=\s*["']((?!(?i:utf))[\w-]+)""", data)]:
        with suppress(UnicodeError, LookupError):
            return data.decode(encoding.decode())
    return data.decode("latin-1")
