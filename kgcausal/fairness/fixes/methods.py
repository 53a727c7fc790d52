"""Each fix as a function of its strength, with the measure of unfairness that it aims at."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from kgcausal.base.arrays import Floats, Ints
from kgcausal.base.errors import KgcausalError
from kgcausal.fairness.cause_search import reads_attributes
from kgcausal.fairness.causes import CauseOptions, choose, quality_gaps
from kgcausal.fairness.disparities import Disparity, ExposureDisparity, QualityGap
from kgcausal.fairness.fixes.erasure import adversarially_filtered, erased
from kgcausal.fairness.fixes.exposure import Contenders, GroupBonuses, contenders_of, fairco
from kgcausal.fairness.fixes.tailoring import fitted_coefficients, tailored
from kgcausal.fairness.holdouts import holdouts_of
from kgcausal.fairness.item_groups import POPULARITY, ItemGroups, Target
from kgcausal.fairness.probes import FEWEST_PROBED, probe_auc, probed_users
from kgcausal.fairness.user_groups import Grouping, UserGroups
from kgcausal.graph import Edit
from kgcausal.models import LightGCN, Recommender
from kgcausal.models.ranking import Lists
from kgcausal.models.rules import BONUSES

_MOST_CAUSES = 20
_MOST_WEIGHT = 16.0  # of the worst served group beside the best, at strength 1
_KEPT_CELLS = 1 << 24


class NoRowsToChooseOn(KgcausalError):
    """A fix lacks the held-out rows that it needs."""


@dataclass(frozen=True)
class Task:
    model: Recommender
    group: Grouping
    target: Target
    k: int
    seed: int
    min_group: int

    @property
    def is_on_items(self) -> bool:
        graph = self.model.graph
        return self.group == POPULARITY or (
            self.group in graph.attributes.relations
            and self.group not in graph.user_vocabulary.relations
        )

    def item_groups(self) -> ItemGroups:
        return ItemGroups.by(self.model.graph, str(self.group), self.target)

    def disparities(self, on_items: bool) -> dict[str, Disparity]:
        """On the valid and on the test rows."""
        graph = self.model.graph
        if on_items:
            return dict.fromkeys(("valid", "test"), ExposureDisparity(self.item_groups(), graph))
        groups = UserGroups.by(graph, self.group)
        gaps = quality_gaps(self.model, groups, self.k, self.seed, self.min_group)
        if not gaps:
            raise NoRowsToChooseOn(
                f"this fix needs valid and test rows for {self.min_group} users in two groups"
            )
        return dict(zip(("valid", "test"), gaps, strict=True))


class Method(ABC):
    strengths: ClassVar[tuple[float, ...]]
    max_loss: ClassVar[float] = 0.01
    changes_scores: ClassVar[bool] = True
    refinements: ClassVar[int] = 0  # further strengths, between the chosen and the next
    measure: str
    obstacle: str | None = None  # why no strength would change anything

    def __init__(self, task: Task) -> None:
        self.task = task

    @abstractmethod
    def model_at(self, strength: float) -> Recommender: ...

    @abstractmethod
    def unfairness(self, strength: float, lists: Ints, split: str) -> float: ...

    def edits_at(self, strength: float) -> Sequence[Edit]:
        """What it removes from the graph."""
        return ()

    def remembered(self) -> dict[str, Any]:
        """What else an update needs, to fit it again."""
        return {}

    def of_the_worst(self, before: Ints, lists: Ints, split: str) -> Floats | None:
        """For a gap among users, the NDCG of each member of the group that was served worst."""
        return None

    def lists_at(self, model: Recommender, strength: float, seen: csr_array) -> Lists:
        return model.ranked(seen, model.graph.users.select(None), self.task.k)


class _OnDisparity(Method):
    def __init__(self, task: Task, on_items: bool = True) -> None:
        super().__init__(task)
        self.disparities = task.disparities(on_items)
        self.measure = "disparity" if on_items else "NDCG gap"

    def unfairness(self, strength: float, lists: Ints, split: str) -> float:
        disparity = self.disparities[split]
        return disparity.measure(disparity.users, lists[disparity.users])

    def of_the_worst(self, before: Ints, lists: Ints, split: str) -> Floats | None:
        gap = self.disparities[split]
        return gap.of_the_worst(before, lists) if isinstance(gap, QualityGap) else None

    def _served(self) -> tuple[UserGroups, Floats]:
        """Each group's NDCG on the valid rows, or NaN if it is too small to judge."""
        task, users = self.task, self.disparities["valid"].users
        valid, groups = (
            holdouts_of(task.model, task.seed)["valid"],
            UserGroups.by(task.model.graph, task.group),
        )
        lists = task.model.judged_on("valid").ranked(valid.seen, users, task.k).items
        ndcg = pd.Series(valid.quality(users, lists, task.k)["ndcg"]).groupby(groups.of_user[users])
        return groups, ndcg.mean().reindex(range(len(groups.labels))).to_numpy()


