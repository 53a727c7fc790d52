"""Random draws and keys by hashing, so that they depend on neither the batch nor the device."""

from collections.abc import Callable

import torch
from torch import Tensor

from kgcausal.graph.changes import NONE, OLD, SOURCE, TYPE
from kgcausal.whatif.ragged import best_first, positions, where

_MULTIPLIERS = (0x5851F42D4C957F2D, 0x2545F4914F6CDD1D)
_BITS = 2**52


def mixed(values: Tensor) -> Tensor:
    for multiplier in _MULTIPLIERS:
        values = (values ^ (values >> 32)).add_(1).mul_(multiplier)
    return values ^ (values >> 29)


def uniform(seeds: Tensor, rows: int, columns: int) -> Tensor:
    """[seed, row, column], between 0 and 1."""
    cells = mixed(seeds[:, None] + positions(rows, seeds))[..., None] + positions(columns, seeds)
    return ((mixed(cells) & (_BITS - 1)).double() + 0.5) / _BITS


def drawn_orders(logits: Tensor, noise: Tensor) -> Tensor:
    """Without replacement from softmax(logits), by Gumbel's trick: one for each row of noise."""
    return best_first(logits.detach()[:, None] - (-noise.log()).log())


def log_probabilities(logits: Tensor, orders: Tensor, draws: Tensor) -> Tensor:
    """Of making the first `draws` choices of each order, one by one (Plackett-Luce)."""
    ordered = logits[:, None].expand(orders.shape).gather(2, orders)
    steps = ordered - ordered.flip(2).logcumsumexp(dim=2).flip(2)
    return (steps * (positions(orders.shape[2], orders) < draws[..., None])).sum(dim=2)


def keys_of(changes: Tensor) -> Tensor:
    """Sets that remove and add the same edges have one key, however they order and pair them."""
    edges = mixed(8 * changes[..., SOURCE] + changes[..., TYPE])[..., None] + changes[..., OLD:]
    return (mixed(edges) * (changes[..., OLD:] != NONE)).sum(dim=(-2, -1))


def first_occurrences(keys: Tensor) -> Tensor:
    """Along the last axis: whether a key occurs for the first time."""
    keys, order = keys.sort(dim=-1, stable=True)
    is_new = keys.diff(dim=-1, prepend=keys[..., :1] + 1) != 0
    return torch.empty_like(is_new).scatter_(-1, order, is_new)


class Memo:
    """Results by key, on the device."""

    def __init__(self) -> None:
        self._known: tuple[Tensor, Tensor] | None = None

    def __call__(self, keys: Tensor, work: Callable[[Tensor], Tensor]) -> Tensor:
        """`work` gets the places of the keys that are new."""
        is_new = first_occurrences(keys)
        if self._known is not None:
            known = self._known[0]
            is_new &= known[torch.searchsorted(known, keys).clip(max=len(known) - 1)] != keys
        if len(new := where(is_new)):
            parts = (keys[new], work(new)), *filter(None, [self._known])
            known, values = map(torch.cat, zip(*parts, strict=True))
            known, order = known.sort()
            self._known = known, values[order]
        assert self._known is not None
        return self._known[1][torch.searchsorted(self._known[0], keys)]


def best_distinct(candidates: Tensor, scores: Tensor, count: int) -> Tensor:
    """Each case's `count` best different candidates, and then empty ones."""
    order = best_first(scores.masked_fill(candidates[:, :, 0, TYPE] == NONE, -torch.inf))
    kept = first_occurrences(keys_of(candidates).gather(1, order))
    places = (~kept).argsort(dim=1, stable=True)[:, :count]
    best = candidates[positions(len(order), order)[:, None], order.gather(1, places)]
    return best.masked_fill_(~kept.gather(1, places)[..., None, None], NONE)
