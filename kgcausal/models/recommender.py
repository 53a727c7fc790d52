"""What every model offers, and the few hooks that a model has to fill in."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from functools import partial
from inspect import Parameter, Signature
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Floats, Ints, slices
from kgcausal.base.errors import DataError, KgcausalError, check_choice, check_count
from kgcausal.graph import EdgeType, KnowledgeGraph
from kgcausal.graph.ids import Id
from kgcausal.graph.placebo import attribute_signal
from kgcausal.graph.row_weights import RowWeight
from kgcausal.graph.schema import SCHEMAS, conform, fail_at
from kgcausal.graph.selection import Items
from kgcausal.models.applied_fix import AppliedFix
from kgcausal.models.evaluation import evaluation
from kgcausal.models.external.histories import HistoryFunction
from kgcausal.models.holdout import Holdout
from kgcausal.models.network import NEW_USER, Encoded
from kgcausal.models.ranking import (
    CELLS_AT_ONCE,
    EMPTY,
    Lists,
    leave_out,
    rank_users,
    ranked_in_shards,
    rounded,
    top_k,
)
from kgcausal.models.settings import Settings, choose_device
from kgcausal.models.similar import Similarity
from kgcausal.models.state import ModelState, Tensors
from kgcausal.models.tasks import up_to_test

TRAINING = "training"  # the part that holds the users' weights, for updates


class Recommender(ModelState, ABC):
    """What every model offers. A model is its weights and a graph, and scores follow from the two.

    Args:
        seed: On the CPU, a seed repeats exactly for the same libraries and number of threads.
        device: `cpu`, `cuda` or `cuda:N`; `auto` is CUDA where there is one.
        learning_rate, weight_decay: For AdamW.
        max_steps: The most steps that training takes.
        validate_every: The number of steps between validations.
        patience: Training stops after this many validations without a gain.

    Examples:
        >>> isinstance(model, kc.Recommender)
        True
    """

    name: ClassVar[str]
    settings_type: ClassVar[type[Settings]] = Settings
    predicts_ratings: ClassVar[bool] = False
    __signature__: ClassVar[Signature | None]

    def __init_subclass__(cls, **options: Any) -> None:
        """So that help() and notebooks show each model's own keywords and their defaults."""
        super().__init_subclass__(**options)
        defaults = {name: one.default for name, one in cls.settings_type.model_fields.items()}
        keywords = (defaults | {"device": "auto"}).items()
        shown = [Parameter(name, Parameter.KEYWORD_ONLY, default=v) for name, v in keywords]
        cls.__signature__ = Signature(shown) if cls.__init__ is Recommender.__init__ else None

    def __init__(self, /, *, device: str = "auto", **settings: Any) -> None:
        self.settings = self.settings_type.checked(settings)
        super().__init__(choose_device(device))
        self.tuned: dict[str, Any] = {}  # what training chose on validation
        self.applied_fixes: tuple[AppliedFix, ...] = ()
        self.attribute_signal: dict[str, Any] | None = None  # the placebo test, at training

    @property
    @abstractmethod
    def responds_to(self) -> frozenset[EdgeType]:
        """The types of edge that the scores depend on."""

    @abstractmethod
    def _train(self, graph: KnowledgeGraph, user_weights: Floats) -> tuple[Tensors, dict[str, Any]]:
        """The weights, and what was tuned. The graph comes without its test rows."""

    def trained_as_tuned(self, graph: KnowledgeGraph, user_weights: Floats) -> Tensors:
        """Weights for another graph. By default, a tuned value is the setting of its name."""
        model, known = copy.copy(self), self.tuned.keys() & type(self.settings).model_fields
        model.settings = self.settings.model_copy(update={name: self.tuned[name] for name in known})
        return model._train(graph, user_weights)[0]

    def before_valid(self) -> Self:
        """The model without anything that it has taken from the valid rows but its tuning."""
        return self

    @abstractmethod
    def score_users(self, users: Ints) -> Tensor:
        """A new float64 tensor with these users' scores for all items, by position."""

    @property
    def structure(self) -> Encoded | HistoryFunction | None:
        """What the model declares of how it scores. That alone picks the scorer of its edits."""
        return None

    @property
    def dot_product(self) -> Encoded | None:
        """The vectors behind its scores, if it has any."""
        return structure if isinstance(structure := self.structure, Encoded) else None

    @property
    def histories(self) -> csr_array:
        """How much each training pair counts in its user's vector."""
        return self.graph.train.matrix

    @property
    def reads_order(self) -> bool:
        """Whether a row counts for more by being recent."""
        return "strength_values" in self.weights

    def _prepared(self, graph: KnowledgeGraph) -> KnowledgeGraph:
        """The graph that the model trains on and serves from, with the same ids."""
        return graph

    def score_history(self, items: Ints) -> Tensor:
        """Scores for a user who is not in the graph, as one row. The items may repeat."""
        raise KgcausalError(f"{self.name} cannot recommend for a new user")

    def _score_weighted(self, items: Ints, weights: Floats) -> Tensor:
        raise KgcausalError(f"{self!r} reads no weights of rows")

    @property
    def user_columns(self) -> tuple[str, ...]:
        """The columns of the users table that the model reads."""
        return ()

    def user_vectors(self) -> Floats | None:
        """What the model knows each user as, by position, if it has such vectors."""
        return None

    @property
    def _pairs_at_once(self) -> int:
        return CELLS_AT_ONCE // len(self.graph.items)

    def score_pairs(self, users: Ints, items: Ints) -> Tensor:
        distinct, rows = np.unique(users, return_inverse=True)
        return self.score_users(distinct)[rows, items]

    @property
    def user_weights(self) -> Floats:
        """How much each user counted in training."""
        if TRAINING not in self.parts:
            return np.ones(len(self.graph.users))
        return self.parts[TRAINING]["user_weights"].numpy()

    @property
    def fixes(self) -> tuple[str, ...]:
        """What `kgcausal.fix` has done to it, in words."""
        return tuple(map(str, self.applied_fixes))

    def fit(self, graph: KnowledgeGraph, user_weights: Floats | None = None) -> Self:
        """Train from scratch. Without valid rows, some are held out to tune on, then put back.

        Args:
            graph: The data. Its test rows play no part.
            user_weights: A positive number for each of `graph.users`: how much that user counts.

        Returns:
            This model.

        Examples:
            >>> kc.LightGCN(steps=20).fit(graph).tuned["steps"]
            20
        """
        if not isinstance(graph, KnowledgeGraph):
            raise DataError(
                f"fit takes a KnowledgeGraph, not a {type(graph).__name__}: "
                "use kgcausal.load or KnowledgeGraph.from_tables"
            )
        counts = (
            np.ones(len(graph.users)) if user_weights is None else np.asarray(user_weights, float)
        )
        if counts.shape != (len(graph.users),) or not (np.isfinite(counts) & (counts > 0)).all():
            raise KgcausalError(f"user_weights must be {len(graph.users):,} positive numbers")
        graph = self._prepared(graph)
        self.weights, self.tuned = self._train(graph.without_test(), counts / counts.mean())
        self._graph, self.parts, self.applied_fixes = graph, {}, ()
        self.filter, self._cache, self._list_cache = self.filter.on(graph), {}, {}
        if user_weights is not None:
            self.parts[TRAINING] = {"user_weights": torch.from_numpy(counts / counts.mean())}
        self.test_attributes()
        return self

    def test_attributes(self) -> None:
        """Explanations name attributes for a model that reads them, or that reads histories."""
        named = self.responds_to & {EdgeType.ITEM_ATTRIBUTES, EdgeType.INTERACTIONS}
        self.attribute_signal = attribute_signal(self.graph) if named else None

    def update(
        self,
        new_rows: pd.DataFrame | KnowledgeGraph | None = None,
        *,
        keep: float | None = None,
        share: float | None = None,
        distillation: float = 0.5,
        steps: int = 8,
        learning_rate: float = 0.03,
        **tables: pd.DataFrame | Mapping[str, pd.DataFrame],
    ) -> Self:
        """Learn from further interactions without training again, by CIGC. Only a LightGCN can.

        Args:
            new_rows: A table of interactions, or a graph from `kgcausal.load(..., addition=True)`.
            keep: What an old row counts beside a new one. By default, held-out new rows choose it.
            share: How much of the trained change is taken. It is chosen likewise.
            distillation: The share of its neighbours' steps that a node without new rows takes.
            steps, learning_rate: With `steps=0, keep=1`, the old weights serve from all rows.
            **tables: Tables as in `KnowledgeGraph.from_tables`, with the rows or alone.

        Returns:
            A new model, with this one's fixes carried over. This one stays whole.

        Examples:
            >>> model.update(pd.DataFrame({"user": ["new"], "item": ["1"]})).graph.history("new")
            ['1']
        """
        from kgcausal.debias.cigc.update import update

        options = {"keep": keep, "share": share, "distillation": distillation, "steps": steps}
        return update(self, new_rows, **options, learning_rate=learning_rate, **tables)

    def refit(self) -> Self:
        """Train on all rows, valid and test too, with the tuned choices and the fixes kept.

        Returns:
            A new model, to ship. It has no held-out rows left to be evaluated on.

        Examples:
            >>> len(model.refit().graph.train) > len(model.graph.train)
            True
        """
        from kgcausal.debias.refit import refit

        return refit(self)

    def candidate_scores(self, users: Ints) -> Tensor:
        """`score_users` under the rules."""
        return self.rules(self.score_users(users), users)

    def list_scores(self, users: Ints) -> Tensor:
        """With minus infinity for all the items that lists leave out."""
        return leave_out(self.candidate_scores(users), self.graph.excluded.matrix, users)

    def holdout(self, split: str) -> Holdout:
        """The valid or the test rows that its lists could hit."""
        rows = Holdout.test(self.graph) if split == "test" else Holdout.valid(self.graph)
        return rows.within(self.filter)

    def judged_on(self, split: str) -> Self:
        """The model as it stood when those rows began."""
        return (
            self.cached_for_lists(Recommender._earlier if split == "valid" else Recommender._later)
            or self
        )

    # These give None for the model itself, which would be a cycle in its own cache.
    def _earlier(self) -> Self | None:
        return None if (model := self.before_valid()) is self else model

    def _later(self) -> Self | None:
        return None if (graph := up_to_test(self.graph)) is self.graph else self.with_graph(graph)

    def lists(self, users: Ints, k: int) -> Lists:
        """`recommend` by position."""
        check_count("k", k)
        return self.ranked(self.graph.excluded.matrix, users, k)

    def ranked(self, seen: csr_array, users: Ints, k: int) -> Lists:
        return ranked_in_shards(partial(self._rank_shard, seen), users, k, shown=True)

    def _rank_shard(self, seen: csr_array, users: Ints, k: int) -> Lists:
        return rank_users(self.candidate_scores, seen, users, k)

    def recommend(
        self,
        users: Id | Iterable[Id] | None = None,
        k: int = 10,
        *,
        only: Items | None = None,
        exclude: Items | None = None,
        repeats: bool | None = None,
    ) -> pd.DataFrame:
        """Each user's top k. A list leaves out every item of which the user has a row outside
        `test`, so it may be shorter.

        Args:
            users: One id or several. By default, everyone.
            k: The length of a list.
            only, exclude, repeats: What it may hold, as in `with_filter`.

        Returns:
            The columns user, item, rank and score.

        Examples:
            >>> model.recommend(["7", "8"], k=2)["rank"].tolist()
            [1, 2, 1, 2]
        """
        positions = self.graph.users.select(users)
        return self.table_of(
            positions, self.with_filter(only, exclude, repeats).lists(positions, k)
        )

    def table_of(self, users: Ints, lists: Lists) -> pd.DataFrame:
        table = self._table(lists)
        owners = np.repeat(users, (lists.items != EMPTY).sum(axis=1))
        table.insert(0, "user", self.graph.users.index[owners])
        return table

    def recommend_for(
        self,
        history: Id | Iterable[Id],
        k: int = 10,
        *,
        only: Items | None = None,
        exclude: Items | None = None,
        repeats: bool | None = None,
        weights: Iterable[float] | None = None,
    ) -> pd.DataFrame:
        """The top k for a user who is not in the graph.

        Args:
            history: The ids of the items that they like, oldest first.
            k: The length of the list.
            only, exclude, repeats: As in `with_filter`. A table's users are not this one.
            weights: A number for each of those items, for a model that was trained with `weight`.

        Returns:
            The columns item, rank and score.

        Examples:
            >>> model.recommend_for(["1", "2"], k=3).shape
            (3, 3)
        """
        check_count("k", k)
        items = self.graph.items.positions(history)
        if weights is None:
            scores = self.score_history(items)
        else:
            scores = self._score_weighted(items, np.array(list(weights), dtype=float))
        if not (self.graph.repeats if repeats is None else repeats):
            scores[0, items] = -torch.inf
        rules = self.with_filter(only, exclude).rules
        return self._table(top_k(rules(scores, np.array([NEW_USER])), k))

    def similar_items(
        self,
        items: Id | Iterable[Id] | None = None,
        k: int = 10,
        *,
        only: Items | None = None,
        exclude: Items | None = None,
    ) -> pd.DataFrame:
        """The items most like each of these, by what they are and by who has them.

        Args:
            items: One id or several. By default, all.
            k: How many to give for each, at most.
            only, exclude: As in `recommend_for`.

        Returns:
            The columns item, similar, rank and score.

        Examples:
            >>> model.similar_items("1", k=3).shape
            (3, 4)
        """
        check_count("k", k)
        positions = self.graph.items.select(items)
        barred = self.with_filter(only, exclude).filter.barred(np.array([NEW_USER]))
        lists = self.cached(Similarity).nearest(positions, k, barred)
        table = self._table(lists).rename(columns={"item": "similar"})
        table.insert(
            0, "item", self.graph.items.index[positions[np.nonzero(lists.items != EMPTY)[0]]]
        )
        return table

    def shown_to(self, item: Id, k: int = 10) -> list[str]:
        """Who has an item in their list.

        Args:
            item: The item's id.
            k: The length of the lists.

        Returns:
            Those users' ids.

        Examples:
            >>> "7" in model.shown_to(model.recommend("7")["item"][0])
            True
        """
        position, users = self.graph.items.position(item), self.graph.users
        has_it = (self.lists(users.select(None), k).items == position).any(axis=1)
        return users.index[has_it].tolist()

    def _table(self, lists: Lists) -> pd.DataFrame:
        filled = lists.items != EMPTY
        return pd.DataFrame(
            {
                "item": self.graph.items.index[lists.items[filled]],
                "rank": np.nonzero(filled)[1] + 1,
                "score": lists.scores[filled],
            }
        )

    def predict(self, pairs: pd.DataFrame) -> Floats:
        """Score pairs, whether or not the user has had the item.

        Args:
            pairs: A table with the columns user and item.

        Returns:
            A score for each row.

        Examples:
            >>> model.predict(pd.DataFrame({"user": ["7", "7"], "item": ["1", "2"]})).shape
            (2,)
        """
        table = conform(pairs, SCHEMAS["interactions"], "pairs")
        users, items = self.graph.users.find(table["user"]), self.graph.items.find(table["item"])
        for column, positions in (("user", users), ("item", items)):
            if (positions < 0).any():
                fail_at(table, pd.Series(positions < 0), column, "is unknown")
        scores = np.empty(len(table))
        by_user = np.argsort(users, kind="stable")
        for chunk in slices(len(table), self._pairs_at_once):
            rows = by_user[chunk]
            pair = users[rows], items[rows]
            scores[rows] = (self.score_pairs(*pair) + self.rules.pair_bonuses(*pair)).cpu().numpy()
        return rounded(scores)

    def evaluate(
        self,
        k: int = 10,
        split: str = "test",
        *,
        repeats: bool | None = None,
        weight: RowWeight | None = None,
    ) -> dict[str, Any]:
        """Measure the lists on held-out rows, ranking all items.

        Where the valid rows are later than train, test rows are scored from histories with them.

        Args:
            k: The length of the lists.
            split: `test` or `valid`.
            repeats: As in `with_filter`. Without it, a held-out repeat is skipped.
            weight: As in `LightGCN`. A held-out row's weight is then its gain in NDCG.

        Returns:
            The mean `ndcg`, `recall`, `hit_rate` and `mrr` at `k`, over the `users` with such rows.
            Those who are only in the test rows, the `unknown_users`, score zero. The same figures
            follow for the popular list, as `popular_ndcg` and so on, with `loses_to_popular`; and
            given timestamps, for the `trending` one.

        Examples:
            >>> figures = model.evaluate()
            >>> figures["ndcg"] > figures["popular_ndcg"], figures["loses_to_popular"]
            (True, False)
        """
        check_count("k", k)
        check_choice("split", split, ("test", "valid"))
        return evaluation(self.with_repeats(repeats).judged_on(split), k, split, weight)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the weights and the graph to one file, which `kgcausal.load_model` reads.

        Args:
            path: By custom it ends in .kgc.

        Examples:
            >>> model.save("films.kgc")
        """
        from kgcausal.store import save_model

        save_model(self, path)

    def __repr__(self) -> str:
        changed = self.settings.model_dump(exclude_defaults=True)
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in changed.items())})"