class RemoveCauses(_OnDisparity):
    """Strength is the share of up to twenty causes that are removed, in the order found."""

    strengths = (0.05, 0.1, 0.15, 0.25, 0.35, 0.5, 0.75, 1.0)

    def __init__(self, task: Task) -> None:
        super().__init__(task, task.is_on_items)
        if not reads_attributes(task.model):
            raise KgcausalError("the model reads no attributes, so it has no causes to remove")
        options = CauseOptions(fraction=1, max_causes=_MOST_CAUSES, seed=task.seed)
        choice = choose(task.model, self.disparities["valid"], task.k, options)
        self._edits = [choice.trials.candidates.edits[member] for member in choice.members]
        self.obstacle = None if self._edits else "no attribute was found to cause it"

    def model_at(self, strength: float) -> Recommender:
        return self.task.model.what_if(self.edits_at(strength))

    def edits_at(self, strength: float) -> Sequence[Edit]:
        return self._edits[: max(round(strength * _MOST_CAUSES), strength > 0)]


class Exposure(_OnDisparity):
    strengths = (0.005, 0.01, 0.02, 0.03, 0.045, 0.07, 0.1, 0.15, 0.25, 0.5, 0.75, 1.0)
    refinements = 3

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._groups = task.item_groups()
        self._contenders: dict[int, tuple[Contenders, csr_array]] = {}
        self._bonuses = GroupBonuses(task.model, self._groups, task.k, task.seed)
        self._fits = (
            len(task.model.graph.users) * contenders_of(self._groups, task.k) <= _KEPT_CELLS
        )

    def model_at(self, strength: float) -> Recommender:
        return self._bonuses(strength)

    def lists_at(self, model: Recommender, strength: float, seen: csr_array) -> Lists:
        first, graph = self.task.model, model.graph
        if not self._fits or graph is not first.graph:
            return super().lists_at(model, strength, seen)
        if (key := id(seen)) not in self._contenders:
            found = Contenders(first, self._groups, seen, graph.users.select(None), self.task.k)
            self._contenders[key] = found, seen
        added = np.zeros(len(graph.items)) + np.asarray(
            model.weights.get(BONUSES, 0) - first.weights.get(BONUSES, 0)
        )
        return self._contenders[key][0].lists(added)


class FairCo(_OnDisparity):
    strengths = (0.01, 0.02, 0.04, 0.07, 0.1, 0.25, 0.5, 1.0)
    changes_scores = False

    def model_at(self, strength: float) -> Recommender:
        return self.task.model

    def lists_at(self, model: Recommender, strength: float, seen: csr_array) -> Lists:
        if not strength:
            return super().lists_at(model, strength, seen)
        return fairco(model, self.task.item_groups(), strength, seen, self.task.k, self.task.seed)


class Reweight(_OnDisparity):
    """Train again, with more weight on the groups that are served worse on the valid rows."""

    strengths = (0.25, 0.5, 1.0)

    def __init__(self, task: Task) -> None:
        super().__init__(task, on_items=False)
        if task.model.fixes:
            raise KgcausalError("reweighting trains from scratch: do it before any other fix")
        groups, means = self._served()
        means = np.nan_to_num(means, nan=pd.Series(means[groups.of_user]).mean())
        self._need = ((means.max() - means) / np.maximum(np.ptp(means), 1e-12))[groups.of_user]

    def model_at(self, strength: float) -> Recommender:
        model = self.task.model
        return model.with_graph(model.graph).fit(
            model.graph, _MOST_WEIGHT ** (strength * self._need)
        )


