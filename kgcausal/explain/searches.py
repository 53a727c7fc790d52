"""Searches propose candidates, best first. They never decide whether one flips."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

import numpy as np

from kgcausal.arrays import Bools, Floats, Ints
from kgcausal.explain.spaces import Space, SubsetSpace
from kgcausal.explain.swaps import SwapSpace
from kgcausal.graph.changes import LAYER, NONE, OLD
from kgcausal.whatif.subsets import few_subsets

_SPARES = 5  # sets are picked among this many more changes than one of them may have
_MEASURED = 40
_FIRST_HOPS = 8
_MOST_DRAWS = 1024


class Guide(Protocol):
    """Log-odds for the two hops of a walk."""

    def first_hop(self) -> Floats:
        """For each change of a subset space, or each attribute of a swap space."""

    def second_hop(self, space: SwapSpace, orders: Ints, walks: Ints) -> Floats:
        """For each walk in the result of `space.edits_of(orders)`."""


def greedy(space: Space, count: int) -> Ints:
    """Candidates in the order of their summed first-order effects."""
    effects = space.case.effects
    if isinstance(space, SubsetSpace):
        return _best_subsets(space, space.guesses(), count)
    assert isinstance(space, SwapSpace)
    walks = space.edits_of(_each_first(effects.of_attributes(space.attributes)))
    walks = walks[is_walk(walks)]
    return _best(walks, -effects.of(walks).sum(axis=1), count) if len(walks) else walks


def measured(space: SubsetSpace, count: int, leads_of: Callable[[Ints], Floats]) -> Ints:
    """`greedy` for a model without gradients: the likeliest changes are first scored one by one."""
    guesses = space.guesses()
    pool = np.argsort(-guesses, kind="stable")[:_MEASURED]
    leads = leads_of(space.changes[pool, None])
    if (leads < 0).any():
        return space.changes[pool[[leads.argmin()]], None]
    gains = np.full(len(guesses), -np.inf)
    gains[pool] = space.leads(space.changes[None, :0]) - leads
    return _best_subsets(space, gains, count)


def guided(space: Space, count: int, guide: Guide, rng: np.random.Generator) -> Ints:
    """The walks that the guide finds likeliest."""
    odds = guide.first_hop()
    if isinstance(space, SubsetSpace):
        return _best_subsets(space, odds, count)
    assert isinstance(space, SwapSpace)
    orders = np.concatenate([_each_first(odds), draw_orders(odds, _FIRST_HOPS, rng)])
    walks = space.edits_of(orders)
    real = is_walk(walks)
    return _best(walks[real], guide.second_hop(space, orders, walks)[real], count)


def uniform(space: Space, count: int, rng: np.random.Generator) -> Ints:
    """Walks that take every hop uniformly at random."""
    if isinstance(space, SubsetSpace):
        return _random_subsets(space, count, rng)
    assert isinstance(space, SwapSpace)
    # Some walks end where they have nothing to put in, and some repeat.
    draws = min(4 * count, _MOST_DRAWS)
    walks = space.edits_of(draw_orders(np.zeros(len(space.attributes)), draws, rng))
    real = is_walk(walks)
    hops = (real * (1 + rng.random(real.shape))).argmax(axis=1)
    return _distinct(walks[np.arange(draws), hops][real.any(axis=1)], count)


def draw_orders(odds: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Orders drawn without replacement from softmax(odds), by Gumbel's trick."""
    return np.argsort(-(odds + rng.gumbel(size=(count, len(odds)))), axis=1)


def is_walk(walks: Ints) -> Bools:
    return walks[..., 0, LAYER] != NONE


def _best_subsets(space: SubsetSpace, gains: Floats, count: int) -> Ints:
    pool, width = np.argsort(-gains, kind="stable")[: space.max_size + _SPARES], space.max_size
    sizes = range(1, width + 1)
    subsets = np.concatenate([_pad(pool[few_subsets(len(pool), size)], width) for size in sizes])
    best = np.argsort(-np.append(gains, 0)[subsets].sum(axis=1), kind="stable")[:count]
    return changes_at(space, subsets[best])


def _random_subsets(space: SubsetSpace, count: int, rng: np.random.Generator) -> Ints:
    """The longest prefixes of random orders, and then shorter ones: more edits may undo a flip."""
    width, total = space.max_size, len(space.changes)
    draws = min(4 * count, _MOST_DRAWS)
    orders = np.array([rng.choice(total, width, replace=False) for _ in range(draws)])
    subsets = np.concatenate([_pad(orders[:, :size], width) for size in range(width, 0, -1)])
    return _distinct(changes_at(space, subsets), count)


def _each_first(strengths: Floats) -> Ints:
    """The order from strongest to weakest, with each of its first few in turn put first."""
    order, places = np.argsort(-strengths, kind="stable"), np.arange(len(strengths))
    return order[np.argsort(np.where(places[:_FIRST_HOPS, None] == places, -1, places), axis=1)]


def _pad(subsets: Ints, width: int) -> Ints:
    padded = np.full((len(subsets), width), NONE)
    padded[:, : subsets.shape[1]] = subsets
    return padded


def changes_at(space: SubsetSpace, subsets: Ints) -> Ints:
    return np.where(subsets[..., None] == NONE, NONE, space.changes[subsets]).astype(np.int32)


def _best(batch: Ints, scores: Floats, count: int) -> Ints:
    return _distinct(batch[np.argsort(-scores, kind="stable")], count)


def _distinct(batch: Ints, count: int) -> Ints:
    """The first `count` different sets of a batch, each with its padding last."""
    order = np.argsort(-batch[..., OLD].astype(np.int64) * 2**32 - batch[..., -1], axis=1)
    batch = np.take_along_axis(batch, order[..., None], axis=1)
    firsts: dict[bytes, int] = {}
    for row, changes in enumerate(batch):
        if len(firsts) == count:
            break
        firsts.setdefault(changes.tobytes(), row)
    return batch[list(firsts.values())]
