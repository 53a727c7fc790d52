"""The ways in for an outside model: a function of a graph, or plain arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from kgcausal.base.arrays import Floats
from kgcausal.base.errors import KgcausalError, check_count
from kgcausal.graph import KnowledgeGraph
from kgcausal.io.interop.correspondence import Correspondence
from kgcausal.io.interop.pyg import typed_from_pyg
from kgcausal.io.interop.scipy import Axis, axis_ids
from kgcausal.models.external.hetero import HeteroRun
from kgcausal.models.external.outputs import Decoder, Output, evaluating, order_of
from kgcausal.models.external.wrapped import Wrapped

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData


def wrap(
    forward: Callable[[Any], Any],
    graph: KnowledgeGraph | HeteroData,
    *,
    decoder: Decoder | None = None,
    interaction: Sequence[str] | None = None,
    hops: int | None = None,
    **tables: Any,
) -> Wrapped:
    """Make any trained model explainable and auditable. See docs/own-models.md.

    Args:
        forward: Gets `graph`, or an edited copy of it. It returns users x items scores, or the
            users' and the items' vectors, as a pair or by node type, or as PyG's link predictors
            do, a score for each pair in `edge_label_index`.
        graph: A KnowledgeGraph, or PyG's HeteroData.
        decoder: Scores rows of user and item vectors. By default, their dot product.
        interaction: For HeteroData: the edge type from users to items.
        hops: For HeteroData: how far the model looks, so that edits are scored on subgraphs.
        **tables: For HeteroData: further tables, as in `KnowledgeGraph.from_tables`.

    Returns:
        A fitted model.

    Examples:
        >>> def neighbours(graph):
        ...     rows = graph.to_scipy()
        ...     return (rows @ (rows.T @ rows)).toarray()
        >>> kc.wrap(neighbours, graph).recommend("7", k=3).shape
        (3, 4)
    """
    if not callable(forward):
        raise KgcausalError(f"wrap takes a function of a graph, not a {type(forward).__name__}")

    def decode(users: Tensor, items: Tensor) -> Tensor:
        assert decoder is not None
        with evaluating(decoder):
            return decoder(users, items)

    decoding = None if decoder is None else decode
    if not isinstance(graph, KnowledgeGraph):
        check_count("hops", 1 if hops is None else hops)
        link = Correspondence(typed_from_pyg(graph), interaction, **tables)
        return Wrapped(HeteroRun(forward, graph, link, decoding, hops), link.graph)
    if interaction or hops or tables:
        raise KgcausalError("interaction, hops and tables go with a HeteroData, as from to_pyg()")
    order = order_of(graph, graph.users.index, graph.items.index)

    def run(edited_graph: KnowledgeGraph) -> Output:
        with evaluating(forward):
            return Output(forward(edited_graph.without_test()), order, decoding)

    return Wrapped(run, graph)


def from_arrays(
    graph: KnowledgeGraph,
    scores: Any = None,
    *,
    user_vectors: Any = None,
    item_vectors: Any = None,
    item_bias: Any = None,
    user_ids: Axis,
    item_ids: Axis,
) -> Wrapped:
    """Audit a model by its scores or its vectors alone. No edit moves them.

    Args:
        graph: The data that it was trained on.
        scores: A users x items matrix. NaN is no score, and so is never recommended.
        user_vectors, item_vectors, item_bias: In place of that, the parts of a dot product.
        user_ids, item_ids: Whose each row is: `graph.users` and `graph.items` after
            `graph.to_scipy()`.

    Returns:
        A fitted model.

    Examples:
        >>> scores, ids = np.ones((500, 300)), {"user_ids": graph.users, "item_ids": graph.items}
        >>> kc.from_arrays(graph, scores, **ids).recommend("7", k=3).shape
        (3, 4)
    """
    if (scores is None) == (user_vectors is None or item_vectors is None):
        raise KgcausalError("give either scores, or both user_vectors and item_vectors")
    raw: Any
    if scores is None:
        raw = [_numbers(user_vectors, 2), _numbers(item_vectors, 2)]
        if item_bias is not None:
            if len(bias := _numbers(item_bias, 1)) != len(raw[1]):
                raise KgcausalError(
                    f"item_bias has {len(bias):,} numbers for {len(raw[1]):,} items"
                )
            raw = [np.column_stack([raw[0], np.ones(len(raw[0]))]), np.column_stack([raw[1], bias])]
        shape = len(raw[0]), len(raw[1])
    else:
        raw = _numbers(scores, 2)
        raw, shape = np.where(np.isnan(raw), -np.inf, raw), raw.shape
    ids = axis_ids("user", user_ids, shape[0]), axis_ids("item", item_ids, shape[1])
    output = Output(raw, order_of(graph, *ids))
    return Wrapped(lambda _: output, graph)


def _numbers(values: Any, dimensions: int) -> Floats:
    values = np.asarray(values.detach().cpu() if isinstance(values, Tensor) else values)
    if values.ndim != dimensions or values.dtype.kind not in "fiub":
        raise KgcausalError(
            f"give numbers in {dimensions} dimensions, not {values.dtype}{values.shape}"
        )
    return values
