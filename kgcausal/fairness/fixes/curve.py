"""A fix at one strength after another, and the choice among them on the valid rows."""

from __future__ import annotations

from typing import Any, NamedTuple

from kgcausal.base.arrays import Floats, Ints
from kgcausal.fairness.fixes.methods import Method
from kgcausal.models import Recommender
from kgcausal.models.holdout import Holdout
from kgcausal.models.ranking import Lists
from kgcausal.models.validation import clearly_above
from kgcausal.runtime.progress import progress_bar

_ERRORS = 1.0  # a loss counts as this many standard errors more, so that it holds on new rows too


class Trial(NamedTuple):
    row: dict[str, Any]
    model: Recommender
    lists: Lists  # as users would get them
    ndcg: Floats  # of each user who has valid rows
    worst: Floats | None  # and of those among them in the worst served group


class Curve:
    def __init__(
        self, remedies: dict[str, Method], holdouts: dict[str, Holdout], max_loss: float
    ) -> None:
        """The valid rows have a remedy of their own, if the model was trained on them."""
        self._remedies, self._holdouts, self._max_loss = remedies, holdouts, max_loss
        self._before: dict[str, Ints] = {}
        self._start = self._trial(0.0)
        self._rows = {0.0: self._start.row}

    def best(self, strength: float | None) -> tuple[Trial, list[dict[str, Any]]]:
        """At this strength, or else the fairest that is acceptable; and the rows of all tried."""
        remedy, best = self._remedies["test"], self._start
        if remedy.obstacle or strength == 0:
            return best, [best.row]
        if strength is not None:
            return (best := self._trial(strength)), [self._start.row, best.row]
        count = len(remedy.strengths) + remedy.refinements
        with progress_bar("Trying strengths", count, "strengths") as bar:
            for tried in remedy.strengths:
                best = self._better(best, tried)
                bar.update()
            for _ in range(remedy.refinements):
                if stronger := [one for one in self._rows if one > best.row["strength"]]:
                    best = self._better(
                        best, float(f"{(best.row['strength'] + min(stronger)) / 2:.3g}")
                    )
                bar.update()
        return best, [self._rows[tried] for tried in sorted(self._rows)]

    def _better(self, best: Trial, strength: float) -> Trial:
        trial, start = self._trial(strength), self._start
        self._rows[strength] = trial.row
        # A gap also narrows when everyone is served worse, and that is no remedy.
        raises = (
            trial.worst is None or start.worst is None or clearly_above(trial.worst, start.worst)
        )
        fairer = trial.row["valid_unfairness"] < best.row["valid_unfairness"]
        return (
            trial if fairer and raises and _loss(start.ndcg, trial.ndcg) <= self._max_loss else best
        )

    def _trial(self, strength: float) -> Trial:
        remedies, k = self._remedies, self._remedies["test"].task.k
        fixed = {
            r: r.model_at(strength) if strength else r.task.model for r in {*remedies.values()}
        }
        row: dict[str, Any] = {"strength": strength}
        lists, worst = {}, {}
        for split, rows in self._holdouts.items():
            remedy = remedies[split]
            lists[split] = remedy.lists_at(fixed[remedy].judged_on(split), strength, rows.seen)
            before = self._before.setdefault(split, items := lists[split].items)
            row[f"{split}_ndcg"] = rows.means(items, k)["ndcg"]
            row[f"{split}_unfairness"] = remedy.unfairness(strength, items, split)
            worst[split] = remedy.of_the_worst(before, items, split)
        row |= {
            f"{split}_worst_ndcg": float(v.mean()) for split, v in worst.items() if v is not None
        }
        model, valid = fixed[remedies["test"]], self._holdouts["valid"]
        if model.judged_on("test") is not model:
            lists["test"] = remedies["test"].lists_at(model, strength, self._holdouts["test"].seen)
        ndcg = valid.quality(valid.users, lists["valid"].items[valid.users], k)["ndcg"]
        return Trial(row, model, lists["test"], ndcg, worst["valid"])


def _loss(before: Floats, after: Floats) -> float:
    """A cautious estimate of the share of NDCG lost, from each user's own change."""
    drops = before - after
    return (drops.mean() + _ERRORS * drops.std() / len(drops) ** 0.5) / max(before.mean(), 1e-12)
