"""`attribute` explanations in bulk, as columns and without sentences or paths."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import torch
from scipy.sparse import csr_array

from kgcausal.arrays import Floats, Ints, kept_entries, row_sizes
from kgcausal.explain.evidence import Catalogue
from kgcausal.explain.explanation import Explanation
from kgcausal.explain.question import Question
from kgcausal.models import LightGCN, Recommender
from kgcausal.models.ranking import EMPTY, RESOLUTION, leave_out, rounded, top_k
from kgcausal.whatif import Evaluator
from kgcausal.whatif.sweep import NO_SET, UNDECIDED, Cases, Sweep, Swept

_EDIT = pa.struct([(name, pa.string()) for name in ("op", "item", "relation", "value")])
SCHEMA = pa.schema(
    [
        *[("user", pa.string()), ("item", pa.string()), ("rank", pa.int64())],
        *[("status", pa.string()), ("minimality", pa.string()), ("new_rank", pa.int64())],
        *[("replacement", pa.string()), ("edits", pa.list_(_EDIT))],
    ]
)

Solve = Callable[[Ints, Ints], list[Explanation]]  # for these users and items


def attribute_table(model: Recommender, users: Ints, question: Question, solve: Solve) -> pa.Table:
    """The sweep settles nearly all, and `solve` takes what it leaves."""
    scores = leave_out(model.score_users(users), model.graph.seen.matrix, users)
    best, one_more = top_k(scores, question.k + 1), ((0, 0), (0, 1))
    leaders = np.pad(best.items, one_more, constant_values=EMPTY)
    keys = np.pad(best.scores, one_more)
    k = min(question.k, leaders.shape[1] - 1)
    rows, places = np.nonzero(leaders[:, :k] != EMPTY)
    owners, items, rivals = users[rows], leaders[rows, places], leaders[rows, k]
    tables, left = [], np.ones(len(rows), dtype=bool)
    if len(rows) and Evaluator(model).moves_one_item and isinstance(model, LightGCN):
        leads = np.where(rivals == EMPTY, 0, scores[rows, items].cpu().numpy() - keys[rows, k])
        cases = Cases(owners, items, leads, _support(model, users, rows, items))
        swept = model.cached(Sweep)(cases, question.max_edits)
        left = (swept.sizes == UNDECIDED) | (rivals == EMPTY)
        after = np.full((len(users), k), np.inf)
        after[rows, places] = rounded(keys[rows, k] + swept.leads)
        new_ranks = _ranks(scores, after, leaders[:, :k])[rows, places]
        tables.append(_columns(model, cases, swept, places + 1, new_ranks, rivals).filter(~left))
    solved = [why.to_dict() for why in solve(owners[left], items[left])]
    tables.append(pa.Table.from_pylist(solved, SCHEMA))
    return pa.concat_tables(tables).take(np.argsort(np.argsort(left, kind="stable")))


def _support(model: LightGCN, users: Ints, rows: Ints, items: Ints) -> csr_array:
    """For each case, of the read attributes that the item shares with the history."""
    held, read = model.forward.inputs.item_attributes.matrix, model.forward.inputs.read
    histories, own = model.graph.train.matrix[users], held[items]
    if not own.nnz:
        return own
    owners, counts = rows.repeat(row_sizes(own)), histories @ held
    counts.sort_indices()
    counts = counts[owners, own.indices]
    catalogue = model.cached(Catalogue)
    support = catalogue.support(read[own.indices], counts, row_sizes(histories)[owners])
    return kept_entries(csr_array((support, own.indices, own.indptr), own.shape), counts > 0)


def _ranks(scores: torch.Tensor, keys: Floats, items: Ints) -> Ints:
    """Each item's rank once it has fallen to its key, where its own old score counts as the one."""
    ours, theirs = (torch.from_numpy(part).to(scores.device) for part in (keys, items))
    rows, columns = torch.where(scores > ours.amin(dim=1, keepdim=True) - RESOLUTION)
    leads = (scores[rows, columns, None] / RESOLUTION).round() - (ours / RESOLUTION).round()[rows]
    ahead = (leads > 0) | ((leads == 0) & (columns[:, None] < theirs[rows]))
    return torch.zeros_like(theirs).index_add_(0, rows, ahead.long()).cpu().numpy()


def _names(model: LightGCN) -> list[pa.Array]:
    graph, read = model.graph, model.forward.inputs.read
    relations = graph.attributes.relations.index[graph.attributes.relation_of[read]]
    values = graph.attributes.values.index[graph.attributes.value_of[read]]
    indexes = graph.users.index, graph.items.index, relations, values
    return [pa.array(index.tolist(), pa.string()) for index in indexes]


def _columns(
    model: LightGCN, cases: Cases, swept: Swept, ranks: Ints, new_ranks: Ints, rivals: Ints
) -> pa.Table:
    (users, items, relations, values), sizes = model.cached(_names), swept.sizes.clip(min=NO_SET)
    removed, none = swept.removed[np.arange(swept.removed.shape[1]) < sizes[:, None]], sizes == 0
    parts = items.take(cases.items.repeat(sizes)), relations.take(removed), values.take(removed)
    edits = pa.StructArray.from_arrays([pa.repeat("remove", len(removed)), *parts], fields=_EDIT)
    columns = [
        *(users.take(cases.users), items.take(cases.items), ranks),
        pa.array(["found", "none_exists"]).take(1 * none),
        pa.array(["minimum", None]).take(1 * none),
        pa.array(new_ranks, mask=none),
        items.take(pa.array(rivals.clip(min=0), mask=none)),
        pa.ListArray.from_arrays(np.append(0, sizes.cumsum()), edits),
    ]
    return pa.table(columns, SCHEMA.names).cast(SCHEMA)
