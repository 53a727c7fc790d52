"""Edit spaces: the sets of changes that an explanation of each kind may use."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar

import numpy as np

from kgcausal.arrays import Floats, Ints
from kgcausal.explain.case import Case
from kgcausal.explain.wording import relation_limits
from kgcausal.graph import Layer
from kgcausal.graph.changes import LAYER, NEW, NONE, OLD, make_changes, unpadded
from kgcausal.whatif.probe import Probe
from kgcausal.whatif.subsets import all_subsets


class Space(ABC):
    """Every subset of a set in the space is in the space too."""

    kind: ClassVar[str]
    layer: ClassVar[Layer]
    names_relations: ClassVar[bool] = False  # whether `allow` and `forbid` apply to it

    case: Case
    probe: Probe
    max_size: int  # 0 if the space is empty
    least_cost: float  # of one change

    @abstractmethod
    def scope(self) -> str:
        """Its edits in words, with every restriction on them. A proof holds for these alone."""

    @abstractmethod
    def sets(self, size: int, limit: int) -> Ints | None:
        """A batch that has every minimal flipping set of this size; None if over `limit`."""

    def leads(self, batch: Ints) -> Floats:
        """How far each candidate leaves the item on its side of the list's end. Negative flips."""
        if not self.probe.is_dear:
            return self.probe.margins(batch) * self.case.direction
        keys = [frozenset(map(tuple, unpadded(changes).tolist())) for changes in batch]
        if new := {key: row for row, key in enumerate(keys) if key not in self._scored}:
            margins = self.probe.margins(batch[list(new.values())])
            self._scored.update(zip(new, margins * self.case.direction, strict=True))
        return np.array([self._scored[key] for key in keys])

    @cached_property
    def _scored(self) -> dict[frozenset[tuple[int, ...]], float]:
        """Searching, pruning and proving meet the same sets, and a forward pass is dear."""
        return {}

    def costs(self, batch: Ints) -> Floats:
        return self.case.inquiry.costs[np.maximum(batch[..., OLD], batch[..., NEW])].sum(axis=-1)

    def support(self, batch: Ints) -> Floats:
        """How well the history backs each candidate: the tie-break among equally cheap ones."""
        named = np.maximum(batch[..., OLD], batch[..., NEW])
        return self.case.taste.support(named).sum(axis=-1)


class SubsetSpace(Space):
    """Any few of a list of changes."""

    def __init__(self, case: Case, changes: Ints, probe: Probe, max_size: int) -> None:
        self.case, self.changes, self.probe = case, changes, probe
        self.max_size = min(max_size, len(changes), case.question.max_edits)
        self.least_cost = float(self.costs(changes[:, None]).min(initial=np.inf))

    def guesses(self) -> Floats:
        """How far each change is likely to move the item towards a flip."""
        return -self.case.direction * self.case.effects.of(self.changes)

    def sets(self, size: int, limit: int) -> Ints | None:
        if self.case.listed:
            subsets = self.probe.suspects(self.changes, size, limit)
        else:
            subsets = all_subsets(len(self.changes), size, limit)
        return None if subsets is None else self.changes[subsets]


class AttributeSpace(SubsetSpace):
    """Remove attributes that the item shares with the history; for why-not, add those it lacks."""

    kind = "attribute"
    layer = Layer.ITEM_ATTRIBUTES
    names_relations = True

    def __init__(self, case: Case) -> None:
        inquiry, own = case.inquiry, case.graph.item_attributes.of(case.item)
        if not case.listed:
            lacked = np.setdiff1d(np.flatnonzero(case.taste.counts), own)
            changes = make_changes(self.layer, case.item, new=lacked)
        elif inquiry.hops == 1:
            changes = make_changes(self.layer, case.item, old=own)
        else:
            edges = [(*edge, NONE) for edge in inquiry.catalogue.reach(case.item, inquiry.hops)]
            changes = np.array(edges, dtype=np.int32).reshape(-1, 4)
        named = changes[:, OLD if case.listed else NEW]
        changes = changes[(case.taste.counts[named] > 0) & (inquiry.costs[named] < np.inf)]
        has_facts = inquiry.hops > 1 and (changes[:, LAYER] == Layer.FACTS).any()
        probe = case.probe(Layer.FACTS if has_facts else self.layer)
        super().__init__(case, changes, probe, len(changes))

    def scope(self) -> str:
        case, hops = self.case, self.case.inquiry.hops
        if not case.listed:
            edits = "additions of attributes from your history"
        elif hops == 1:
            edits = "removals of its own attributes that also occur in your history"
        else:
            edits = (
                f"removals of attributes and facts, within {hops} hops of both it and your history"
            )
        return edits + relation_limits(case.question)


class ModalitySpace(SubsetSpace):
    """Remove some of the item's modalities."""

    kind = "modality"
    layer = Layer.MODALITIES

    def __init__(self, case: Case) -> None:
        changes = make_changes(self.layer, case.item, old=case.graph.modalities.of(case.item))
        super().__init__(case, changes, case.probe(self.layer), len(changes))

    def scope(self) -> str:
        return "removals of its features"

    def costs(self, batch: Ints) -> Floats:
        return np.full(len(batch), float(batch.shape[1]))

    def support(self, batch: Ints) -> Floats:
        return np.zeros(len(batch))

    def guesses(self) -> Floats:
        return np.ones(len(self.changes))


class HistorySpace(SubsetSpace):
    """Remove some of the user's interactions; for why-not, add some."""

    kind = "history"
    layer = Layer.INTERACTIONS

    def __init__(self, case: Case) -> None:
        user, probe = case.standing.user, case.probe(self.layer)
        if case.listed:
            changes = make_changes(self.layer, user, old=case.taste.history)
        else:
            # Adding a listed item would make room merely by taking that one out of the running.
            unseen = np.flatnonzero(np.isfinite(case.standing.scores))
            unlisted = np.setdiff1d(unseen, [*case.standing.listed, case.item])
            changes = make_changes(self.layer, user, new=unlisted)
        could_empty = case.listed and 0 < len(changes) <= case.question.max_edits
        self._keeps_one = could_empty and not probe.ranks_under(changes)
        super().__init__(case, changes, probe, len(changes) - self._keeps_one)

    def scope(self) -> str:
        if not self.case.listed:
            return f"additions to your history of items outside the top {self.case.question.k}"
        return "removals from your history" + " that leave it at least one item" * self._keeps_one

    def costs(self, batch: Ints) -> Floats:
        return np.full(len(batch), float(batch.shape[1]))

    def support(self, batch: Ints) -> Floats:
        if self.case.listed:
            return np.zeros(len(batch))
        # An added item that ranks higher lifts this one a place just by leaving.
        scores = self.case.standing.scores
        return -(scores[batch[..., NEW]] > scores[self.case.item]).sum(axis=-1).astype(np.float64)
