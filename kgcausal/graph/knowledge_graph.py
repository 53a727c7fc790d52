"""The graph that models train on and edits change."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from kgcausal.base.arrays import Bools, Floats, Ints, without
from kgcausal.base.errors import DataError, EditError
from kgcausal.graph import cells, splits, times
from kgcausal.graph.changes import net_signs, resolve
from kgcausal.graph.edges import Edges, EdgeType
from kgcausal.graph.edits import Edits, InteractionEdit, parse_edits
from kgcausal.graph.ids import AttributeMap, Id, IdMap
from kgcausal.graph.interactions import Interactions
from kgcausal.graph.log import Log
from kgcausal.graph.positives import Positives
from kgcausal.graph.times import TIME

if TYPE_CHECKING:
    import networkx
    import rdflib
    from torch_geometric.data import HeteroData


@dataclass(frozen=True, eq=False, repr=False)
class KnowledgeGraph:
    """Users, items, attributes and the edges between them. It never changes: edits make copies.

    Build one with `kgcausal.load` or `KnowledgeGraph.from_tables`.

    Examples:
        >>> len(graph.users), len(graph.items)
        (500, 300)
    """

    users: IdMap
    items: IdMap
    attributes: AttributeMap
    user_vocabulary: AttributeMap
    modality_names: IdMap
    train: Interactions
    valid: Interactions
    seen: Edges  # the pairs with a row outside test; removing an interaction does not shrink it
    item_attributes: Edges
    user_attributes: Edges
    facts: Edges
    friends: Edges
    modalities: Edges
    features: Mapping[str, Floats]  # a row for each item, NaN where it has none
    titles: tuple[str, ...]  # an item's id where it has no title
    test_log: pd.DataFrame  # ids, not positions: test rows add no node to the graph
    positives: Positives
    notes: tuple[str, ...]  # what loading merged or dropped
    origin: Mapping[str, Any] = field(default_factory=dict)  # files, links and node types, as JSON
    unrepeatable: Edges | None = None  # all that lists leave out, where they may repeat items

    @staticmethod
    def from_tables(
        interactions: pd.DataFrame | None = None,
        *,
        train: pd.DataFrame | None = None,
        valid: pd.DataFrame | None = None,
        test: pd.DataFrame | None = None,
        left_out: pd.DataFrame | None = None,
        attributes: pd.DataFrame | None = None,
        triples: pd.DataFrame | None = None,
        items: pd.DataFrame | None = None,
        users: pd.DataFrame | None = None,
        friends: pd.DataFrame | None = None,
        features: Mapping[str, pd.DataFrame] | None = None,
        min_rating: float | None = None,
        day_first: bool | None = None,
    ) -> KnowledgeGraph:
        """Build a graph from DataFrames. docs/data.md lists each table's columns.

        Args:
            interactions: The columns user and item, and others such as rating and timestamp.
            train, valid, test: The same, already split. `train` is another name for `interactions`.
            left_out: Pairs that lists leave out, and that models do not learn from.
            attributes: The columns item, relation and value.
            triples: Facts about those values, in the columns head, relation and tail.
            items, users: A row for each, with titles, or with columns such as gender.
            friends: Pairs of users.
            features: For each modality, a table with a vector for each item.
            min_rating: A row rated under it is no positive, nor is one with a click or label of 0.
                Models do not learn it as a like, and lists leave its item out.
            day_first: Whether 01/02/2020 is in February, where the dates do not show it.

        Returns:
            The graph.

        Examples:
            >>> rows = pd.DataFrame({"user": ["ann", "ann"], "item": ["a", "b"], "rating": [5, 1]})
            >>> kc.KnowledgeGraph.from_tables(rows, min_rating=4).history("ann")
            ['a']
        """
        from kgcausal.graph.build import build_graph, named_tables

        if (interactions is None) == (train is None):
            raise DataError("give either an interactions table or a train table")
        tables = {
            "interactions": interactions,
            "train": train,
            "valid": valid,
            "test": test,
            "left_out": left_out,
            "attributes": attributes,
            "triples": triples,
            "items": items,
            "users": users,
            "friends": friends,
            "features": features,
        }
        return build_graph(named_tables(tables), min_rating, day_first=day_first)

    @cached_property
    def test(self) -> pd.DataFrame:
        """Each positive pair of the test rows once."""
        log = self.test_log
        users, items = (log[kind].cat.codes.to_numpy() for kind in ("user", "item"))
        return log.take(self.positives.rows(users, items, log)).reset_index(drop=True)

    @property
    def repeats(self) -> bool:
        """Whether lists may hold what a user has had and liked."""
        return self.unrepeatable is not None

    @property
    def excluded(self) -> Edges:
        """What lists leave out."""
        return self.seen if self.unrepeatable is None else self.unrepeatable

    def with_repeats(self, repeats: bool = True) -> KnowledgeGraph:
        """A copy whose lists may, or may not, hold items again. Disliked ones stay out."""
        if repeats == self.repeats:
            return self
        liked = self.train.pairs_with(self.valid).matrix
        others = Edges.bare(without(self.seen.matrix, liked))
        return replace(self, unrepeatable=others if repeats else None)

    def with_valid_in_train(self) -> KnowledgeGraph:
        """A copy whose histories go on through the valid rows."""
        log = Log.joined([self.train.log, self.valid.log], self.users, self.items)
        merged = replace(self.without_valid(), train=Interactions.in_log(log, self.positives))
        return merged.with_repeats(False).with_repeats(self.repeats)

    def without_valid(self) -> KnowledgeGraph:
        """Lists still leave their items out."""
        none = self.valid.log.select(np.zeros(len(self.valid.log), dtype=bool))
        return replace(self, valid=Interactions.in_log(none, self.positives))

    def with_negatives(self) -> KnowledgeGraph:
        """A copy in which rows without a click count too, for methods that learn from them."""
        if self.positives.flag is None:
            return self
        positives = replace(self.positives, flag=None)
        train, valid = (Interactions.in_log(e.log, positives) for e in (self.train, self.valid))
        return replace(self, train=train, valid=valid, positives=positives)

    def tables(self) -> dict[str, Any]:
        """The graph as DataFrames.

        Returns:
            The tables, keyed as `from_tables` takes them.

        Examples:
            >>> len(kc.KnowledgeGraph.from_tables(**graph.tables()).items)
            300
        """
        from kgcausal.graph.unbuild import tables_of

        return tables_of(self)

    def to_scipy(self) -> csr_array:
        """The training rows as a sparse matrix.

        Returns:
            Ones, with a row for each of `users` and a column for each of `items`.

        Examples:
            >>> graph.to_scipy().shape
            (500, 300)
        """
        return self.train.matrix.copy()

    def to_pyg(self) -> HeteroData:
        """The graph for PyTorch Geometric. See docs/interop.md.

        Returns:
            A HeteroData, which `kgcausal.from_pyg` reads back.

        Examples:
            >>> graph.to_pyg()["item"].num_nodes
            300
        """
        from kgcausal.io.interop.pyg import to_pyg

        return to_pyg(self)

    def to_networkx(self) -> networkx.MultiDiGraph:
        """The graph for NetworkX. See docs/interop.md.

        Returns:
            A directed multigraph, which `kgcausal.from_networkx` reads back.

        Examples:
            >>> graph.to_networkx().is_directed()
            True
        """
        from kgcausal.io.interop.networkx import to_networkx

        return to_networkx(self)

    def to_rdflib(self) -> rdflib.Graph:
        """The graph as RDF. See docs/rdf.md.

        Returns:
            An rdflib graph, which `kgcausal.from_rdflib` reads back.

        Examples:
            >>> rows = pd.DataFrame({"user": ["ann"], "item": ["a"]})
            >>> len(kc.KnowledgeGraph.from_tables(rows).to_rdflib()) > 0
            True
        """
        from kgcausal.io.rdf.export import to_rdflib

        return to_rdflib(self)

    def save_rdf(self, path: str | PathLike[str]) -> None:
        """Write the graph as RDF, which `kgcausal.load` reads back.

        Args:
            path: A .ttl, .nt, .nq, .rdf or .jsonld file.

        Examples:
            >>> graph.save_rdf("films.nt")
        """
        from kgcausal.io.rdf.export import save_rdf

        save_rdf(self, path)

    def __repr__(self) -> str:
        return (
            f"KnowledgeGraph({len(self.users):,} users, {len(self.items):,} items, "
            f"{len(self.train):,} training rows, {len(self.item_attributes):,} attribute rows)"
        )

    def edges(self, edge_type: EdgeType) -> Edges:
        return getattr(self, edge_type.field)

    def sources(self, edge_type: EdgeType) -> IdMap:
        """The nodes that edges of this type start from."""
        if edge_type is EdgeType.FACTS:
            return self.attributes.values
        return (
            self.users
            if edge_type in (EdgeType.INTERACTIONS, EdgeType.USER_ATTRIBUTES)
            else self.items
        )

    def vocabulary(self, edge_type: EdgeType) -> AttributeMap:
        """The attributes that edges of this type lead to."""
        return self.user_vocabulary if edge_type is EdgeType.USER_ATTRIBUTES else self.attributes

    def title(self, item: Id) -> str:
        """What explanations call an item.

        Args:
            item: The item's id.

        Returns:
            Its title, or without one its id.

        Examples:
            >>> graph.title("1") != "1"
            True
        """
        return self.titles[self.items.position(item)]

    def history(self, user: Id) -> list[str]:
        """What a user has liked.

        Args:
            user: The user's id.

        Returns:
            The ids of the items in their training rows.

        Examples:
            >>> set(graph.history("7")) <= set(graph.items)
            True
        """
        return [self.items[item] for item in self.train.of(self.users.position(user))]

    def attributes_of(self, item: Id) -> list[tuple[str, str]]:
        """What is known of an item.

        Args:
            item: The item's id.

        Returns:
            Its (relation, value) pairs.

        Examples:
            >>> "genre" in dict(graph.attributes_of("1"))
            True
        """
        return [self.attributes[a] for a in self.item_attributes.of(self.items.position(item))]

    def has_modality(self, name: str) -> Bools:
        """For each item, whether it has these features."""
        return self.modalities.matrix[:, self.modality_names.position(name)].toarray() > 0

    def edit(self, edits: Edits) -> KnowledgeGraph:
        """Apply edits in order. Ids keep their positions.

        Args:
            edits: One edit or several, each an `Edit` or a dict as `Edit.from_dict` takes it.

        Returns:
            An edited copy.

        Examples:
            >>> edits = [{"op": "remove", "user": "7", "item": item} for item in graph.history("7")]
            >>> graph.edit(edits).history("7")
            []
        """
        graph = self.changed(resolve(self, edits := parse_edits(edits)))
        timed = [one for one in edits if isinstance(one, InteractionEdit) and one.timestamp]
        return graph._dated(timed) if timed else graph

    def _dated(self, additions: Sequence[InteractionEdit]) -> KnowledgeGraph:
        """With these added rows moved from the ends of their users' logs to their own times."""
        log = self.train.log
        if TIME not in log.data:
            raise EditError(f"cannot apply {additions[0].to_dict()}: the log has no timestamps")
        given = cells.times_given([one.timestamp for one in additions], TIME)
        places = np.arange(len(log))
        for number, edit in enumerate(additions):
            user, item = self.users.position(edit.user), self.items.position(edit.item)
            places[log.starts[user] + np.flatnonzero(log.of(user) == item)] = len(log) + number
        data = log.data.assign(**{TIME: times.joined([log.data[TIME], given]).array[places]})
        log = Log.build(log.sources, log.targets, data, self.users, self.items)
        return replace(self, train=Interactions(self.train.matrix, self.train.data, log))

    def changed(self, changes: Ints) -> KnowledgeGraph:
        """`edit` for changes that are already resolved."""
        signs = net_signs(changes)
        edges = {
            edge_type.field: self.edges(edge_type).changed(signs[edge_type]) for edge_type in signs
        }
        if added := {pair: 1 for pair, s in signs.get(EdgeType.INTERACTIONS, {}).items() if s > 0}:
            edges["seen"] = self.seen.changed(added)
        return replace(self, **edges)  # type: ignore[arg-type]

    def without_rows(self, removed: Bools) -> KnowledgeGraph:
        """`edit` for the removal of many training pairs, with a value for each."""
        return replace(self, train=self.train.select(~removed))

    def without_test(self) -> KnowledgeGraph:
        return replace(self, test_log=self.test_log.iloc[:0])

    def split_random(self, valid: float = 0.1, test: float = 0.1, seed: int = 0) -> KnowledgeGraph:
        """Hold out some of each user's items at random. Every user keeps a training row.

        Args:
            valid, test: The shares to hold out.
            seed: For the draw.

        Returns:
            A copy with valid and test rows.

        Examples:
            >>> len(kc.KnowledgeGraph.from_tables(**world.tables).split_random(valid=0).valid)
            0
        """
        pairs = self.with_negatives().train
        parts = splits.at_random(pairs, valid, test, np.random.default_rng(seed))
        return self.with_parts(pairs.for_rows(parts))

    def split_by_time(
        self,
        valid: float | None = None,
        test: float | None = None,
        per_user: bool = False,
        seed: int = 0,
        *,
        at: object = None,
    ) -> KnowledgeGraph:
        """Hold out the latest rows.

        Args:
            valid, test: The shares to hold out: a tenth each. With `at`, `valid` is a share of the
                earlier rows, and by default there are none.
            per_user: Whether they are the latest of each user, or of all.
            seed: Orders rows that have the same time.
            at: A date, or a number as in the timestamps. The rows from then on are the test rows.

        Returns:
            A copy with valid and test rows.

        Examples:
            >>> rows = pd.DataFrame({"user": "ann", "item": [*"abcd"], "timestamp": [4, 3, 2, 1]})
            >>> kc.KnowledgeGraph.from_tables(rows).split_by_time(at=4).test["item"].tolist()
            ['a']
        """
        log, rng = self.train.log, np.random.default_rng(seed)
        counted = self.positives.rated_high(log.data)
        if at is None:
            valid, test = (0.1 if share is None else share for share in (valid, test))
            return self.with_parts(splits.by_time(log, valid, test, per_user, rng, counted))
        if test is not None or per_user:
            raise DataError("at= settles the test rows for all users: leave out test and per_user")
        return self.with_parts(splits.at_time(log, at, valid or 0.0, rng, counted))

    def split_last(self, valid: int = 1, test: int = 1, seed: int = 0) -> KnowledgeGraph:
        """Hold out each user's last row for test, and the one before for valid.

        Only positive rows are counted, and every user keeps one to train on.

        Args:
            valid, test: How many rows of each user to hold out.
            seed: Orders rows that have the same time.

        Returns:
            A copy with valid and test rows.

        Examples:
            >>> rows = pd.DataFrame({"user": "ann", "item": [*"abcd"], "timestamp": [4, 3, 2, 1]})
            >>> kc.KnowledgeGraph.from_tables(rows).split_last().history("ann")
            ['c', 'd']
        """
        if not all(isinstance(count, Integral) and count >= 0 for count in (valid, test)):
            raise DataError(f"valid and test are numbers of rows, not {valid}, {test}")
        log, rng = self.train.log, np.random.default_rng(seed)
        return self.with_parts(splits.last(log, valid, test, rng, self.positives.passes(log.data)))

    def split_skewed(self, valid: float = 0.1, test: float = 0.1, seed: int = 0) -> KnowledgeGraph:
        """Hold out about equally many rows of every item, so that popularity earns nothing.

        Args:
            valid, test: The shares to hold out.
            seed: For the draw.

        Returns:
            A copy with valid and test rows.

        Examples:
            >>> len(kc.KnowledgeGraph.from_tables(**world.tables).split_skewed().test) > 0
            True
        """
        pairs = self.with_negatives().train
        parts = splits.skewed(pairs, valid, test, np.random.default_rng(seed))
        return self.with_parts(pairs.for_rows(parts))

    def with_parts(self, parts: Ints) -> KnowledgeGraph:
        """Move rows of the training log to valid and test. A part that gets none stays as it is."""

        def moved(part: int, name: str, taken: int) -> Log | None:
            if not (parts == part).any():
                return None
            if taken:
                raise DataError(f"the graph already has {name} rows: split it with {name}=0")
            return self.train.log.select(parts == part)

        to_valid = moved(splits.VALID, "valid", len(self.valid))
        to_test = moved(splits.TEST, "test", len(self.test))
        train = Interactions.in_log(self.train.log.select(parts == splits.TRAIN), self.positives)
        valid = self.valid if to_valid is None else Interactions.in_log(to_valid, self.positives)
        graph = replace(self, train=train, valid=valid, unrepeatable=None)
        if to_test is None:
            return graph.with_repeats(self.repeats)
        others = Edges.bare(without(self.seen.matrix, self.train.logged.matrix))
        seen = train.logged.pairs_with(valid.logged).pairs_with(others)
        test_log = to_test.table(self.users, self.items)
        return replace(graph, seen=seen, test_log=test_log).with_repeats(self.repeats)
