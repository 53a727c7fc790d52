"""Estimate what a policy would earn, from the log of another."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from kgcausal.base.arrays import Floats, Ints
from kgcausal.base.errors import DataError, KgcausalError
from kgcausal.debias.needs import given_propensities
from kgcausal.debias.slate_log import reward_column, rewards
from kgcausal.graph.ids import as_ids, as_list
from kgcausal.metrics.estimates import effective_rows
from kgcausal.metrics.off_policy import action_values, slate_values

_FOLDS = 3
_RIDGE = 30.0


def policy_value(
    log: pd.DataFrame,
    target: pd.DataFrame,
    context: Sequence[str] = (),
    cap: float | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Estimate what a new policy would earn, from the log of an old one. See docs/evaluation.md.

    Args:
        log: The columns item, propensity, and reward or click, for each thing shown. Slates also
            have slate and position.
        target: The columns item and probability, and any columns of the log that those depend on.
        context: Columns of the log for the reward model to read.
        cap: The largest weight of capped estimators: by default, the root of the log's length.
        seed: For the reward model's folds.

    Returns:
        A row for each estimator, with its value and 95% interval.

    Examples:
        >>> log = pd.DataFrame({"item": ["a", "b"] * 50, "propensity": 0.5, "click": [1, 0] * 50})
        >>> always_a = pd.DataFrame({"item": ["a"], "probability": [1.0]})
        >>> float(kc.debias.policy_value(log, always_a)["value"].iloc[0])
        1.0
    """
    for name, table, needed in (
        ("log", log, ["item"]),
        ("target", target, ["item", "probability"]),
    ):
        if not isinstance(table, pd.DataFrame) or not len(table) or not {*needed} <= {*table}:
            raise DataError(f"the {name} must be a table with rows of {', '.join(needed)}")
    if reward_column(log) is None:
        raise DataError("the log needs a reward or click column")
    if cap is not None and not cap > 0:
        raise KgcausalError(f"cap must be above 0, not {cap}")
    keys = [name for name in target if name not in ("item", "probability")]
    slated = "slate" in log
    known = list(
        dict.fromkeys(
            [*as_list(context), *keys, *(["position"] if slated or "position" in log else [])]
        )
    )
    for name in (name for name in known if name not in log):
        raise DataError(f"the log has no column {name!r}")
    log = log.sort_values(["slate", "position"]) if slated else log
    items, policy, situations = _policy(log, target, keys)
    weights = policy[situations, items] / given_propensities(log, "the log")
    if not weights.any():
        raise DataError("the target never shows anything that the log has")
    model = _RewardModel(log, known, items, policy, situations, seed)
    gains, cap = rewards(log), cap or len(log) ** 0.5
    if slated:
        estimates = slate_values(*_by_slot(log, model, gains, weights))
    else:
        estimates = action_values(gains, weights, *model.fitted(np.arange(len(log)), gains), cap)
    table = pd.DataFrame(list(estimates.values()), pd.Index(estimates, name="estimator"))
    table.attrs = {"mean_weight": weights.mean(), "effective_rows": effective_rows(weights)}
    return table


def _codes(*tables: pd.DataFrame) -> list[Ints]:
    """One number for each distinct row, the same in all the tables."""
    cells = pd.concat([table.apply(lambda c: as_ids(c).astype("str")) for table in tables])
    codes = (
        cells.groupby(list(cells), dropna=False).ngroup().to_numpy()
        if cells.shape[1]
        else np.zeros(len(cells), int)
    )
    return np.split(codes, np.cumsum([len(table) for table in tables])[:-1])


def _policy(
    log: pd.DataFrame, target: pd.DataFrame, keys: list[str]
) -> tuple[Ints, csr_array, Ints]:
    """The logged items, the target as situations x items, and the logged situations."""
    (items, offered), (situations, cases) = (_codes(log[c], target[c]) for c in (["item"], keys))
    shape = max(situations.max(), cases.max()) + 1, max(items.max(), offered.max()) + 1
    probabilities = pd.to_numeric(target["probability"], errors="coerce").to_numpy(dtype=np.float64)
    policy = csr_array((probabilities, (cases, offered)), shape)
    if (probabilities < 0).any() or not np.allclose(policy.sum(axis=1)[situations], 1, atol=1e-4):
        each = f" for each {' and '.join(keys)} of the log" if keys else ""
        raise DataError(f"the target's probabilities must sum to 1{each}")
    return items, policy, situations


class _RewardModel:
    """A ridge regression on the item and known columns, cross-fitted so that DR stays unbiased."""

    def __init__(
        self,
        log: pd.DataFrame,
        known: list[str],
        items: Ints,
        policy: csr_array,
        situations: Ints,
        seed: int,
    ) -> None:
        self.items, self._policy, self._situations = items, policy, situations
        self._columns = [_codes(log[[name]])[0] for name in known]
        rounds = _codes(log[["slate"]])[0] if "slate" in log else np.arange(len(log))
        self._folds = np.random.default_rng(seed).permutation(rounds.max() + 1)[rounds] % _FOLDS

    def fitted(self, rows: Ints, rewards: Floats, *more: Ints) -> tuple[Floats, Floats]:
        """For these rows: the guess for the logged item, and its mean under the target."""
        from sklearn.linear_model import Ridge

        columns = np.column_stack(
            [self.items[rows], *(codes[rows] for codes in self._columns), *more]
        )
        starts = np.cumsum([0, self._policy.shape[1], *(columns[:, 1:].max(axis=0, initial=0) + 1)])
        cells = (columns + starts[:-1]).ravel()
        design = csr_array(
            (np.ones(len(cells)), cells, np.arange(0, len(cells) + 1, columns.shape[1])),
            (len(rows), starts[-1]),
        )
        predicted, expected = np.zeros((2, len(rows)))
        for fold in range(_FOLDS):
            own = self._folds[rows] == fold
            if own.any() and not own.all():
                model = Ridge(_RIDGE).fit(design[~own], rewards[~own])
                effects = model.coef_[: starts[1]]
                predicted[own] = model.predict(design[own])
                shift = (self._policy @ effects)[self._situations[rows[own]]] - effects[
                    columns[own, 0]
                ]
                expected[own] = predicted[own] + shift
        return predicted, expected


def _by_slot(
    log: pd.DataFrame, model: _RewardModel, gains: Floats, weights: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """The model is fitted from the last slot up, to each slot's reward and all that follows it."""
    sizes = log.groupby("slate").size()
    if sizes.nunique() != 1 or sizes.sum() != len(log):
        raise DataError("every row needs a slate, and every slate the same number of rows")
    rows = np.arange(len(log)).reshape(len(sizes), -1)
    predicted, expected = np.zeros((2, len(rows), rows.shape[1] + 1))
    for slot in reversed(range(rows.shape[1])):
        above, onward = model.items[rows[:, :slot]].T, gains[rows[:, slot]] + expected[:, slot + 1]
        predicted[:, slot], expected[:, slot] = model.fitted(rows[:, slot], onward, *above)
    return gains[rows], weights[rows], predicted[:, :-1], expected[:, :-1]
