"""The search for one hyperparameter."""

from collections.abc import Callable
from functools import cache

_MOST_MOVES = 5
_WORTH_A_MOVE = 2e-4  # of the error


def walk(error: Callable[[float], float], start: float, step: float) -> float:
    """From `start`, up or else down by factors of `step`, for as long as the error falls."""
    error, best = cache(error), start
    for factor in (step, 1 / step):
        for _ in range(_MOST_MOVES):
            if error(best * factor) >= error(best) * (1 - _WORTH_A_MOVE):
                break
            best *= factor
        if best != start:
            break
    return best
