"""Try a fix at several strengths, and choose one on the valid rows."""

from __future__ import annotations

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kgcausal.base.arrays import Floats
from kgcausal.base.errors import KgcausalError, check_choice, check_count
from kgcausal.fairness.fixes.carry import holders_of
from kgcausal.fairness.fixes.methods import METHODS, Method, Task
from kgcausal.fairness.item_groups import POPULARITY, Target
from kgcausal.fairness.text import fix_text
from kgcausal.fairness.user_groups import MIN_GROUP, Grouping
from kgcausal.models import Recommender
from kgcausal.models.applied_fix import AppliedFix
from kgcausal.models.holdout import Holdout
from kgcausal.models.ranking import Lists
from kgcausal.runtime.progress import progress_bar
from kgcausal.runtime.threads import small_products

_ERRORS = 1.0  # a loss counts as this many standard errors more, so that it holds on new rows too
_NONE_FAIRER = "no strength was fairer within the allowed loss of NDCG"


@dataclass(frozen=True, repr=False)
class Fix:
    """`curve` has a row for each strength: NDCG and unfairness, on the valid and the test rows."""

    method: str
    group: str
    measure: str
    strength: float  # 0 if no strength helped within the allowed loss
    curve: pd.DataFrame
    model: Recommender | None  # None for FairCo, which re-ranks and changes no scores
    lists: pd.DataFrame
    reason: str | None = None  # why nothing was changed

    def to_dict(self) -> dict[str, Any]:
        names = ("method", "group", "measure", "strength", "reason")
        curve = self.curve.astype(object).where(self.curve.notna(), None).to_dict("records")
        return {name: getattr(self, name) for name in names} | {"curve": curve}

    def save_report(self, path: str | PathLike[str]) -> None:
        """Write the curve as .json, or drawn in a .html page."""
        from kgcausal.report.pages import write_report

        write_report("fix", self.to_dict(), Path(path))

    def __repr__(self) -> str:
        return fix_text(self.to_dict())


def fix(
    model: Recommender,
    method: str,
    group: Grouping = POPULARITY,
    *,
    max_loss: float | None = None,
    strength: float | None = None,
    target: Target = "catalogue",
    k: int = 10,
    seed: int = 0,
    min_group: int = MIN_GROUP,
) -> Fix:
    """Make a model fairer, as far as an allowed loss of quality goes. See docs/fixes.md.

    Args:
        model: A fitted model. It stays as it is.
        method: remove-causes, exposure, fairco, erase, adversarial or reweight.
        group: `popularity`, a relation of the items, or a grouping of the users, as in `audit`.
        max_loss: The share of validation NDCG that may be lost: by default 0.05 for erase and
            adversarial, and 0.01 for the others.
        strength: From 0 to 1, in place of the fairest one within that loss.
        target: For item groups: `catalogue`, `merit`, or a share for each group.
        k: The length of the lists.
        seed: For samples and training.
        min_group: A gap among users is between the groups with so many users with held-out rows.

    Returns:
        The fixed `model` and its `lists`, with the `curve` of all strengths tried.

    Examples:
        >>> kc.fix(model, "exposure", strength=0.1).model.fixes != ()
        True
    """
    check_choice("method", method, METHODS)
    check_count("k", k)
    check_count("min_group", min_group)
    check_count("seed", seed, minimum=0)
    max_loss = METHODS[method].max_loss if max_loss is None else max_loss
    for name, value in (("max_loss", max_loss), ("strength", strength or 0)):
        if not 0 <= value <= 1:
            raise KgcausalError(f"{name} must be from 0 to 1, not {value!r}")
    holdouts = {"valid": Holdout.valid(model.graph), "test": Holdout.test(model.graph)}
    if strength is None and not len(holdouts["valid"].users):
        raise KgcausalError("choosing a strength takes valid rows: give a strength instead")
    remedy = METHODS[method](Task(model, group, target, k, seed, min_group))
    remedies = dict.fromkeys(holdouts, remedy)
    if (earlier := model.before_valid()) is not model:
        remedies["valid"] = METHODS[method](Task(earlier, group, target, k, seed, min_group))
    strengths = remedy.strengths if strength is None else (strength,) * (strength > 0)
    strengths = () if remedy.obstacle else strengths
    with progress_bar("Trying strengths", len(strengths), "strengths") as bar, small_products():
        best = start = _Trial.at(remedies, 0.0, holdouts)
        rows = [start.row]
        for tried in strengths:
            trial = _Trial.at(remedies, tried, holdouts)
            rows.append(trial.row)
            fairer = trial.row["valid_unfairness"] < best.row["valid_unfairness"]
            if strength is not None or (fairer and _loss(start.ndcg, trial.ndcg) <= max_loss):
                best = trial
            bar.update()
    chosen = best.row["strength"]
    edits = tuple(edit.to_dict() for edit in remedy.edits_at(chosen))
    applied = AppliedFix(
        method=method,
        group=group if isinstance(group, str) else tuple(group),
        strength=chosen,
        target=target if isinstance(target, str) else dict(target),
        k=k,
        seed=seed,
        min_group=min_group,
        edits=edits,
        holders=holders_of(edits, model.graph),
        unfairness=best.row["test_unfairness"],
    )
    fixed = best.model.with_graph(best.model.graph)
    fixed.applied_fixes = model.applied_fixes + (applied,) * (chosen > 0)
    reason = "the strength was set to 0" if strength == 0 else remedy.obstacle or _NONE_FAIRER
    return Fix(
        method,
        applied.group_name,
        remedy.measure,
        chosen,
        pd.DataFrame(rows, dtype=np.float64),
        fixed if remedy.changes_scores else None,
        model.table_of(model.graph.users.select(None), best.lists),
        None if chosen else reason,
    )


@dataclass(frozen=True)
class _Trial:
    row: dict[str, Any]
    model: Recommender
    lists: Lists  # as users would get them
    ndcg: Floats  # of each user who has valid rows

    @classmethod
    def at(
        cls, remedies: dict[str, Method], strength: float, holdouts: dict[str, Holdout]
    ) -> _Trial:
        """The valid rows have a remedy of their own, if the model was trained on them."""
        fixed = {
            r: r.model_at(strength) if strength else r.task.model for r in {*remedies.values()}
        }
        models = {"valid": fixed[remedies["valid"]].before_valid(), "test": fixed[remedies["test"]]}
        row: dict[str, Any] = {"strength": strength}
        lists, k = {}, remedies["test"].task.k
        for split, rows in holdouts.items():
            remedy = remedies[split]
            lists[split] = remedy.lists_at(models[split], strength, rows.seen)
            row[f"{split}_ndcg"] = rows.means(lists[split].items, k)["ndcg"]
            row[f"{split}_unfairness"] = remedy.unfairness(strength, lists[split].items, split)
        valid = holdouts["valid"]
        ndcg = valid.quality(valid.users, lists["valid"].items[valid.users], k)["ndcg"]
        return cls(row, models["test"], lists["test"], ndcg)


def _loss(before: Floats, after: Floats) -> float:
    """A cautious estimate of the share of NDCG lost, from each user's own change."""
    drops = before - after
    return (drops.mean() + _ERRORS * drops.std() / len(drops) ** 0.5) / max(before.mean(), 1e-12)
