"""The graph that models train on and edits change."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from kgcausal.arrays import Bools, Floats, Ints
from kgcausal.errors import DataError
from kgcausal.graph import splits
from kgcausal.graph.changes import net_signs, resolve
from kgcausal.graph.edges import Edges, Layer
from kgcausal.graph.edits import Edits
from kgcausal.graph.ids import AttributeMap, Id, IdMap

if TYPE_CHECKING:
    import networkx
    import rdflib
    from torch_geometric.data import HeteroData


@dataclass(frozen=True, eq=False, repr=False)
class KnowledgeGraph:
    """Users, items, attributes and the edges between them. It never changes: edits make copies.

    Build one with `kgcausal.load` or `KnowledgeGraph.from_tables`.
    """

    users: IdMap
    items: IdMap
    attributes: AttributeMap
    user_vocabulary: AttributeMap
    modality_names: IdMap
    train: Edges
    valid: Edges
    seen: Edges  # what lists leave out; removing an interaction does not shrink it
    item_attributes: Edges
    user_attributes: Edges
    facts: Edges
    friends: Edges
    modalities: Edges
    features: Mapping[str, Floats]  # a row for each item, NaN where it has none
    titles: tuple[str, ...]  # an item's id where it has no title
    test: pd.DataFrame  # ids, not positions: test rows add no node to the graph
    notes: tuple[str, ...]  # what loading merged or dropped
    origin: Mapping[str, Any] = field(default_factory=dict)  # files, links and node types, as JSON

    @staticmethod
    def from_tables(
        interactions: pd.DataFrame | None = None,
        *,
        train: pd.DataFrame | None = None,
        valid: pd.DataFrame | None = None,
        test: pd.DataFrame | None = None,
        attributes: pd.DataFrame | None = None,
        triples: pd.DataFrame | None = None,
        items: pd.DataFrame | None = None,
        users: pd.DataFrame | None = None,
        friends: pd.DataFrame | None = None,
        features: Mapping[str, pd.DataFrame] | None = None,
        min_rating: float | None = None,
        day_first: bool | None = None,
    ) -> KnowledgeGraph:
        """Build a graph from DataFrames. `interactions` and `train` are two names for one table.

        Every row is a positive, unless `min_rating` is given: rows rated lower are then dropped.
        """
        from kgcausal.graph.build import build_graph

        if (interactions is None) == (train is None):
            raise DataError("give either an interactions table or a train table")
        tables = {
            "interactions": interactions,
            "train": train,
            "valid": valid,
            "test": test,
            "attributes": attributes,
            "triples": triples,
            "items": items,
            "users": users,
            "friends": friends,
        }
        tables |= {f"features/{name}": table for name, table in (features or {}).items()}
        given = {name: table for name, table in tables.items() if table is not None}
        return build_graph(given, min_rating, day_first=day_first)

    def tables(self) -> dict[str, Any]:
        """The graph as DataFrames, keyed as `from_tables` takes them."""
        from kgcausal.graph.unbuild import tables_of

        return tables_of(self)

    def to_scipy(self) -> csr_array:
        """The training rows, as ones: a row for each of `users`, a column for each of `items`."""
        return self.train.matrix.copy()

    def to_pyg(self) -> HeteroData:
        from kgcausal.io.interop.pyg import to_pyg

        return to_pyg(self)

    def to_networkx(self) -> networkx.MultiDiGraph:
        from kgcausal.io.interop.networkx import to_networkx

        return to_networkx(self)

    def to_rdflib(self) -> rdflib.Graph:
        from kgcausal.io.rdf.export import to_rdflib

        return to_rdflib(self)

    def save_rdf(self, path: str | PathLike[str]) -> None:
        """Write a .ttl, .nt, .nq, .rdf or .jsonld file, which `kgcausal.load` reads back."""
        from kgcausal.io.rdf.export import save_rdf

        save_rdf(self, path)

    def __repr__(self) -> str:
        return (
            f"KnowledgeGraph({len(self.users):,} users, {len(self.items):,} items, "
            f"{len(self.train):,} training rows, {len(self.item_attributes):,} attribute rows)"
        )

    def edges(self, layer: Layer) -> Edges:
        return getattr(self, layer.field)

    def sources(self, layer: Layer) -> IdMap:
        """The nodes that a layer's edges start from."""
        if layer is Layer.FACTS:
            return self.attributes.values
        return self.users if layer in (Layer.INTERACTIONS, Layer.USER_ATTRIBUTES) else self.items

    def vocabulary(self, layer: Layer) -> AttributeMap:
        """The attributes that a layer's edges lead to."""
        return self.user_vocabulary if layer is Layer.USER_ATTRIBUTES else self.attributes

    def title(self, item: Id) -> str:
        return self.titles[self.items.position(item)]

    def history(self, user: Id) -> list[str]:
        """The items of a user's training rows."""
        return [self.items[item] for item in self.train.of(self.users.position(user))]

    def attributes_of(self, item: Id) -> list[tuple[str, str]]:
        """An item's (relation, value) pairs."""
        return [self.attributes[a] for a in self.item_attributes.of(self.items.position(item))]

    def has_modality(self, name: str) -> Bools:
        """For each item, whether it has these features."""
        return self.modalities.matrix[:, self.modality_names.position(name)].toarray() > 0

    def edit(self, edits: Edits) -> KnowledgeGraph:
        """A copy with the edits applied in order. Ids keep their positions."""
        return self.changed(resolve(self, edits))

    def changed(self, changes: Ints) -> KnowledgeGraph:
        """`edit` for changes that are already resolved."""
        signs = net_signs(changes)
        edges = {layer.field: self.edges(layer).changed(signs[layer]) for layer in signs}
        if added := {pair: 1 for pair, s in signs.get(Layer.INTERACTIONS, {}).items() if s > 0}:
            edges["seen"] = self.seen.changed(added)
        return replace(self, **edges)  # type: ignore[arg-type]

    def without_test(self) -> KnowledgeGraph:
        return replace(self, test=self.test.iloc[:0])

    def split_random(self, valid: float = 0.1, test: float = 0.1, seed: int = 0) -> KnowledgeGraph:
        """Hold out these shares of each user's rows at random. Every user keeps a training row."""
        parts = splits.at_random(self.train, valid, test, np.random.default_rng(seed))
        return self._with_parts(parts)

    def split_by_time(
        self, valid: float = 0.1, test: float = 0.1, per_user: bool = False
    ) -> KnowledgeGraph:
        """Hold out the latest rows of all, or with `per_user` the latest of each user."""
        return self._with_parts(splits.by_time(self.train, valid, test, per_user))

    def split_skewed(self, valid: float = 0.1, test: float = 0.1, seed: int = 0) -> KnowledgeGraph:
        """Hold out about equally many rows of every item, so that popularity earns nothing."""
        return self._with_parts(splits.skewed(self.train, valid, test, np.random.default_rng(seed)))

    def _with_parts(self, parts: Ints) -> KnowledgeGraph:
        """Move training rows to valid and test. A part that gets no rows stays as it is."""
        valid, test = self.valid, self.test
        for part, name, taken in ((splits.VALID, "valid", valid), (splits.TEST, "test", test)):
            if len(taken) and (parts == part).any():
                raise DataError(f"the graph already has {name} rows: split it with {name}=0")
        if (parts == splits.TEST).any():
            test = self.train.select(parts == splits.TEST).table(self.users, self.items)
        train = self.train.select(parts == splits.TRAIN)
        valid = valid.union(self.train.select(parts == splits.VALID))
        return replace(self, train=train, valid=valid, test=test, seen=train.pairs_with(valid))
