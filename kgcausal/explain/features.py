"""What the path sampler sees. It sees no ids, so it carries over to other users and to edits."""

from __future__ import annotations

import torch
from torch import Tensor

from kgcausal.explain.inquiry import InquiryCases
from kgcausal.explain.policy import View
from kgcausal.graph.changes import NONE, OLD
from kgcausal.whatif.ragged import positions


def _described(cases: InquiryCases, owners: Tensor, attributes: Tensor) -> Tensor:
    rows, tastes = cases.rows[owners], cases.tastes
    effects = cases.effects.of_attributes[owners, attributes] / cases.ranking.spreads[rows]
    lengths, alignments = cases.effects.geometry(owners, attributes)
    counts, history_lengths = tastes.sent
    columns = (
        *(effects.clip(-3, 3), (8 * effects).arcsinh(), alignments, lengths, lengths**2),
        tastes.support(rows, attributes).arcsinh() / 2,
        (counts[rows, attributes] / history_lengths[rows].clip(min=1)).sqrt(),
        cases.inquiry.catalogue.log_frequencies[attributes] / 5,
    )
    return torch.stack(columns, dim=-1)


def view_of(cases: InquiryCases, attributes: Tensor, swaps: bool) -> View:
    """Cases at the first hop, where these attributes [case, place] are the choices."""
    real, margins = attributes != NONE, cases.margins / cases.ranking.spreads[cases.rows]
    user = (
        (4 * margins).arcsinh(),
        cases.ranks.double() / cases.ranking.k,
        cases.tastes.sent[1][cases.rows].log1p() / 5,
        real.sum(dim=1).double().log1p() / 3,
        torch.full_like(margins, swaps),
    )
    described = _described(cases, positions(len(cases), real)[:, None], attributes)
    relations = cases.inquiry.catalogue.relations[attributes] * real
    return View(torch.stack(user, dim=1), described, relations, real)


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
