"""One allowance for all the tests of a report."""

from collections.abc import Sequence

import numpy as np

ALPHA = 0.05
_MOST_DRAWS, _FEWEST_DRAWS = 1999, 199
_WORK = 20_000_000  # draws x values, which decides the number of draws between those two
_TAIL = 2  # draws that lie beyond the strictest critical value


def draws_for(values: int, tests: int = 1) -> int:
    """How many permutations a test of so many values takes, as one of so many tests."""
    return max(
        int(np.clip(_WORK // values, _FEWEST_DRAWS, _MOST_DRAWS)), round(_TAIL * tests / ALPHA)
    )


def p_value(null: np.ndarray, observed: float) -> float:
    """The share of draws, the observed one included, that are at least as extreme."""
    return float((1 + np.sum(null >= observed / (1 + 1e-9) - 1e-12)) / (len(null) + 1))


def allowance(p_values: Sequence[float]) -> int:
    """Holm's method as one factor: a p-value is significant if, times this, it is at most ALPHA."""
    left = len(p_values)
    for p in sorted(p_values):
        if left == 1 or p * left > ALPHA:
            break
        left -= 1
    return max(left, 1)
