"""Each fix as a function of its strength, with the measure of unfairness that it aims at."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array

from kgcausal.base.arrays import Ints
from kgcausal.base.errors import KgcausalError
from kgcausal.fairness.causes import CauseOptions, choose, quality_gaps, reads_attributes
from kgcausal.fairness.disparities import Disparity, ExposureDisparity
from kgcausal.fairness.fixes.erasure import adversarially_filtered, erased
from kgcausal.fairness.fixes.exposure import GroupBonuses, fairco
from kgcausal.fairness.item_groups import POPULARITY, ItemGroups, Target
from kgcausal.fairness.probes import FEWEST_PROBED, probe_auc, probed_users
from kgcausal.fairness.user_groups import Grouping, UserGroups
from kgcausal.graph import Edit
from kgcausal.models import LightGCN, Recommender
from kgcausal.models.external.history_model import HistoryModel
from kgcausal.models.holdout import Holdout
from kgcausal.models.ranking import Lists, rank_users

_MOST_CAUSES = 20
_MOST_WEIGHT = 16.0  # of the worst served group beside the best, at strength 1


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
        if not gaps or not len(graph.valid):
            raise KgcausalError(
                f"this fix needs valid and test rows for {self.min_group} users in two groups"
            )
        return dict(zip(("valid", "test"), gaps, strict=True))


class Method(ABC):
    strengths: ClassVar[tuple[float, ...]]
    max_loss: ClassVar[float] = 0.01
    changes_scores: ClassVar[bool] = True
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

    def lists_at(self, model: Recommender, strength: float, seen: csr_array) -> Lists:
        return rank_users(model.score_users, seen, model.graph.users.select(None), self.task.k)


class _OnDisparity(Method):
    def __init__(self, task: Task, on_items: bool = True) -> None:
        super().__init__(task)
        self.disparities = task.disparities(on_items)
        self.measure = "disparity" if on_items else "NDCG gap"

    def unfairness(self, strength: float, lists: Ints, split: str) -> float:
        disparity = self.disparities[split]
        return disparity.measure(disparity.users, lists[disparity.users])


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

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        model = task.model if isinstance(task.model, HistoryModel) else _editable(task.model)
        self._bonuses = GroupBonuses(model, task.item_groups(), task.k, task.seed)

    def model_at(self, strength: float) -> Recommender:
        return self._bonuses(strength)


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
        model, users = task.model, self.disparities["valid"].users
        if model.fixes:
            raise KgcausalError("reweighting trains from scratch: do it before any other fix")
        valid, groups = Holdout.valid(model.graph), UserGroups.by(model.graph, task.group)
        lists = self.lists_at(model, 0, valid.seen).items
        ndcg, codes = valid.quality(users, lists[users], task.k)["ndcg"], groups.of_user[users]
        sizes = np.bincount(codes, minlength=len(groups.labels))
        means = np.where(
            sizes > 0, np.bincount(codes, ndcg, len(sizes)) / sizes.clip(min=1), ndcg.mean()
        )
        self._need = ((means.max() - means) / max(np.ptp(means), 1e-12))[groups.of_user]

    def model_at(self, strength: float) -> Recommender:
        model = self.task.model
        return model.with_graph(model.graph).fit(
            model.graph, _MOST_WEIGHT ** (strength * self._need)
        )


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
}
