"""Worlds for the graph-aware deconfounders, each with a confounder that can be switched off."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from kgcausal.datasets.worlds import CONTEXT, FAME, TASTE, TEST_ROWS, Films, Study
from kgcausal.graph import KnowledgeGraph


def simulate_circles(
    users: int = 800, items: int = 400, seed: int = 0, random_rows: int = 0
) -> Study:
    """For DENC. Each circle of friends champions some films: its members both see those far more
    often and rate them higher. Test rows are ratings of films at random, as are `random_rows`
    more training rows for each user.

    Args:
        users, items: How many.
        seed: For all draws.
        random_rows: For each user.

    Returns:
        A confounded and an unconfounded log, with the same test rows.

    Examples:
        >>> len(kc.datasets.simulate_circles(users=50, items=120).unconfounded.users)
        50
    """
    films = Films(users, items, seed)
    rng, circles = films.rng, 8
    circle = rng.integers(circles, size=users)
    championed = circle[:, None] == rng.integers(circles, size=items)
    ratings = 2.4 + 0.5 * films.matches + 0.5 * films.fame + 1.0 * championed
    ratings += rng.normal(0, 0.3, (users, 1)) + rng.normal(0, 0.6, ratings.shape)
    ratings = ratings.round().clip(1, 5)
    kinship = 4.5 * (circle[:, None] == circle) - 1e3 * np.eye(users)
    friends = films.rows(films.draw(kinship, 6)).rename(columns={"item": "friend"})
    test = films.draw(np.zeros(ratings.shape), 2 * TEST_ROWS)
    held_out, graphs = films.rows(test, rating=ratings), []
    for pull in (3.5, 0.0):
        odds = pull * championed
        log = films.draw(odds, 25, test)
        # By the usual approximation for drawing without replacement.
        chances = 1 - (1 - softmax(odds, axis=1)) ** 28
        rows = films.rows(log, rating=ratings, propensity=chances).assign(random=0)
        if random_rows:
            more = films.draw(0 * odds, random_rows, test, log)
            rows = pd.concat([rows, films.rows(more, rating=ratings).assign(random=1)])
        graphs.append(films.graph(rows, held_out, friends=friends))
    return Study(graphs[0], graphs[1])


def simulate_contexts(users: int = 800, items: int = 400, seed: int = 0) -> Study:
    """For CaDSI. Each user's service pushes one CONTEXT's films, which nobody likes for that.
    Test rows are choices with no push.

    Args:
        users, items: How many.
        seed: For all draws.

    Returns:
        A confounded and an unconfounded log, with the same test rows.

    Examples:
        >>> len(kc.datasets.simulate_contexts(users=50, items=120).unconfounded.users)
        50
    """
    films = Films(users, items, seed)
    catalogues = films.held[CONTEXT].to_numpy().T
    pushed = catalogues[films.rng.integers(len(catalogues), size=users)]
    test = films.draw(films.appeal, TEST_ROWS)
    logs = (films.draw(films.appeal + push * pushed, 25, test) for push in (2.5, 0.0))
    return Study(*(films.graph(films.rows(log), films.rows(test)) for log in logs))


def simulate_slates(users: int = 1200, items: int = 400, seed: int = 0) -> Study:
    """For HINpolicy. A logging policy favours some films, and for each user one CONTEXT, whatever
    their appeal. The unconfounded log shows films at random. `value` is the fair test,
    since lists leave out whatever was shown.

    Args:
        users, items: How many.
        seed: For all draws.

    Returns:
        A confounded and an unconfounded log, with the same test rows.

    Examples:
        >>> len(kc.datasets.simulate_slates(users=50, items=120).unconfounded.users)
        50
    """
    films = Films(users, items, seed)
    rng, catalogues = films.rng, films.held[CONTEXT].to_numpy().T
    favour = rng.normal(0, 1.2, items) + 1.5 * catalogues[rng.integers(len(catalogues), size=users)]
    truth = expit(1.5 * films.appeal - 3)
    clicks = 1.0 * (rng.random(truth.shape) < truth)
    test = films.draw(np.log(truth), TEST_ROWS)
    graphs = []
    for odds in (favour, 0 * favour):
        # Each film is shown or not by itself, so that its propensity is exact.
        chances = (items / 6 * softmax(odds, axis=1)).clip(0.01, 0.9)
        shown = rng.random(odds.shape) < chances
        log = films.where(shown, click=clicks, propensity=chances)
        graphs.append(films.graph(log, films.rows(test)))
    return Study(graphs[0], graphs[1], films.frame(truth))


@dataclass(frozen=True)
class Drift:
    """`before` has the test rows, which follow `new_rows` in time."""

    before: KnowledgeGraph
    new_rows: pd.DataFrame
    unconfounded: KnowledgeGraph  # as many rows as both have, all from the present


def simulate_drift(users: int = 800, items: int = 400, seed: int = 0, drifts: bool = True) -> Drift:
    """For CIGC. Time is the confounder: fashions change, and so do half of the users' tastes.
    Four fifths of the users have new rows.

    Args:
        users, items: How many.
        seed: For all draws.
        drifts: False keeps the present like the past.

    Returns:
        The past, the new rows, and a log wholly from the present.

    Examples:
        >>> len(kc.datasets.simulate_drift(users=50, items=120).unconfounded.users)
        50
    """
    films = Films(users, items, seed)
    rng, past = films.rng, films.appeal
    changed = np.where(rng.random(users) < 0.5, rng.permutation(users), np.arange(users))
    present = TASTE * films.matches[changed] + 0.5 * films.fame + rng.normal(0, FAME, items)
    present = present if drifts else past
    test = films.draw(present, TEST_ROWS)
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
