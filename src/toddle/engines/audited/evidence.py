"""Evidence that real values do not come from the distribution of compiled ones, with a proven rate of false alarms.

Each real value has a row of compiled rivals, drawn under the same conditions. If the compiler is right, the real value
is as likely to be any member of its row as any other. A bet that it stands out therefore pays 1 on average, and by
Ville's inequality the product of such payments ever passes 1 / chance with at most that chance (Ramdas et al. 2023).

Every bet here is that real values are higher. Negate the rows to bet that they are lower.
"""

import math
from collections.abc import Iterator

import numpy as np

from toddle.core.arrays import Floats

_CUTS = (0, 1 / 16, 1 / 4, 1 / 2, 3 / 4, 15 / 16, 1)
"""The quantiles of a row that a real value may be bet to pass. Together they cover both tails and the shape."""
_STAKES = (0.3, 1, 6)
_STAKES_ON_THE_MEAN = 4.0 ** np.arange(-10, 9)
"""These stakes cover means of any size."""
FAILURE = -1e30
"""It stands for a value that is not finite, and ranks last."""


def rows_of(real: Floats, rivals: Floats) -> Floats:
    """Put each real value first in the row of its rivals, which is the last axis of `rivals`."""
    rows = np.concatenate([real[..., None], rivals], axis=-1, dtype=float)
    return np.where(np.isfinite(rows), np.clip(rows, FAILURE, -FAILURE), FAILURE)


def bets_on_passing(rows: Floats, marks: Floats | float) -> Iterator[Floats]:
    """Yield, for each stake, the logarithm of the payments of all rows. The rows lie along the first axis."""
    passes = rows > marks
    share = passes.mean(axis=-1)
    for stake in _STAKES:
        yield (stake * passes[..., 0] - np.log1p(share * math.expm1(stake))).sum(axis=0)


def bets_on_ranks(rows: Floats, tied: Floats) -> Iterator[Floats]:
    """Values that differ by less than `tied` rank alike."""
    ordered, last = np.sort(rows, axis=-1), rows.shape[-1] - 2
    for place in sorted({round(cut * last) for cut in _CUTS}):
        yield from bets_on_passing(rows, ordered[..., place, None] + tied)


def bets_on_the_mean(rows: Floats) -> Iterator[Floats]:
    below_the_best = rows - rows.max(axis=-1, keepdims=True)
    for stake in _STAKES_ON_THE_MEAN:
        yield (stake * below_the_best[..., 0] - np.log(np.exp(stake * below_the_best).mean(axis=-1))).sum(axis=0)


def is_decisive(logarithms: Floats, chance: float) -> bool:
    """Tell whether any of these bets has won too much, when they share one chance of a false alarm."""
    return bool(logarithms.size and logarithms.max() > math.log(logarithms.size / chance))
