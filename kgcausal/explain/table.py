"""`attribute` results as columns, without sentences or paths."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from kgcausal.explain.answers import Results
from kgcausal.graph.changes import NONE, OLD, SOURCE, TYPE

_EDIT = pa.struct([(name, pa.string()) for name in ("op", "item", "relation", "value")])
SCHEMA = pa.schema(
    [
        *[("user", pa.string()), ("item", pa.string()), ("rank", pa.int64())],
        *[("status", pa.string()), ("minimality", pa.string()), ("new_rank", pa.int64())],
        *[("replacement", pa.string()), ("edits", pa.list_(_EDIT))],
    ]
)


def table_of(results: Results) -> pa.Table:
    cases, graph = results.cases, results.cases.inquiry.graph
    sizes, is_minimum, new_ranks, others = of_cases = np.zeros((4, len(cases)), dtype=np.int64)
    changes: np.ndarray = np.zeros((0, 4), dtype=np.int64)
    for places, _, solution in results.attempts:
        if len(solution.owners):
            figures = solution.sizes, solution.is_minimum, solution.new_ranks, solution.others
            of_cases[:, places[solution.owners]] = figures
            changes = solution.changes[solution.changes[..., TYPE] != NONE]
    items, pairs, none = pa.array(graph.items.index), graph.attributes, sizes == 0
    parts = (
        items.take(changes[:, SOURCE]),
        pa.array(pairs.relations.index).take(pairs.relation_of[changes[:, OLD]]),
        pa.array(pairs.values.index).take(pairs.value_of[changes[:, OLD]]),
    )
    edits = pa.table([pa.repeat("remove", len(changes)), *parts], _EDIT.names).to_struct_array()
    columns = [
        pa.array(graph.users.index).take(cases.ranking.users[cases.table[0]]),
        *(items.take(cases.table[1]), cases.table[2], np.where(none, results.statuses(), "found")),
        pa.array(np.where(is_minimum, "minimum", "minimal"), mask=none),
        *(
            pa.array(new_ranks, mask=none),
            items.take(pa.array(others, mask=none | (others == NONE))),
        ),
        pa.ListArray.from_arrays(np.append(0, sizes.cumsum()), edits.combine_chunks()),
    ]
    return pa.table(columns, SCHEMA.names).cast(SCHEMA)
