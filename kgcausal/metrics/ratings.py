"""Errors of predicted ratings."""

import numpy as np

from kgcausal.base.arrays import Floats, Ints


def rating_errors(predicted: Floats, actual: Floats, items: Ints) -> dict[str, float]:
    """In `rmse_by_item` every item counts the same, however many rows it has."""
    errors = predicted - actual
    return {
        "rmse": float(np.sqrt(np.mean(errors**2))),
        "mae": float(np.mean(np.abs(errors))),
        "rmse_by_item": float(
            np.sqrt(np.average(errors**2, weights=1 / np.bincount(items)[items]))
        ),
    }
