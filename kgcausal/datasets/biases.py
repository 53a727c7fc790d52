"""Worlds for the methods against popularity, exposure, position and clickbait."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from kgcausal.base.arrays import Ints
from kgcausal.datasets.worlds import CONTEXT, TEST_ROWS, Films, Study
from kgcausal.graph.unbuild import feature_table


def simulate_fads(
    users: int = 1000, items: int = 400, seed: int = 0, lasting: bool = True
) -> Study:
    """Exposure follows passing fads, and with `lasting` also prominence and circles of friends.
    `value` is the chance of a choice if all were seen; the test rows are the next clicks.

    Args:
        users, items: How many.
        seed: For all draws.
        lasting: Whether prominence and friends steer exposure too.

    Returns:
        A confounded and an unconfounded log, with the same test rows.

    Examples:
        >>> len(kc.datasets.simulate_fads(users=50, items=120).unconfounded.users)
        50
    """
    films = Films(users, items, seed)
    rng, periods, circles = films.rng, 12, 8
    fads = np.zeros((periods + 1, items))
    for period in range(periods + 1):
        fads[period] = 0.85 * fads[period - 1] + rng.normal(0, 0.6, items)
    circle = rng.integers(circles, size=users)
    steady = rng.normal(0, 0.9, items) + 1.5 * (
        circle[:, None] == rng.integers(circles, size=items)
    )
    friends = films.rows(films.draw(4.5 * (circle[:, None] == circle) - 1e3 * np.eye(users), 6))
    graphs = []
    for pull in (1.0, 0.0):
        chosen: list[Ints] = []
        for fad in fads:
            chosen.append(films.draw(films.appeal + pull * (lasting * steady + fad), 3, *chosen))
        rows = [films.rows(picks).assign(timestamp=period) for period, picks in enumerate(chosen)]
        graphs.append(
            films.graph(
                pd.concat(rows[:-1]), rows[-1], friends=friends.rename(columns={"item": "friend"})
            )
        )
    return Study(graphs[0], graphs[1], films.frame(items * softmax(films.appeal, axis=1)))


def simulate_bubbles(users: int = 800, items: int = 400, seed: int = 0) -> Study:
    """For DecRS. Half of the users spent the first half of their time in one CONTEXT's films, and
    have left it. Test rows are choices with no such pull.

    Args:
        users, items: How many.
        seed: For all draws.

    Returns:
        A confounded and an unconfounded log, with the same test rows.

    Examples:
        >>> len(kc.datasets.simulate_bubbles(users=50, items=120).unconfounded.users)
        50
    """
    films = Films(users, items, seed)
    catalogues = films.held[CONTEXT].to_numpy().T
    bubbles = (
        catalogues[films.rng.integers(len(catalogues), size=users)]
        * (np.arange(users) % 2)[:, None]
    )
    test, graphs = films.draw(films.appeal, TEST_ROWS), []
    for pull in (4.0, 0.0):
        early = films.draw(films.appeal + pull * bubbles, 14, test)
        halves = early, films.draw(films.appeal, 14, test, early)
        rows = pd.concat(
            films.rows(half).assign(timestamp=time) for time, half in enumerate(halves)
        )
        graphs.append(films.graph(rows, films.rows(test)))
    return Study(graphs[0], graphs[1])


def simulate_positions(users: int = 1200, items: int = 300, seed: int = 0) -> Study:
    """For PAL. Lower positions are seen less, and some films are put on top whatever their appeal.
    `value` is the chance of a click once seen.

    Args:
        users, items: How many.
        seed: For all draws.

    Returns:
        A confounded and an unconfounded log, with the same test rows.

    Examples:
        >>> len(kc.datasets.simulate_positions(users=50, items=120).unconfounded.users)
        50
    """
    films = Films(users, items, seed)
    rng, truth = films.rng, expit(1.5 * films.appeal - 2)
    shown, test, graphs = films.draw(0 * truth, 80), films.draw(np.log(truth), TEST_ROWS), []
    for pull in (2.0, 0.0):
        prominence = (pull * rng.normal(size=items))[shown] + rng.gumbel(size=shown.shape)
        rows = films.rows(shown, chance=truth)
        rows["position"] = (-prominence).argsort(axis=1).argsort(axis=1).ravel() // 8 + 1
        rows["click"] = 1.0 * (rng.random(len(rows)) < rows.pop("chance") / rows["position"])
        graphs.append(films.graph(rows, films.rows(test)))
    return Study(graphs[0], graphs[1], films.frame(truth))


def simulate_uplift(users: int = 1200, items: int = 300, seed: int = 0) -> Study:
    """For DLCE. Famous films are bought anyway, and are recommended most. `value` is the chance of
    a purchase that recommending adds.

    Args:
        users, items: How many.
        seed: For all draws.

    Returns:
        A confounded and an unconfounded log, with the same test rows.

    Examples:
        >>> len(kc.datasets.simulate_uplift(users=50, items=120).unconfounded.users)
        50
    """
    films = Films(users, items, seed)
    rng, famous = films.rng, films.fame > np.quantile(films.fame, 0.8)
    keen = expit(2 * films.matches - 3)
    anyway, if_recommended = keen * np.where(famous, 0.9, 0.1), keen * np.where(famous, 0.92, 0.7)
    test, graphs = films.draw(np.log(if_recommended), TEST_ROWS), []
    for chances in (np.where(famous, 0.6, 0.25), np.full(items, 0.3)):
        recommended = rng.random(keen.shape) < chances
        bought = rng.random(keen.shape) < np.where(recommended, if_recommended, anyway)
        rows = films.where(bought, recommended=1.0 * recommended, propensity=chances + 0 * keen)
        graphs.append(films.graph(rows, films.rows(test)))
    return Study(graphs[0], graphs[1], films.frame(if_recommended - anyway))


def simulate_clickbait(users: int = 800, items: int = 400, seed: int = 0) -> Study:
    """For CR and HCR. The `cover` draws clicks, the `content` decides likes, and hidden hype makes
    some films both clicked and liked for now. `value` is the chance of a like without hype.

    Args:
        users, items: How many.
        seed: For all draws.

    Returns:
        A confounded and an unconfounded log, with the same test rows.

    Examples:
        >>> len(kc.datasets.simulate_clickbait(users=50, items=120).unconfounded.users)
        50
    """
    films = Films(users, items, seed)
    rng, causes = films.rng, films.held[["genre", "setting", "theme"]].to_numpy()
    covers = np.eye(8)[rng.integers(8, size=items)]
    lure = covers.T[rng.integers(8, size=users)] + 0.5 * covers[:, :2].sum(axis=1)
    truth, hype = expit(2 * films.matches - 2.5), rng.random(items) < 0.2
    features = {
        name: feature_table(range(1, items + 1), values + rng.normal(0, 0.1, values.shape))
        for name, values in (("cover", covers), ("content", causes))
    }
    test, graphs = films.draw(np.log(truth), TEST_ROWS), []
    for pull in (1.0, 0.0):
        clicks = films.draw(films.matches + pull * (2.5 * lure + 0.5 * hype), 30, test)
        likes = 1.0 * (rng.random(truth.shape) < np.maximum(truth, 0.7 * pull * hype))
        graphs.append(
            films.graph(films.rows(clicks, like=likes), films.rows(test), features=features)
        )
    return Study(graphs[0], graphs[1], films.frame(truth))
