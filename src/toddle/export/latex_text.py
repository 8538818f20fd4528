"""Any text as LaTeX that prints it, and does nothing else. It needs no package."""

import re
import unicodedata

_SYMBOLS = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\texttt{\char18}",
    "−": "$-$",
    "×": r"$\times$",
    "±": r"$\pm$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "°": r"$^\circ$",
    "µ": r"$\mu$",
    **{each: f"\\{name}{{}}" for each, name in zip("ßæÆøØœŒłŁı", "ss ae AE o O oe OE l L i".split(), strict=True)},
    **{"–": r"\textendash{}", "—": r"\textemdash{}", "…": r"\dots{}", "‘": r"\textquoteleft{}", "’": "'"},
    **{"“": r"\textquotedblleft{}", "”": r"\textquotedblright{}"},
}
_ACCENTS = {"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0304": "=", "\u0306": "u", "\u0307": "."}
_ACCENTS |= {"\u0308": '"', "\u030a": "r", "\u030b": "H", "\u030c": "v", "\u0327": "c"}
_GREEK = dict(
    zip(
        "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ",
        "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon varphi "
        "chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega".split(),
        strict=True,
    )
)


def printable(text: str) -> str:
    """The text on one line. A character that LaTeX's own fonts lack is given by its number, as in <U+65E5>."""
    text = " ".join(unicodedata.normalize("NFC", text).split())
    return "".join(each if _command(each) else f"<U+{ord(each):04X}>" for each in text)


def escaped(text: str) -> str:
    """`text` is `printable`."""
    code = "".join(_command(each) or "?" for each in text)
    # Two hyphens or quotes would merge, and a bracket or a star would join the line break before it.
    return re.sub(r"(?<=-)(?=-)|(?<=')(?=')|^(?=[\[*])", "{}", code)


def _command(character: str) -> str | None:
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    if character in _GREEK:
        return f"$\\{_GREEK[character]}$"
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return character if " " <= character <= "~" else None
