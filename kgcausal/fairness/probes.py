"""Can a sensitive attribute be read back from the user vectors? Proxies carry it unasked."""

from __future__ import annotations

import warnings

import numpy as np

from kgcausal.base.arrays import Floats, Ints
from kgcausal.fairness.figures import Probes
from kgcausal.fairness.user_groups import UserGroups
from kgcausal.runtime.threads import small_products

FEWEST_PROBED = 30  # in a group, for a classifier to learn from
_FOLDS = 3
_MOST_USERS = 10_000


def probed_users(groups: UserGroups) -> Ints:
    """Those with a label, in a group that is large enough to learn from."""
    sizes = np.bincount(groups.of_user)
    return np.flatnonzero(groups.labelled & (sizes[groups.of_user] >= FEWEST_PROBED))


def leakage(vectors: Floats | None, groups: UserGroups, seed: int) -> Probes:
    users = np.random.default_rng(seed).permutation(probed_users(groups))[:_MOST_USERS]
    users = users[np.bincount(groups.of_user[users])[groups.of_user[users]] >= 2 * _FOLDS]
    labels = groups.of_user[users]
    if vectors is None or len(np.unique(labels)) < 2:
        few = f"fewer than two groups have {FEWEST_PROBED} users"
        reason = "there are no user vectors to probe" if vectors is None else few
        return Probes(linear=None, nonlinear=None, reason=reason)
    aucs = [probe_auc(vectors[users], labels, kind, seed) for kind in ("linear", "nonlinear")]
    return Probes(linear=aucs[0], nonlinear=aucs[1], users=len(users))


def probe_auc(vectors: Floats, labels: Ints, kind: str, seed: int = 0) -> float:
    """A fresh classifier's AUC on users that it has not seen, each group against the rest."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_score
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    state = seed % 2**32
    if kind == "linear":
        classifier = LogisticRegression(max_iter=300)
    else:
        classifier = MLPClassifier(
            (64,), alpha=1.0, learning_rate_init=0.003, max_iter=40, random_state=state
        )
    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=state)
    probe = make_pipeline(StandardScaler(), classifier)
    with warnings.catch_warnings(), small_products():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the fixed epochs are the regulariser
        return float(
            cross_val_score(probe, vectors, labels, scoring="roc_auc_ovr", cv=folds).mean()
        )
