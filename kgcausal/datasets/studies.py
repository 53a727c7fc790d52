"""Worlds with a confounder that can be switched off, and test rows that it never touched."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from kgcausal.arrays import Floats, Ints
from kgcausal.datasets.films import simulate_films
from kgcausal.graph import KnowledgeGraph

CONTEXT = "distributor"
_TASTE, _FAME = 1.5, 0.6
_TEST_ROWS = 8


@dataclass(frozen=True)
class Study:
    """Two logs of the same size, with the same test rows."""

    confounded: KnowledgeGraph
    unconfounded: KnowledgeGraph
    click_chances: pd.DataFrame | None = None  # the truth, for users x items, where it is known

    def value(self, score: Callable[[pd.DataFrame], Floats], k: int = 10) -> float:
        """The true chance of a click on each user's top k of all items, by `model.predict`."""
        assert self.click_chances is not None
        truth = self.click_chances
        pairs = pd.MultiIndex.from_product(truth.axes, names=["user", "item"]).to_frame(index=False)
        best = np.argsort(-score(pairs).reshape(truth.shape), axis=1)[:, :k]
        return float(np.take_along_axis(truth.to_numpy(), best, axis=1).mean())


class _Films:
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
        self.fame = self.rng.normal(0, _FAME, items)
        self.appeal = _TASTE * self.matches + self.fame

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

    def graph(self, rows: pd.DataFrame, test: pd.DataFrame, **more: pd.DataFrame) -> KnowledgeGraph:
        graph = KnowledgeGraph.from_tables(rows, test=test, **self.tables, **more)
        return graph.split_random(0.1, 0.0)


def simulate_circles(users: int = 800, items: int = 400, seed: int = 0) -> Study:
    """For DENC. Each circle of friends champions some films: its members both see those far more
    often and rate them higher. Test rows are ratings of films at random."""
    films = _Films(users, items, seed)
    rng, circles = films.rng, 8
    circle = rng.integers(circles, size=users)
    championed = circle[:, None] == rng.integers(circles, size=items)
    ratings = 2.4 + 0.5 * films.matches + 0.5 * films.fame + 1.0 * championed
    ratings += rng.normal(0, 0.3, (users, 1)) + rng.normal(0, 0.6, ratings.shape)
    ratings = ratings.round().clip(1, 5)
    kinship = 4.5 * (circle[:, None] == circle) - 1e3 * np.eye(users)
    friends = films.rows(films.draw(kinship, 6)).rename(columns={"item": "friend"})
    test = films.draw(np.zeros(ratings.shape), 2 * _TEST_ROWS)
    logs = (films.draw(pull * championed, 25, test) for pull in (3.5, 0.0))
    held_out = films.rows(test, rating=ratings)
    return Study(
        *(films.graph(films.rows(log, rating=ratings), held_out, friends=friends) for log in logs)
    )


def simulate_contexts(users: int = 800, items: int = 400, seed: int = 0) -> Study:
    """For CaDSI. Each user's service pushes one CONTEXT's films, which nobody likes for that.
    Test rows are choices with no push."""
    films = _Films(users, items, seed)
    catalogues = films.held[CONTEXT].to_numpy().T
    pushed = catalogues[films.rng.integers(len(catalogues), size=users)]
    test = films.draw(films.appeal, _TEST_ROWS)
    logs = (films.draw(films.appeal + push * pushed, 25, test) for push in (2.5, 0.0))
    return Study(*(films.graph(films.rows(log), films.rows(test)) for log in logs))


def simulate_slates(users: int = 1200, items: int = 400, seed: int = 0) -> Study:
    """For HINpolicy. A logging policy favours some films, and for each user one CONTEXT, whatever
    their appeal. The unconfounded log shows films at random. `value` is the fair test,
    since lists leave out whatever was shown."""
    films = _Films(users, items, seed)
    rng, catalogues = films.rng, films.held[CONTEXT].to_numpy().T
    favour = rng.normal(0, 1.2, items) + 1.5 * catalogues[rng.integers(len(catalogues), size=users)]
    truth = expit(1.5 * films.appeal - 3)
    clicks = 1.0 * (rng.random(truth.shape) < truth)
    test = films.draw(np.log(truth), _TEST_ROWS)
    graphs = []
    for odds in (favour, 0 * favour):
        # Each film is shown or not by itself, so that its propensity is exact.
        chances = (items / 6 * softmax(odds, axis=1)).clip(0.01, 0.9)
        shown = rng.random(odds.shape) < chances
        everything = films.rows(
            np.tile(np.arange(items), (users, 1)), click=clicks, propensity=chances
        )
        graphs.append(films.graph(everything[shown.ravel()], films.rows(test)))
    return Study(
        graphs[0], graphs[1], pd.DataFrame(truth, range(1, users + 1), range(1, items + 1))
    )


@dataclass(frozen=True)
class Drift:
    """`before` has the test rows, which follow `new_rows` in time."""

    before: KnowledgeGraph
    new_rows: pd.DataFrame
    unconfounded: KnowledgeGraph  # as many rows as both have, all from the present


def simulate_drift(users: int = 800, items: int = 400, seed: int = 0, drifts: bool = True) -> Drift:
    """For CIGC. Time is the confounder: fashions change, and so do half of the users' tastes.
    Four fifths of the users have new rows."""
    films = _Films(users, items, seed)
    rng, past = films.rng, films.appeal
    changed = np.where(rng.random(users) < 0.5, rng.permutation(users), np.arange(users))
    present = _TASTE * films.matches[changed] + 0.5 * films.fame + rng.normal(0, _FAME, items)
    present = present if drifts else past
    test = films.draw(present, _TEST_ROWS)
    new = films.draw(present, 10, test)
    active = np.repeat(rng.random(users) < 0.8, new.shape[1])
    new_rows = films.rows(new)[active]
    old, all_present = (films.rows(films.draw(odds, 25, test, new)) for odds in (past, present))
    held_out = films.rows(test)
    return Drift(
        films.graph(old, held_out),
        new_rows,
        films.graph(pd.concat([all_present, new_rows]), held_out),
    )
