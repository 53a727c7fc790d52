"""What the path sampler sees. It sees no user's id, so it carries over to other users."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from kgcausal.explain.inquiry import InquiryCases
from kgcausal.explain.policy import BANDS, HistoryView, Policy, View
from kgcausal.graph import KnowledgeGraph
from kgcausal.graph.changes import NONE, OLD
from kgcausal.whatif.ragged import positions, sent

_VECTOR_CELLS, _VECTOR_USERS = 1 << 23, 20_000
_TINY = 1e-12


def item_vectors(graph: KnowledgeGraph, seed: int) -> Tensor:
    """Learnt from the interactions, as their singular vectors."""
    from sklearn.utils.extmath import randomized_svd  # its import takes a second

    users = np.random.default_rng(seed).permutation(len(graph.users))[:_VECTOR_USERS]
    rows = graph.train.matrix[users]
    rank = max(min(BANDS[-1], _VECTOR_CELLS // rows.shape[1], *rows.shape), 1)
    vectors = randomized_svd(rows, rank, n_iter=3, random_state=seed % 2**32)[2]
    return torch.from_numpy(np.ascontiguousarray(vectors.T, np.float32))


def standardised(values: Tensor) -> Tensor:
    """[case, option], over each case's root mean square. Zeros, as of padding, do not count."""
    counts = (values != 0).sum(dim=1, keepdim=True).clip(min=1)
    return values / ((values.square().sum(dim=1, keepdim=True) / counts).sqrt() + _TINY)


def _of_history(cases: InquiryCases, vectors: Tensor, histories: Tensor) -> Tensor:
    """For each item of each history: how it bears on the case's item, and how recent it is."""
    effects, (owners, places) = cases.effects, (cells := (histories != NONE).nonzero().unbind(1))
    items, steps = histories[cells], places.double()

    def scaled(values: Tensor) -> Tensor:
        """Over the root mean square of their sums, within each history."""
        squares = steps.new_zeros(len(cases)).index_add_(0, owners, values.sum(dim=1).square())
        means = squares / cases.tastes.sent[1][cases.rows].clip(min=1)
        return values / (means.sqrt() + _TINY)[owners, None]

    popularity = cases.inquiry.catalogue.log_popularity[items]
    recency = 4 / (1 + steps), 4 * 0.8**steps, -steps.log1p() / 3
    own = torch.stack([*recency, popularity / 5, torch.ones_like(steps)], dim=1)
    columns = [scaled(effects.of_items[owners, items, None]), own]
    if not len(vectors):
        return pad(torch.cat(columns, dim=1), (0, 4 + len(BANDS)))
    bands = sent(np.searchsorted(BANDS, np.arange(vectors.shape[1]), side="right"), items.device)
    members = (bands[:, None] == positions(len(BANDS), bands)).double()
    theirs, lead = vectors[items], effects.beside_rivals[owners, items, None]
    alike = scaled((theirs * vectors[cases.items[owners]]).sum(dim=1, keepdim=True))
    columns += [scaled(lead), scaled(lead * (popularity[:, None] / 2).exp()), alike]
    columns += [alike * recency[1][:, None] / 4]
    columns += [scaled((theirs * (effects.contrast @ vectors)[owners]) @ members)]
    return torch.cat(columns, dim=1)


def _described(
    cases: InquiryCases, owners: Tensor, attributes: Tensor, edits_item: bool = True
) -> Tensor:
    rows, tastes = cases.rows[owners], cases.tastes
    effects = lengths = alignments = torch.zeros_like(attributes, dtype=torch.float64)
    if edits_item:
        effects = cases.effects.of_attributes[owners, attributes] / cases.ranking.spreads[rows]
        lengths, alignments = cases.effects.geometry(owners, attributes)
    counts, history_lengths, _ = tastes.sent
    columns = (
        *(effects.clip(-3, 3), (8 * effects).arcsinh(), alignments, lengths, lengths**2),
        tastes.support(rows, attributes).arcsinh() / 2,
        (counts[rows, attributes] / history_lengths[rows].clip(min=1)).sqrt(),
        cases.inquiry.catalogue.log_frequencies[attributes] / 5,
    )
    return torch.stack(columns, dim=-1)


def view_of(
    cases: InquiryCases,
    policy: Policy,
    attributes: Tensor,
    edits_item: bool = False,
    swaps: bool = False,
) -> View:
    """`attributes` [case, place] are the ways from the history to the item."""
    real, margins = attributes != NONE, cases.margins / cases.ranking.spreads[cases.rows]
    tastes, rows = cases.tastes, cases.table[0]
    user = (
        (4 * margins).arcsinh(),
        cases.ranks.double() / cases.ranking.k,
        tastes.sent[1][cases.rows].log1p() / 5,
        real.sum(dim=1).double().log1p() / 3,
        torch.full_like(margins, swaps),
    )
    described = _described(cases, positions(len(cases), real)[:, None], attributes, edits_item)
    relations = cases.inquiry.catalogue.relations[attributes]
    width, lengths = attributes.shape[1], tastes.lengths[rows]
    cells, places = tastes.places_with(rows.repeat(width), attributes.cpu().numpy().ravel())
    sources = (lengths.cumsum() - lengths)[cells // width] + places
    edges = sent(sources, real.device), sent(cells, real.device)
    histories = tastes.items_sent[cases.rows, : lengths.max()]
    items = _of_history(cases, policy.item_vectors, histories)
    history = HistoryView(histories != NONE, items, *edges)
    return View(torch.stack(user, dim=1), described, relations, real, history)


def answer_features(tried: Tensor, margins: Tensor, options: int) -> Tensor:
    """For each option: how often it was tried, how well its sets did, and if it is in the best.

    `tried` has the places of each set so far, and `margins` the model's answers, or NaN.
    """
    known = margins.isfinite()
    leads = standardised((margins.nanmean(dim=1, keepdim=True) - margins).where(known, 0))
    is_best = known & (margins == margins.where(known, torch.inf).amin(dim=1, keepdim=True))
    of_sets = torch.stack([known.double(), leads.round(decimals=6), is_best.double()], dim=2)
    places = tried.where(tried != NONE, options).flatten(1)[..., None].expand(-1, -1, 3)
    sums = margins.new_zeros(len(tried), options + 1, 3)
    sums.scatter_add_(1, places, of_sets.repeat_interleave(tried.shape[2], dim=1))
    counts, leads, best = sums[:, :-1].unbind(2)
    return torch.stack([counts.log1p(), leads / counts.clip(min=1), best.clip(max=1)], dim=2)


def walk_features(cases: InquiryCases, walks: Tensor, items: Tensor, overlaps: Tensor) -> Tensor:
    """For each walk: what it takes out and puts in, and what the item that it reaches is like."""
    owners = positions(len(cases), walks)[:, None, None]
    span = len(cases.inquiry.graph.attributes) + 1
    cells = owners[..., None, None] * span + walks[..., OLD:] + 1
    pairs, places = cells.unique(return_inverse=True)
    sums = _described(cases, pairs // span, pairs % span - 1)[places].sum(dim=3).flatten(3)
    scores, rows = cases.ranking.scores, cases.rows[owners]
    gaps = (scores[rows, cases.items[owners]] - scores[rows, items]) / cases.ranking.spreads[rows]
    columns = (
        (walks[..., OLD] != NONE).sum(dim=3).double() / 5,
        overlaps[owners, items],
        gaps.isinf().double(),
        gaps.nan_to_num(posinf=0).arcsinh(),
    )
    return torch.cat([sums, torch.stack(columns, dim=-1)], dim=-1)
