"""The rows on which a cause or a fix is chosen, and the other rows on which it is reported."""

from __future__ import annotations

import numpy as np

from kgcausal.models import Recommender
from kgcausal.models.holdout import Holdout

_USERS_TRIED = 200


def has_valid(model: Recommender) -> bool:
    """Lists from elsewhere often leave the valid rows' items out, and then those say nothing."""
    valid = model.holdout("valid")
    if not len(users := valid.users[:_USERS_TRIED]) or model.dot_product is not None:
        return bool(len(users))
    return bool((model.score_users(users).isfinite().cpu().numpy() * valid.rows[users]).sum())


def holdouts_of(model: Recommender, seed: int) -> dict[str, Holdout]:
    """`valid` and `test`. Without valid rows, two halves of the users' test rows stand for them."""
    test = model.holdout("test")
    if model.cached_for_lists(has_valid):
        return {"valid": model.holdout("valid"), "test": test}
    halves = np.array_split(np.random.default_rng(seed).permutation(test.users), 2)
    return {"valid": test.of_users(halves[0]), "test": test.of_users(halves[1])}
