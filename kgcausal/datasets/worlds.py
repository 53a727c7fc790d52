"""What the simulated studies share: films with known tastes, and ways to log choices."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kgcausal.base.arrays import Bools, Floats, Ints
from kgcausal.datasets.films import simulate_films
from kgcausal.graph import KnowledgeGraph

CONTEXT = "distributor"
TASTE, FAME = 1.5, 0.6
TEST_ROWS = 8


@dataclass(frozen=True)
class Study:
    """Two logs of the same size, with the same test rows."""

    confounded: KnowledgeGraph
    unconfounded: KnowledgeGraph
    truth: pd.DataFrame | None = None  # what recommending each item to each user is worth

    def value(self, score: Callable[[pd.DataFrame], Floats], k: int = 10) -> float:
        """The true worth of each user's top k of all items, by `model.predict`."""
        assert self.truth is not None
        truth = self.truth
        pairs = pd.MultiIndex.from_product(truth.axes, names=["user", "item"]).to_frame(index=False)
        best = np.argsort(-score(pairs).reshape(truth.shape), axis=1)[:, :k]
        return float(np.take_along_axis(truth.to_numpy(), best, axis=1).mean())


class Films:
    """Films and tastes as in `simulate_films`, with dense matrices of users x items."""

    def __init__(self, users: int, items: int, seed: int) -> None:
        world = simulate_films(users, items, seed)
        self.rng = np.random.default_rng([seed, 1])
        self.tables = {name: world.tables[name] for name in ("attributes", "items", "users")}
        self.held = pd.crosstab(
            world.tables["attributes"]["item"],
            [world.tables["attributes"][c] for c in ("relation", "value")],
        )
        likes = [self.held.columns.isin(world.likes[str(user + 1)]) for user in range(users)]
        self.matches = np.array(likes) @ self.held.to_numpy().T
        self.fame = self.rng.normal(0, FAME, items)
        self.appeal = TASTE * self.matches + self.fame

    def draw(self, odds: Floats, count: int, *barred: Ints) -> Ints:
        """For each user, so many items from softmax(odds), none of them barred."""
        noisy = odds + self.rng.gumbel(size=odds.shape)
        for items in barred:
            np.put_along_axis(noisy, items, -np.inf, axis=1)
        return np.argsort(-noisy, axis=1)[:, :count]

    def rows(self, items: Ints, **columns: Floats) -> pd.DataFrame:
        """`columns` are matrices, from which each row takes its cell."""
        users = np.repeat(np.arange(len(items)), items.shape[1])
        cells = {name: values[users, items.ravel()] for name, values in columns.items()}
        return pd.DataFrame({"user": users + 1, "item": items.ravel() + 1, **cells})

    def frame(self, truth: Floats) -> pd.DataFrame:
        return pd.DataFrame(truth, range(1, len(truth) + 1), range(1, truth.shape[1] + 1))

    def where(self, cells: Bools, **columns: Floats) -> pd.DataFrame:
        everything = np.tile(np.arange(cells.shape[1]), (len(cells), 1))
        return self.rows(everything, **columns)[cells.ravel()]

    def graph(self, rows: pd.DataFrame, test: pd.DataFrame, **more: Any) -> KnowledgeGraph:
        graph = KnowledgeGraph.from_tables(rows, test=test, **self.tables, **more)
        return graph.split_random(0.1, 0.0)
