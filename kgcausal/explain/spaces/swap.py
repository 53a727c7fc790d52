"""`swap`: replace attributes, within their relations, by those of one item that a walk reaches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from kgcausal.base.arrays import entries_of, slices
from kgcausal.explain import wording
from kgcausal.explain.draws import (
    best_distinct,
    drawn_orders,
    first_occurrences,
    keys_of,
    log_probabilities,
    mixed,
)
from kgcausal.explain.features import view_of, walk_features
from kgcausal.explain.inquiry import Case, InquiryCases
from kgcausal.explain.policy import MASKED, Policy
from kgcausal.explain.spaces.space import (
    MOST_DRAWS,
    Change,
    Description,
    Episodes,
    Proposer,
    Sets,
    Space,
    Trial,
    by_case,
    in_turn,
)
from kgcausal.graph import EdgeType
from kgcausal.graph.changes import NEW, NONE, OLD, TYPE
from kgcausal.whatif.effects import Gradients
from kgcausal.whatif.ragged import at_once, best_first, lexsort, positions, ranges, sent, where
from kgcausal.whatif.subsets import all_subsets, count_subsets

SECOND_HOPS = 96  # a walk goes on to one of this many of an attribute's most popular items
_FIRST_HOPS = 8
_DEPTH = 3  # a walk's edits come from its first `_DEPTH * max_edits` attributes
_OVERDRAW = 4  # enumeration may make this many times the limit, before it drops invalid sets
_CASES_AT_ONCE = 8
_ORDERS, _WALKS = 4, 12  # drawn for each case in training


class SwapSpace(Space):
    kind = "swap"
    edge_type = EdgeType.ITEM_ATTRIBUTES
    edits_what = "attributes"
    names_relations = True

    def __init__(self, cases: InquiryCases) -> None:
        super().__init__(cases)
        self._catalogue, held = self.inquiry.catalogue, self.graph.item_attributes
        owners, entries = entries_of(held.matrix, cases.table[1])
        own, relations = held.targets[entries], self.graph.attributes.relation_of
        allowed = cases.may_name(cases.table[0][owners], own)
        width = max(_FIRST_HOPS, self.question.max_edits)
        attributes = by_case(owners[allowed], own[allowed], len(cases), width)
        self.attributes = sent(attributes, self.device)
        self.max_sizes = (self.attributes != NONE).sum(dim=1).clip(max=self.question.max_edits)
        self._relations = self._catalogue.relations[self.attributes]
        self._is_own = self.attributes.new_zeros(len(cases), len(relations), dtype=torch.bool)
        self._is_own[sent(owners, self.device), sent(own, self.device)] = True
        self._is_new, common = ~self._is_own, self.tastes.common  # what may be put in
        nameable = cases.may_name(cases.table[0][:, None], common)
        self._is_new[:, sent(common, self.device)] &= sent(nameable, self.device)

    @cached_property
    def _shared(self) -> Tensor:
        """[case, item]: how many attributes each other item shares with it. A path needs one."""
        shared = (self._catalogue.to_attributes @ self._is_own.T.double()).T
        return shared.scatter(1, self.cases.items[:, None], 0.0)

    @cached_property
    def _slots(self) -> tuple[Tensor, Tensor]:
        """[case, relation]: the place of its first attribute to replace, and how many it has."""
        ones = (self.attributes != NONE).long()
        counts = ones.new_zeros(len(ones), len(self.inquiry.costs))
        counts.scatter_add_(1, self._relations, ones)
        return counts.cumsum(dim=1) - counts, counts

    def _changes(self, owners: Tensor, olds: Tensor, news: Tensor) -> Tensor:
        items = self.cases.items[owners].expand_as(olds)
        return torch.stack([torch.full_like(olds, self.edge_type), items, olds, news], dim=-1)

    def _offers(self, owners: Tensor, items: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """What these items could put in for those cases: the pair, the value, its relation."""
        pairs, entries = self._catalogue.attributes.entries(items)
        values = self._catalogue.attributes.columns[entries]
        relations, owners = self._catalogue.relations[values], owners[pairs]
        kept = where((self._slots[1][owners, relations] > 0) & self._is_new[owners, values])
        return pairs[kept], values[kept], relations[kept]

    def sets(self, owners: Tensor, size: int, limits: Tensor) -> Iterator[Sets]:
        for chunk in slices(len(owners), at_once(_CASES_AT_ONCE, self.device)):
            some, most = owners[chunk], limits[chunk]
            found = self._singles(some) if size == 1 else self._larger(some, size, most)
            rows, changes, blocked = found
            blocked = blocked | (rows.bincount(minlength=len(some)) > most)
            kept = where(~blocked[rows])
            yield Sets(some[~blocked], some[rows[kept]], changes[kept])

    def _singles(self, owners: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        reached = (self._catalogue.to_attributes.transposed @ self._shared[owners].T).T > 0
        reached &= self._is_new[owners]
        rows, places = (self.attributes[owners] != NONE).nonzero().unbind(1)
        olds, found = self.attributes[owners[rows], places], []
        relations, starts = self._catalogue.relations[olds], self._catalogue.relation_starts
        for relation in relations.unique().tolist():
            pairs = where(relations == relation)
            first = starts[relation]
            last = starts[relation + 1]
            news = first + positions(last - first, owners)
            may = self.scorer.may_swap(owners[rows[pairs]], olds[pairs], news)
            cells = (may & reached[rows[pairs], first:last]).nonzero()
            found.append(torch.stack([pairs[cells[:, 0]], first + cells[:, 1]]))
        pairs, news = torch.cat(found, dim=1)
        changes = self._changes(owners[rows[pairs]], olds[pairs], news)
        return rows[pairs], changes[:, None], torch.zeros_like(owners, dtype=torch.bool)

    def _larger(self, owners: Tensor, size: int, limits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each other item, the sets among the single swaps that it offers."""
        firsts, counts = self._slots
        replaceable = counts[owners][:, self._catalogue.relations[:-1]] * self._is_new[owners]
        singles = (self._catalogue.to_attributes @ replaceable.T.double()).T
        singles = singles * (self._shared[owners] > 0)
        blocked = count_subsets(singles, size).sum(dim=1) > _OVERDRAW * limits
        rows, items = ((singles >= size) & ~blocked[:, None]).nonzero().unbind(1)
        pairs, news, relations = self._offers(owners[rows], items)
        cells = owners[rows[pairs]], relations
        offers, places = ranges(firsts[cells], counts[cells])
        olds = self.attributes[cells[0][offers], places]
        news = news[offers]
        sizes = singles[rows, items].long()
        pairs, chosen = all_subsets(sizes, size)
        chosen += (sizes.cumsum(0) - sizes)[pairs, None]
        # How olds and news are paired changes no score, so both are taken in rising order.
        rising = where(((olds[chosen].diff() > 0) & (news[chosen].diff() > 0)).all(dim=1))
        rows, chosen = rows[pairs[rising]], chosen[rising]
        changes = self._changes(owners[rows, None], olds[chosen], news[chosen])
        distinct = first_occurrences(keys_of(changes) + mixed(rows))
        return rows[distinct], changes[distinct], blocked

    def _second_hops(self, orders: Tensor) -> Tensor:
        """[case, order, hop]: the other items that each order's first attribute leads to."""
        firsts = self.attributes.gather(1, orders[..., 0])
        heads = self._catalogue.holders_sent.heads(firsts, SECOND_HOPS + 1)
        past_own = (heads == self.cases.items[:, None, None]).cumsum(dim=2)[..., :-1] > 0
        return torch.where(past_own, heads[..., 1:], heads[..., :-1])

    def _walks(self, orders: Tensor, hops: Tensor) -> Tensor:
        """The replacements of each walk: [case, order, second hop, change, 4].

        A walk replaces attributes in its order, as far as the item that it reaches has values to
        put in. Of those, the one that the user should like least comes first.
        """
        most = self.question.max_edits
        width = self.attributes.shape[1]
        everyone = positions(len(orders), orders)[:, None, None]
        span = len(self.graph.items) + 1
        pairs, inverse = (everyone * span + hops + 1).unique(return_inverse=True)
        offers, values, relations = self._offers(pairs // span, pairs % span - 1)
        owners = (pairs // span)[offers]
        cells = offers * width + self._slots[0][owners, relations]
        liking = self.cases.effects.of_attributes[owners, values].round(decimals=9)
        values = values[lexsort(cells, liking)]
        counts = cells.bincount(minlength=len(pairs) * width)
        olds = self.attributes[everyone, orders[..., : _DEPTH * most]]
        slots = self._slots[0][everyone, self._catalogue.relations[olds]].clip(max=width - 1)
        earlier = (slots[..., None] == slots[:, :, None]).tril(-1).sum(dim=3)
        earlier.masked_fill_(olds == NONE, span * width)
        cells = inverse[..., None] * width + slots[:, :, None]
        possible = earlier[:, :, None] < counts[cells]
        places = possible.cumsum(dim=3) - 1
        case, order, hop, step = taken = (possible & (places < most)).nonzero().unbind(1)
        news = values[(counts.cumsum(0) - counts)[cells[taken]] + earlier[case, order, step]]
        walks = orders.new_full((*hops.shape, most, 4), NONE)
        walks[case, order, hop, places[taken]] = self._changes(case, olds[case, order, step], news)
        return walks

    def _each_first(self, strengths: Tensor) -> Tensor:
        """The order from strongest to weakest, with each of its first few in turn put first."""
        order = best_first(strengths.masked_fill(self.attributes == NONE, -torch.inf))
        places = positions(order.shape[1], order)
        return order[:, places.where(places[:_FIRST_HOPS, None] != places, -1).argsort(dim=1)]

    def greedy(self, count: int, trial: Trial | None = None) -> Tensor:
        effects = self.cases.effects.of_attributes
        rows = positions(len(self.cases), self.attributes)[:, None]
        orders = self._each_first(effects[rows, self.attributes])
        walks = self._walks(orders, self._second_hops(orders)).flatten(1, 2)
        lost, won = (effects[rows[..., None], walks[..., end]] for end in (OLD, NEW))
        gains = lost - won
        return best_distinct(walks, gains.sum(dim=2), count)

    def random(self, count: int) -> Tensor:
        """Some walks end where they have nothing to put in, and some repeat, so more are drawn."""
        draws, logits = min(4 * count, MOST_DRAWS), MASKED * (self.attributes == NONE).double()
        orders = drawn_orders(logits, self.cases.noise(0, draws, logits.shape[1]))
        hops = self._second_hops(orders)
        picks = self.cases.noise(1, draws, 1) * (hops != NONE).sum(dim=2, keepdim=True)
        walks = self._walks(orders, hops.gather(2, picks.long()))[:, :, 0]
        return best_distinct(walks, torch.zeros_like(picks[..., 0]), count)

    def _rated(self, policy: Policy, query: Tensor, orders: Tensor) -> tuple[Tensor, Tensor]:
        """The walks of these orders, and their logits [case, order, second hop]."""
        walks = self._walks(orders, hops := self._second_hops(orders))
        overlaps = self._shared / self._is_own.sum(dim=1, keepdim=True).clip(min=1)
        logits = policy.walk_logits(query, walk_features(self.cases, walks, hops, overlaps))
        return walks, logits.masked_fill(walks[..., 0, TYPE] == NONE, MASKED)

    def _attend(self, policy: Policy) -> tuple[Tensor, Tensor]:
        view = view_of(self.cases, policy, self.attributes, edits_item=True, swaps=True)
        return policy.attend(view)[:2]

    def guided(self, count: int, policy: Policy) -> Proposer:
        logits, query = self._attend(policy)
        drawn = drawn_orders(logits, self.cases.noise(0, _FIRST_HOPS, logits.shape[1]))
        orders = torch.cat([self._each_first(logits), drawn], dim=1)
        walks, logits = self._rated(policy, query, orders)
        best = best_distinct(walks.flatten(1, 2), logits.flatten(1), count)
        if not isinstance(self.cases.effects, Gradients):
            return in_turn(best)
        # The two orders miss different flips, so the gradients' own walks take every other turn.
        parts = best, self.greedy(count)
        turns = torch.cat([2 * positions(p.shape[1], p) + n for n, p in enumerate(parts)]).double()
        return in_turn(best_distinct(torch.cat(parts, dim=1), -turns.expand(len(best), -1), count))

    def episodes(self, policy: Policy) -> Episodes:
        """An order is judged by its likeliest walk. Walks compete across orders, as in use."""
        first, query = self._attend(policy)
        orders = drawn_orders(first, self.cases.noise(0, _ORDERS, first.shape[1]))
        walks, second = self._rated(policy, query, orders)
        rows, best = positions(len(walks), walks)[:, None], second.argmax(dim=2)
        second = second.flatten(1).log_softmax(dim=1)
        gumbel = -(-self.cases.noise(1, _WALKS, second.shape[1]).log()).log()
        drawn = (second[:, None] + gumbel).argmax(dim=2)
        return [
            (
                log_probabilities(first, orders, self.max_sizes[:, None]),
                self.margins_of_all(walks[rows, positions(_ORDERS, rows), best]),
            ),
            (second.gather(1, drawn), self.margins_of_all(walks.flatten(1, 2)[rows, drawn])),
        ]

    def support(self, owners: Tensor, changes: Tensor) -> Tensor:
        support = self.tastes.support(self.cases.rows[owners, None, None], changes[..., OLD:])
        return support[..., 0] - support[..., 1]

    def scope(self, case: Case) -> str:
        edits = "swaps of its attributes for those of one item with which it shares an attribute"
        return edits + wording.attribute_limits(self.question)

    def describe(self, case: Case, changes: Sequence[Change]) -> Description:
        """It names an item that has all the new values: one without the old, and most like this."""
        graph, catalogue, (*_, olds, news) = self.graph, self._catalogue, np.transpose(changes)
        shared = catalogue.held(own := graph.item_attributes.of(case.item))
        items = np.flatnonzero((catalogue.held(news) == len(news)) & (shared > 0))
        keys = (-catalogue.popularity, -shared, catalogue.held(olds))
        item = int(items[np.lexsort([key[items] for key in keys])[0]])
        through = np.intersect1d(own, graph.item_attributes.of(item))
        relation, value = graph.attributes[through[catalogue.frequency[through].argmin()]]
        clauses, paths = [], []
        for old, new in zip(olds.tolist(), news.tolist(), strict=True):
            label = wording.attribute_label(graph, new)
            clauses.append(f'{label} rather than "{graph.attributes[old][1]}"')
            witnesses = self.tastes.witnesses(case.row, old)
            paths += self.tastes.paths(case.row, witnesses, (old,), case.item)
        condition = f"{wording.condition(False, clauses)} (as in {graph.titles[item]})"
        counterfactual = {"item": graph.items[item], "relation": relation, "value": value}
        names = [
            f'the {wording.attribute_label(graph, old)} rather than "{graph.attributes[new][1]}"'
            for old, new in zip(olds.tolist(), news.tolist(), strict=True)
        ]
        summary = self.inquiry.wording.of_list("swap", names, graph.titles[case.item])
        return Description(condition, summary, paths, changes, olds.tolist(), counterfactual)
