"""What a model's lists may rest on, and those lists with each switched off."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Literal, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from torch import Tensor

from kgcausal.base.arrays import Bools, Floats, Ints, cells_of, column_sizes, row_sizes
from kgcausal.graph import EdgeType, Interactions
from kgcausal.metrics.exposure import exposure
from kgcausal.models import Recommender
from kgcausal.models.backbone.filters import without_filters
from kgcausal.models.backbone.forward import Forward
from kgcausal.models.lightgcn.terms import TREND
from kgcausal.models.ranking import rank_users
from kgcausal.models.rules import without_bonuses
from kgcausal.whatif.population import Population
from kgcausal.whatif.shortened import lists_without

Kind = Literal["term", "relation", "attribute", "user column", "modality"]

_TASTE = 2.0  # standard deviations by which a history has more of an attribute than the catalogue


class Switch(NamedTuple):
    name: str
    kind: Kind
    lists: Callable[[], Ints] | None  # None where the model has no such thing
    by_chance: Callable[[], Ints] | None = None  # after random removals of as many rows
    attribute: tuple[str, str] | None = None


class Switchboard:
    def __init__(self, model: Recommender, users: Ints, k: int, seed: int) -> None:
        self._model, self._graph, self._users, self._k = model, model.graph, users, k
        self._seen, self._rng = model.graph.excluded.matrix, np.random.default_rng(seed)
        self._population = Population(model, self._seen, users, k)
        self.lists = self._population.lists_of(model)

    def switches(self, attributes: int) -> Iterator[Switch]:
        """With so many attributes, which estimates pick."""
        yield from self._terms()
        if EdgeType.ITEM_ATTRIBUTES in self._model.responds_to:
            yield from self._of_items(attributes)
        elif EdgeType.INTERACTIONS in self._model.responds_to:
            yield from self._of_histories(attributes)
        graph = self._graph
        for column in self._model.user_columns:
            in_column = _mask(graph.user_vocabulary.of_relation(column), len(graph.user_vocabulary))
            yield Switch(
                column, "user column", partial(self._cut, in_column, EdgeType.USER_ATTRIBUTES)
            )
        if EdgeType.MODALITIES in self._model.responds_to:
            for number, name in enumerate(graph.modality_names):
                only = _mask(number, len(graph.modality_names))
                yield Switch(name, "modality", partial(self._cut, only, EdgeType.MODALITIES))

    def _ranked(self, model: Recommender) -> Ints:
        return model.ranked(self._seen, self._users, self._k).items

    def _rescored(self, score: Callable[[Ints], Tensor]) -> Ints:
        rules = self._model.rules
        return rank_users(
            lambda users: rules(score(users), users), self._seen, self._users, self._k
        ).items

    def _terms(self) -> Iterator[Switch]:
        model, weights = self._model, self._model.weights
        terms: dict[str, Callable[[], Ints] | None] = {}
        if isinstance(forward := model.structure, Forward):
            trend = model.exact_weights.get(TREND, torch.zeros_like(forward.bias))

            def less(bias: Tensor) -> Callable[[], Ints] | None:
                return partial(self._population.lists_of, model, -bias) if bias.any() else None

            def matches(users: Ints) -> Tensor:
                return torch.addmm(forward.bias, forward.queries(users), forward.keys.T)

            def links(users: Ints) -> Tensor:
                return forward.scores_given(0 * forward.queries(users), forward.histories[users])

            terms = {"popularity": less(forward.bias - trend), "trend": less(trend)}
            terms["item links"] = (
                partial(self._rescored, matches) if forward.links.matrix.nnz else None
            )
            if not len(forward.network.attributes.read):
                terms["item vectors"] = partial(self._rescored, links)
            timeless = {
                n: v for n, v in weights.items() if not n.startswith(("recency", "strength_"))
            }
            in_any_order: Callable[[], Ints] = partial(self._ranked, model.with_weights(timeless))
        else:
            terms["popularity"] = partial(self._rescored, self._without_popularity)
            in_any_order = self._shuffled
        terms["recency"] = in_any_order if model.reads_order else None
        if len(unfixed := without_filters(without_bonuses(weights))) < len(weights):
            terms["fixes"] = partial(self._ranked, model.with_weights(unfixed))
        if model.filter:
            terms["filter"] = partial(self._ranked, model.without_filter())
        return (Switch(name, "term", lists) for name, lists in terms.items())

    def _without_popularity(self, users: Ints) -> Tensor:
        """Each user's scores, less their least-squares line on the items' log popularity."""
        scores = self._model.score_users(users)
        known = scores.isfinite()
        logs = torch.from_numpy(np.log1p(column_sizes(self._graph.train.matrix))).to(scores) * known
        logs -= known * logs.sum(dim=1, keepdim=True) / known.sum(dim=1, keepdim=True).clip(min=1)
        slopes = (logs * scores.where(known, 0)).sum(dim=1) / logs.square().sum(dim=1).clip(
            min=1e-9
        )
        return scores - slopes[:, None] * logs

    def _shuffled(self) -> Ints:
        log, graph = self._graph.train.log, self._graph
        order = np.lexsort((self._rng.random(len(log)), log.sources))
        train = Interactions(
            graph.train.matrix, graph.train.data, replace(log, targets=log.targets[order])
        )
        return self._ranked(self._model.with_graph(replace(graph, train=train)))

    def _cut(self, targets: Bools, *edge_types: EdgeType) -> Ints:
        """Without the edges to these."""
        edges = {one.field: self._graph.edges(one) for one in edge_types}
        kept = {field: one.select(~targets[one.targets]) for field, one in edges.items()}
        graph = replace(self._graph, **kept)  # type: ignore[arg-type]
        return self._population.lists_of(self._model.with_graph(graph))

    def _of_items(self, count: int) -> Iterator[Switch]:
        graph, held = self._graph, self._graph.item_attributes.matrix
        vocabulary, holders = graph.attributes, column_sizes(held)
        read = [
            t for t in (EdgeType.ITEM_ATTRIBUTES, EdgeType.FACTS) if t in self._model.responds_to
        ]
        used = np.sum([column_sizes(graph.edges(one).matrix) for one in read], axis=0)
        for relation in vocabulary.relations:
            if (inside := _mask(vocabulary.of_relation(relation), len(vocabulary))) @ used:
                yield Switch(relation, "relation", partial(self._cut, inside, *read))
        strengths = np.sqrt(exposure(self.lists, len(graph.items)) @ held) * (holders > 1)
        if isinstance(forward := self._model.structure, Forward):
            lengths = np.zeros(len(vocabulary))
            features = forward.features[EdgeType.ITEM_ATTRIBUTES][:, :-1]
            lengths[forward.network.attributes.read] = features.norm(dim=1).cpu().numpy()
            strengths *= lengths
        for one in _strongest(strengths, count):
            lists = partial(self._cut, _mask(one, len(vocabulary)), EdgeType.ITEM_ATTRIBUTES)
            yield Switch("=".join(vocabulary[one]), "attribute", lists, None, vocabulary[one])

    @cached_property
    def _tastes(self) -> csr_array:
        """Users x attributes: by how much a history clearly has more of one than the catalogue."""
        graph, held = self._graph, self._graph.item_attributes.matrix
        sampled = diags_array(1.0 * _mask(self._users, len(graph.users))) @ graph.train.matrix
        counts = (sampled @ held).tocoo()
        rates = column_sizes(held)[counts.col] / len(graph.items)
        lengths = row_sizes(graph.train.matrix)[counts.row]
        excess = (counts.data - lengths * rates) / np.sqrt(lengths * rates * (1 - rates) + 1)
        kept = (excess >= _TASTE) & (counts.data < lengths)
        return csr_array((excess[kept], (counts.row[kept], counts.col[kept])), counts.shape)

    def _of_histories(self, count: int) -> Iterator[Switch]:
        """An attribute's items leave the histories in which it is a taste. For a relation, that is
        each user's strongest taste in it."""
        vocabulary, tastes = self._graph.attributes, self._tastes
        for relation in vocabulary.relations:
            if (block := vocabulary.of_relation(relation)).stop > block.start:
                found = tastes[:, block]
                best = np.where(row_sizes(found) > 0, block.start + found.argmax(axis=1), -1)
                yield Switch(relation, "relation", *self._removals(best))
        for one in _strongest((tastes * tastes).sum(axis=0), count):
            chosen = np.where(tastes[:, [one]].toarray()[:, 0] > 0, one, -1)
            name = "=".join(vocabulary[one])
            yield Switch(name, "attribute", *self._removals(chosen), vocabulary[one])

    def _removals(self, attributes: Ints) -> tuple[Callable[[], Ints], Callable[[], Ints]]:
        """From each user's history, the items with that user's attribute; and as many others."""
        train, held = self._graph.train, self._graph.item_attributes.matrix

        def lists(at_random: bool) -> Ints:
            wanted = attributes[users := train.sources]
            removed = wanted >= 0
            removed[removed] = cells_of(held, train.targets[removed], wanted[removed]) > 0
            if at_random:
                removed = removed[np.lexsort((self._rng.random(len(users)), users))]
            return lists_without(self._model, removed, self._seen, self._users, self.lists)

        return partial(lists, False), partial(lists, True)


def _mask(inside: slice | int | Ints, size: int) -> Bools:
    mask = np.zeros(size, dtype=bool)
    mask[inside] = True
    return mask


def _strongest(strengths: Floats, count: int) -> list[int]:
    return [
        one for one in np.argsort(-strengths, kind="stable")[:count].tolist() if strengths[one] > 0
    ]
