"""Overlapping blocks of related items, so that a regression's cost is linear in the catalogue.

A block has items of its own, whose links it gives, and their strongest neighbours beside them. That
approximates the whole regression as Steck (2019, "Markov random fields") does.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import block_array, csr_array, vstack
from scipy.sparse.csgraph import depth_first_order, minimum_spanning_tree
from torch import Tensor

from kgcausal.base.arrays import Ints
from kgcausal.models.links.products import WHOLE, largest_in_rows
from kgcausal.runtime.deadline import check_time

_OWN, _NEIGHBOURS = 1024, 1024


class Block(NamedTuple):
    items: Ints
    own: int  # the first so many


def blocks_of(items: Ints, links: Callable[[], csr_array]) -> list[Block]:
    """`links` gives positive ones between related items. A narrow catalogue does without."""
    if len(items) <= WHOLE:
        return [Block(items, len(items))] * (len(items) > 1)
    likeness, blocks = links()[items][:, items], []
    for own in np.array_split(_related_in_a_row(likeness), -(-len(items) // _OWN)):
        pulls = likeness[own].sum(axis=0)
        pulls[own] = 0
        others = np.flatnonzero(pulls)
        others = others[np.argsort(-pulls[others], kind="stable")[:_NEIGHBOURS]]
        blocks.append(Block(items[np.append(own, others)], len(own)))
    return blocks


def links_of(
    blocks: Sequence[Block], weights: Callable[[Block], Tensor], count: int, width: int
) -> csr_array:
    """The strongest links from each item. `weights` gives a block's [own item, any item]."""
    parts = [csr_array((0, width), dtype=np.float32)]
    sources: list[Ints] = [np.zeros(0, np.int32)]
    for block in blocks:
        check_time()
        parts.append(largest_in_rows(weights(block), count, block.items, width))
        sources.append(block.items[: block.own])
    cells = vstack(parts, format="coo")
    return csr_array((cells.data, (np.concatenate(sources)[cells.row], cells.col)), (width, width))


def _related_in_a_row(likeness: csr_array) -> Ints:
    """A walk through the tree of the strongest links, from a root that is far from all items."""
    distances = likeness.astype(float).power(-1)
    far = np.full((1, likeness.shape[0]), 2 * distances.data.max(initial=1))
    whole = block_array([[csr_array((1, 1)), csr_array(far)], [None, distances]], format="csr")
    tree = minimum_spanning_tree(whole)
    return depth_first_order(tree, 0, directed=False, return_predecessors=False)[1:] - 1
