"""What the path sampler sees. It sees no ids, so it carries over to other users and to edits."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kgcausal.arrays import Floats, Ints
from kgcausal.explain.spaces import Space, SubsetSpace
from kgcausal.explain.swaps import SwapSpace
from kgcausal.graph.changes import NONE, OLD

USER_FEATURES, ATTRIBUTE_FEATURES = 5, 8
WALK_FEATURES = 2 * ATTRIBUTE_FEATURES + 4


class View(NamedTuple):
    """One case at the first hop."""

    user: Floats
    attributes: Floats
    relations: Ints


def _described(space: Space, attributes: Ints) -> Floats:
    case = space.case
    effects = case.effects.of_attributes(attributes) / case.standing.spread
    lengths = case.effects.lengths(attributes)
    columns = (
        effects.clip(-3, 3),
        np.arcsinh(8 * effects),
        case.effects.alignments(attributes),
        lengths,
        lengths**2,
        np.arcsinh(case.taste.support(attributes)) / 2,
        np.sqrt(case.taste.counts[attributes] / max(len(case.taste.history), 1)),
        np.log1p(case.inquiry.catalogue.frequency[attributes]) / 5,
    )
    return np.stack(columns, axis=-1, dtype=np.float32)


def view_of(space: Space) -> View:
    case, standing = space.case, space.case.standing
    if isinstance(space, SubsetSpace):
        attributes = space.changes[:, OLD]
    else:
        assert isinstance(space, SwapSpace)
        attributes = space.attributes
    lead = standing.scores[case.item] - standing.scores[standing.leaders[standing.k]]
    user = (
        np.arcsinh(4 * lead / standing.spread),
        case.rank / standing.k,
        np.log1p(len(case.taste.history)) / 5,
        np.log1p(len(attributes)) / 3,
        isinstance(space, SwapSpace),
    )
    relations = case.graph.attributes.relation_of[attributes]
    return View(np.array(user, dtype=np.float32), _described(space, attributes), relations)


def walk_features(space: SwapSpace, orders: Ints, walks: Ints) -> Floats:
    """For each walk: what it takes out and puts in, and what the item that it reaches is like."""
    case, standing = space.case, space.case.standing
    named = np.flatnonzero(np.bincount(walks[..., OLD:].ravel() + 1)[1:])
    described = np.vstack([_described(space, named), np.zeros(ATTRIBUTE_FEATURES, np.float32)])
    rows = np.full(len(case.graph.attributes) + 1, len(named))
    rows[named] = np.arange(len(named))
    steps = (
        described.take(rows[walks[:, :, step, OLD:]], axis=0) for step in range(space.max_size)
    )
    sums = np.reshape(sum(steps), (*walks.shape[:2], -1))
    items = space.second_hops[orders[:, 0]]
    gaps = (standing.scores[case.item] - standing.scores[items]) / standing.spread
    columns = (
        (walks[..., OLD] != NONE).sum(axis=2) / 5,
        space.overlap(items),
        np.isinf(gaps),
        np.arcsinh(np.where(np.isinf(gaps), 0, gaps)),
    )
    return np.concatenate([sums, np.stack(columns, axis=-1)], axis=-1, dtype=np.float32)