class Tailor(_OnDisparity):
    """Every group but the best served gets bonuses of its own, fitted on its valid rows."""

    strengths = (0.5, 1.0)

    def __init__(self, task: Task) -> None:
        super().__init__(task, on_items=False)
        self._groups, means = self._served()
        earlier, valid = task.model.judged_on("valid"), holdouts_of(task.model, task.seed)["valid"]
        self._coefficients = {
            self._groups.labels[group]: fitted_coefficients(
                earlier, np.flatnonzero(self._groups.of_user == group), valid, task.seed
            )
            for group in np.flatnonzero(means < np.nanmax(means))
        }
        self._members = np.flatnonzero((means < np.nanmax(means))[self._groups.of_user])
        self._before: dict[int, tuple[Lists, csr_array]] = {}

    def model_at(self, strength: float) -> Recommender:
        return tailored(self.task.model, self._groups, self._coefficients, strength)

    def remembered(self) -> dict[str, Any]:
        return {"coefficients": self._coefficients}

    def lists_at(self, model: Recommender, strength: float, seen: csr_array) -> Lists:
        first = self.task.model
        if model.graph is not first.graph:
            return super().lists_at(model, strength, seen)
        if id(seen) not in self._before:
            self._before[id(seen)] = super().lists_at(first, 0, seen), seen
        if not strength:
            return self._before[id(seen)][0]
        lists = copy.deepcopy(self._before[id(seen)][0])
        lists.items[self._members], lists.scores[self._members] = model.ranked(
            seen, self._members, self.task.k
        )
        return lists


class _OnVectors(Method):
    """A probe among the users that a filter was fitted on says little: the filter has balanced
    just those. So the curve probes one half of the users, behind a twin fitted on the other."""

    probe: ClassVar[str]
    max_loss = 0.05

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.model, groups = _editable(task.model), UserGroups.by(task.model.graph, task.group)
        self.measure = f"{self.probe} probe AUC"
        users = np.random.default_rng(task.seed).permutation(probed_users(groups))
        self._users = users[np.argsort(groups.of_user[users], kind="stable")]
        self._labels: Ints = np.unique(groups.of_user[self._users], return_inverse=True)[1]
        if self._labels.max(initial=0) < 1:
            raise KgcausalError(
                f"this fix needs two groups of {FEWEST_PROBED} users in {groups.name!r}"
            )
        self._aucs: dict[float, float] = {}

    @abstractmethod
    def _filtered(self, users: Ints, labels: Ints, strength: float) -> LightGCN: ...

    def model_at(self, strength: float) -> Recommender:
        return self._filtered(self._users, self._labels, strength)

    def unfairness(self, strength: float, lists: Ints, split: str) -> float:
        if strength not in self._aucs:
            users, labels = self._users, self._labels
            twin = self._filtered(users[::2], labels[::2], strength) if strength else self.model
            vectors = twin.user_vectors()[users[1::2]]
            self._aucs[strength] = probe_auc(vectors, labels[1::2], self.probe, self.task.seed)
        return self._aucs[strength]


class Erase(_OnVectors):
    strengths, probe = (0.5, 0.75, 0.9, 1.0), "linear"

    def _filtered(self, users: Ints, labels: Ints, strength: float) -> LightGCN:
        return erased(self.model, users, labels, strength)


class Adversarial(_OnVectors):
    strengths, probe = (0.03, 0.2, 1.0), "nonlinear"

    def _filtered(self, users: Ints, labels: Ints, strength: float) -> LightGCN:
        return adversarially_filtered(self.model, users, labels, strength, self.task.seed)


def _editable(model: Recommender) -> LightGCN:
    if not isinstance(model, LightGCN):
        raise KgcausalError(f"this fix changes a LightGCN's weights, and cannot take {model!r}")
    return model


METHODS: dict[str, type[Method]] = {
    "remove-causes": RemoveCauses,
    "exposure": Exposure,
    "fairco": FairCo,
    "erase": Erase,
    "adversarial": Adversarial,
    "reweight": Reweight,
    "tailor": Tailor,
}
