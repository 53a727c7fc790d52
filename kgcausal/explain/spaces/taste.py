"""`taste`: remove the history items that have any of a few of the item's attributes.

A change here names an attribute, and has its place among the options as its source.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np
import torch
from torch import Tensor

from kgcausal.base.arrays import Ints, entries_of
from kgcausal.explain import wording
from kgcausal.explain.chance import DRAWS, LEVEL, RandomRemovals
from kgcausal.explain.draws import Memo, keys_of, mixed
from kgcausal.explain.features import standardised, view_of
from kgcausal.explain.inquiry import Case, InquiryCases
from kgcausal.explain.policy import EFFECT_SCALE, Policy
from kgcausal.explain.spaces.space import Change, Description, reason_of
from kgcausal.explain.spaces.subsets import SubsetSpace
from kgcausal.explain.tastes import PATHS_PER_EDIT
from kgcausal.graph import EdgeType
from kgcausal.graph.changes import NONE, OLD, SOURCE, TYPE, make_changes
from kgcausal.whatif.ragged import at_once, places_in_runs, where
from kgcausal.whatif.scorer import in_chunks

_CELLS_AT_ONCE = 1 << 23  # candidates x places
_REMOVALS_AT_ONCE = 1 << 17
_DRAWN = (slice(0, 10), slice(10, DRAWS))  # most failures show in the first few
_LEAST_COST = 500


class TasteSpace(SubsetSpace):
    kind = "taste"
    edge_type = EdgeType.INTERACTIONS
    edits_what = "interactions"
    names_relations = tests_chance = refuses_some = True
    largest = 3

    def __init__(self, cases: InquiryCases) -> None:
        owners, attributes = _options(cases)
        places = np.arange(len(owners)) - owners.searchsorted(owners)
        super().__init__(cases, owners, make_changes(EdgeType.ITEM_ATTRIBUTES, places, attributes))
        self.attributes = self.options[..., OLD]
        self._holds = self.tastes.holding(cases.table[0], self.attributes.cpu().numpy())
        self._sizes = self.tastes.sent[0][cases.rows[:, None], self.attributes]
        self._halves = self.tastes.sent[1][cases.rows] / 2
        # The margin after each attribute alone, once it is known.
        self._alone = torch.full_like(self.attributes, torch.nan, dtype=torch.float64)
        self._margins, self._ranks, self._p_values = Memo(), Memo(), Memo()

    def take(self, some: Ints) -> Self:
        space = super().take(some)
        space._alone = self._alone[some, : space._alone.shape[1]]
        return space

    @property
    def cost(self) -> int:
        """A candidate removes many items, so that no scorer finds it cheap."""
        return max(self.scorer.cost, _LEAST_COST)

    @property
    def enumerated_first(self) -> int:
        return 1

    def admits(self, owners: Tensor, places: Tensor) -> Tensor:
        """At most half of the history. A set that holds a flip by one attribute is not minimal."""
        cells, halves = (owners[:, None], places), self._halves[owners]
        admitted = self._sizes[cells].sum(dim=1) <= halves
        if len(unsure := where(~admitted)):
            sizes = self._in_parts(self._size, owners[unsure], places[unsure])
            admitted[unsure] = sizes <= halves[unsure]
        return admitted & ~(self._alone[cells] < 0).any(dim=1)

    def _size(self, owners: Tensor, places: Tensor) -> Tensor:
        return self._removed(owners, places).sum(dim=1)

    def _removed(self, owners: Tensor, places: Tensor) -> Tensor:
        """[candidate, place in the history]"""
        removed = self._holds[owners, places[:, 0]]
        for column in places.unbind(1)[1:]:
            removed |= self._holds[owners, column]
        return removed

    def _in_parts(self, work: Callable[..., Tensor], *batches: Tensor, times: int = 1) -> Tensor:
        size = _CELLS_AT_ONCE // self._holds.shape[2] // times
        return in_chunks(work, at_once(size, self.device), *batches)

    def _without(self, ask: Callable[..., Tensor], owners: Tensor, removed: Tensor) -> Tensor:
        """Ask the scorer about these removals, in groups of about one size, since it pads them."""
        sizes, order = removed.sum(dim=1).sort(stable=True)
        sizes_here, found, start = sizes.clip(min=1).cpu().numpy(), [], 0
        while start < len(order):
            padded = sizes_here[start:] * np.arange(1, len(order) - start + 1)
            end = start + max(int(padded.searchsorted(at_once(_REMOVALS_AT_ONCE, self.device))), 1)
            some = owners[order[start:end]]
            rows, places = removed[order[start:end]].nonzero().unbind(1)
            changes = some.new_full((len(some), sizes_here[end - 1], 4), NONE)
            items = self.tastes.items_sent[self.cases.rows[some[rows]], places]
            parts = torch.full_like(rows, self.edge_type), self.cases.users[some[rows]], items
            changes[rows, places_in_runs(rows), :3] = torch.stack(parts, dim=1)
            found.append(ask(some, changes))
            start = end
        return torch.cat(found)[order.argsort()]

    def _asked(self, ask: Callable[..., Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
        def work(owners: Tensor, changes: Tensor) -> Tensor:
            return self._without(ask, owners, self._removed(owners, changes[..., SOURCE]))

        return lambda owners, changes: self._in_parts(work, owners, changes)

    def margins(self, owners: Tensor, changes: Tensor) -> Tensor:
        if not len(owners):
            return super().margins(owners, changes)
        margins = _kept(self._margins, self._asked(self.scorer.margins), owners, changes)
        single = where((changes[..., TYPE] != NONE).sum(dim=1) == 1)
        self._alone[owners[single], changes[single, 0, SOURCE]] = margins[single]
        return margins

    def outcomes(self, owners: Tensor, changes: Tensor) -> Tensor:
        return _kept(self._ranks, self._asked(self.scorer.outcomes), owners, changes)

    def p_values(self, owners: Tensor, changes: Tensor) -> Tensor:
        def tested(owners: Tensor, changes: Tensor) -> Tensor:
            return self._in_parts(self._tested, owners, changes, times=DRAWS)

        return _kept(self._p_values, tested, owners, changes)

    @cached_property
    def _random(self) -> RandomRemovals:
        by_recency = self.inquiry.model.reads_order
        return RandomRemovals(self.tastes, self.question.seed, by_recency, self.device)

    def _tested(self, owners: Tensor, changes: Tensor) -> Tensor:
        """The removal under test counts as one of the draws. A failure is not measured further."""
        rows, removed = self.cases.rows[owners], self._removed(owners, changes[..., SOURCE])
        least, ranks = self._random.least_p_values(rows, removed), self.outcomes(owners, changes)
        as_far = torch.ones_like(least)
        for draws in _DRAWN:
            if not len(going := where(least.maximum(as_far / (DRAWS + 1)) <= LEVEL)):
                break
            others = self._random.like(rows[going], removed[going], draws)
            going, others = going.repeat_interleave(others.shape[1]), others.flatten(0, 1)
            if len(flipped := where(self._without(self.scorer.margins, owners[going], others) < 0)):
                going = going[flipped]
                theirs = self._without(self.scorer.outcomes, owners[going], others[flipped])
                as_far.index_add_(0, going, (theirs[:, 0] >= ranks[going, 0]).double())
        return least.maximum(as_far / (DRAWS + 1))

    def support(self, owners: Tensor, changes: Tensor) -> Tensor:
        return self.tastes.support(self.cases.rows[owners, None], changes[..., OLD])

    def _measured(self, estimate: Callable[[], Tensor], scale: float) -> Tensor:
        """What each attribute alone did to the margin, or if that is not known, an estimate."""
        falls = scale * standardised((self.cases.margins[:, None] - self._alone).nan_to_num())
        unknown = (self._alone.isnan() & self.real).any(dim=1, keepdim=True)
        return estimate().where(unknown, falls) if unknown.any() else falls

    def gains(self) -> Tensor:
        def summed_effects() -> Tensor:
            effects = self.cases.effects.of_items
            items = self.tastes.items_sent[self.cases.rows] % effects.shape[1]
            return (self._holds.double() @ effects.gather(1, items)[..., None])[..., 0]

        return self._measured(summed_effects, 1.0)

    def logits(self, policy: Policy) -> Tensor:
        def attended() -> Tensor:
            return policy.attend(view_of(self.cases, policy, self.attributes)).of_tastes

        return self._measured(attended, EFFECT_SCALE)

    def scope(self, case: Case) -> str:
        hops = self.question.hops
        which = f"attributes within {hops} hops of it" if hops > 1 else "attributes of the item"
        removal = "that together pick at most half of your history for removal"
        return f"{which}{wording.attribute_limits(self.question)} {removal}"

    def describe(self, case: Case, changes: Sequence[Change]) -> Description:
        graph, tastes, catalogue = self.graph, self.tastes, self.inquiry.catalogue
        attributes, reasons, paths = [change[OLD] for change in changes], [], []
        removed: dict[int, None] = {}
        likeness = catalogue.likeness(case.item)  # the most alike make the best examples
        for attribute in attributes:
            holders = tastes.having(case.row, attribute)
            having = holders[np.argsort(-likeness[holders], kind="stable")].tolist()
            removed |= dict.fromkeys(having)
            chain = catalogue.chain(case.item, attribute, tastes.hops)
            chains = {
                item: catalogue.chain(item, attribute, tastes.hops)
                for item in having[: None if tastes.hops > 1 else PATHS_PER_EDIT]
            }
            reasons.append(reason_of(graph, chains, chain))
            paths += tastes.paths(
                case.row, dict(islice(chains.items(), PATHS_PER_EDIT)), chain, case.item
            )
        labels = " or ".join(wording.attribute_label(graph, one) for one in attributes)
        names = [graph.titles[item] for item in islice(removed, wording.NAMED_WITNESSES)]
        examples = wording.listing(names, len(removed))
        have = "with" if all(reason.via == () for reason in reasons) else "linked to"
        condition = f"Without the items of your history {have} {labels} ({examples})"
        summary = self.inquiry.wording.of_taste(reasons, len(removed), graph.titles[case.item])
        user = int(tastes.users[case.row])
        edits = [(self.edge_type, user, item, NONE) for item in removed]
        return Description(condition, summary, paths, edits, attributes)


def _kept(memo: Memo, work: Callable[..., Tensor], owners: Tensor, changes: Tensor) -> Tensor:
    keys = keys_of(changes) + mixed(owners)
    return memo(keys, lambda new: work(owners[new], changes[new]))


def _options(cases: InquiryCases) -> tuple[Ints, Ints]:
    """Of attributes that pick the same history items, only the cheapest and best supported."""
    inquiry, tastes, (rows, items, _) = cases.inquiry, cases.tastes, cases.table
    reach = inquiry.catalogue.within(tastes.hops).matrix
    owners, entries = entries_of(reach, items)
    rows, attributes = rows[owners], reach.indices[entries].astype(np.int64)
    counts = tastes.counts[rows, attributes]
    kept = (counts > 0) & (2 * counts <= tastes.lengths[rows]) & cases.may_name(rows, attributes)
    owners, rows, attributes = owners[kept], rows[kept], attributes[kept]
    pairs, places = tastes.places_with(rows, attributes)
    of_cases = mixed(mixed(torch.from_numpy(owners)))
    keys = of_cases.index_add_(0, torch.from_numpy(pairs), mixed(torch.from_numpy(places))).numpy()
    costs = inquiry.costs[inquiry.graph.attributes.relation_of[attributes]]
    order = np.lexsort((-tastes.support(rows, attributes), costs))
    kept = np.sort(order[np.unique(keys[order], return_index=True)[1]])
    return owners[kept], attributes[kept]
