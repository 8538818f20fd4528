"""An array of text that depends on the state, such as the suits of a hand of cards, written out in Python."""

from typing import Any

import numpy as np


class Texts:
    """It can be indexed, reshaped, joined and compared. `codes` are places in the constant array `words`."""

    imitates = np.ndarray

    def __init__(self, words: np.ndarray, codes: np.ndarray) -> None:
        self._words, self._codes = words, codes

    def __len__(self) -> int:
        return len(self._codes)

    def __getitem__(self, key: Any) -> Any:
        codes = self._codes[key]
        return Texts(self._words, codes) if np.ndim(codes) else self._words[codes]

    def __eq__(self, other: Any) -> Any:
        _, (ours, theirs) = _in_common([self, other])
        return ours == theirs

    def __ne__(self, other: Any) -> Any:
        return ~(self == other)

    def __contains__(self, word: Any) -> bool:
        return bool(np.any(self == word))

    def __bool__(self) -> bool:
        return bool(self.item())

    @property
    def shape(self) -> tuple[int, ...]:
        return self._codes.shape

    def reshape(self, *shape: Any) -> Texts:
        return Texts(self._words, self._codes.reshape(*shape))

    def item(self) -> str:
        return [str(word) for word in self._words][self._codes.item()]


def texts_of(array: Any) -> Texts:
    if hasattr(array, "_codes"):
        return array
    array = np.asarray(array)
    assert array.dtype.kind == "U", "it mixed an array of text with numbers"
    return Texts(words := np.unique(array), np.searchsorted(words, array))


def _in_common(arrays: Any) -> tuple[np.ndarray, list[Any]]:
    """Return the words of all the arrays, and the codes of each among those."""
    each = [texts_of(arrays[place]) for place in range(len(arrays))]
    words = np.unique(np.concatenate([own._words for own in each]))
    return words, [np.searchsorted(words, own._words)[own._codes] for own in each]


def joined(function: Any, arrays: Any, *arguments: Any, **keywords: Any) -> Texts:
    """Do `np.stack` or its like."""
    words, codes = _in_common(arrays)
    return Texts(words, function(codes, *arguments, **keywords))
