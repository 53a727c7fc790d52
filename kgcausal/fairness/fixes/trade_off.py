"""Try a fix at several strengths, and choose one on the valid rows."""

from __future__ import annotations

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kgcausal.base.errors import KgcausalError, check_choice, check_count
from kgcausal.fairness.fixes.carry import holders_of
from kgcausal.fairness.fixes.curve import Curve
from kgcausal.fairness.fixes.methods import METHODS, NoRowsToChooseOn, Task
from kgcausal.fairness.holdouts import has_valid, holdouts_of
from kgcausal.fairness.item_groups import POPULARITY, Target
from kgcausal.fairness.text import fix_text
from kgcausal.fairness.user_groups import MIN_GROUP, Grouping
from kgcausal.graph import KnowledgeGraph
from kgcausal.models import Recommender
from kgcausal.models.applied_fix import AppliedFix
from kgcausal.models.external.scored_lists import from_lists
from kgcausal.models.provenance import about
from kgcausal.runtime.threads import small_products

_FITTED_ON_VALID = ("tailor", "reweight", "remove-causes")
_NONE_FAIRER = "no strength was fairer within the allowed loss of NDCG"
_NONE_BETTER = "no strength narrowed the gap by clearly raising the worst served group"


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
    about: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        names = ("method", "group", "measure", "strength", "reason", "about")
        curve = self.curve.astype(object).where(self.curve.notna(), None).to_dict("records")
        return {name: getattr(self, name) for name in names} | {"curve": curve}

    def save_report(self, path: str | PathLike[str]) -> None:
        """Write the curve as .json, or drawn in a .html page."""
        from kgcausal.report.pages import write_report

        write_report("fix", self.to_dict(), Path(path))

    def __repr__(self) -> str:
        return fix_text(self.to_dict())


def fix(
    model: Recommender | pd.DataFrame,
    method: str,
    group: Grouping = POPULARITY,
    *,
    graph: KnowledgeGraph | None = None,
    max_loss: float | None = None,
    strength: float | None = None,
    target: Target = "catalogue",
    k: int = 10,
    seed: int = 0,
    min_group: int = MIN_GROUP,
) -> Fix:
    """Make a model fairer, as far as an allowed loss of quality goes. See docs/fixes.md.

    Args:
        model: A fitted model, which stays as it is; or long lists, as `from_lists` takes them.
        method: remove-causes, exposure, fairco, tailor, reweight, erase or adversarial.
        group: `popularity`, a relation of the items, or a grouping of the users, as in `audit`.
        graph: The data that such lists were made from.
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
    if isinstance(model, pd.DataFrame) and graph is not None:
        model = from_lists(model, graph)
    elif not isinstance(model, Recommender) or graph is not None:
        raise KgcausalError("fix takes a fitted model, or a table of lists and graph=...")
    holdouts = holdouts_of(model, seed)
    if strength is None and not len(holdouts["valid"].users):
        raise NoRowsToChooseOn(
            "choosing a strength takes valid rows or test rows: give a strength instead"
        )
    if strength is not None and not (
        model.cached_for_lists(has_valid) or method in _FITTED_ON_VALID
    ):
        holdouts = {
            "valid": holdouts["valid"].of_users(np.arange(0)),
            "test": model.holdout("test"),
        }
    remedy = METHODS[method](Task(model, group, target, k, seed, min_group))
    remedies = dict.fromkeys(holdouts, remedy)
    if (earlier := model.judged_on("valid")) is not model:
        remedies["valid"] = METHODS[method](Task(earlier, group, target, k, seed, min_group))
    with small_products():
        best, rows = Curve(remedies, holdouts, max_loss).best(strength)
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
        **remedy.remembered(),
    )
    fixed = best.model.with_graph(best.model.graph)
    fixed.applied_fixes = model.applied_fixes + (applied,) * (chosen > 0)
    reason = (
        "the strength was set to 0"
        if strength == 0
        else remedy.obstacle or (_NONE_FAIRER if best.worst is None else _NONE_BETTER)
    )
    settings = applied.model_dump(include={"target", "k", "seed", "min_group"}) | {
        "max_loss": max_loss
    }
    return Fix(
        method,
        applied.group_name,
        remedy.measure,
        chosen,
        pd.DataFrame(rows, dtype=np.float64),
        fixed if remedy.changes_scores else None,
        model.table_of(model.graph.users.select(None), best.lists),
        None if chosen else reason,
        about(model, model.graph, settings),
    )
