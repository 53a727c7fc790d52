"""Settle a factorisation's ridges on validation rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from kgcausal.models.parameters import Parameters
from kgcausal.models.ratings.factors import Factoriser, Ridges, Rows, predicted
from kgcausal.models.trainer import Trained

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


def tuned(
    factoriser: Factoriser, rows: Rows, valid: Rows, ridge: float | None
) -> tuple[Ridges, Trained[Parameters]]:
    """The biases' ridges need no training. The vectors' is tuned unless it is given."""

    def linear_error(**changed: float) -> float:
        fit = factoriser.linear(rows, replace(ridges, **changed))
        biases = fit["user_bias"][valid.users] + fit["item_bias"][valid.items]
        return valid.error(fit["mean"] + biases + valid.covariates @ fit["effects"])

    ridges = Ridges()
    ridges = replace(ridges, item=walk(lambda item: linear_error(item=item), ridges.item, 2.0))
    ridges = replace(ridges, user=walk(lambda user: linear_error(user=user), ridges.user, 2.0))

    @cache
    def fitted(vectors: float) -> Trained[Parameters]:
        return factoriser.fit(rows, replace(ridges, vectors=vectors), valid=valid)

    def error(vectors: float) -> float:
        return valid.error(predicted(fitted(vectors).network.weights(), valid))

    best = ridge or walk(error, ridges.vectors, 1.5)
    return replace(ridges, vectors=best), fitted(best)
