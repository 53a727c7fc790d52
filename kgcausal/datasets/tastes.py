"""Worlds in which it is easy to name the wrong attribute."""

from __future__ import annotations

from typing import Literal, get_args

import numpy as np
import pandas as pd

from kgcausal.base.errors import check_choice, check_count
from kgcausal.datasets.films import World, choices

Trap = Literal["decoys", "universal", "overlapping"]

_VALUES = {"maker": 20, "style": 20, "region": 8, "colour": 10, "size": 5}
_LIKED, _GOES_ALONG = 2.5, 0.7  # log-odds; how often a decoy follows its cause
_AWARD = ("award", "Winner")


def simulate_tastes(trap: Trap, users: int = 1000, items: int = 600, seed: int = 0) -> World:
    """Each user follows two of twenty makers. An item's region, colour and size affect nobody.

    - "decoys": most of a maker's items share one region and one colour;
    - "universal": everyone likes the attribute award Winner, which two in five items have;
    - "overlapping": users also follow two styles, and an item has up to three.

    Args:
        trap: Which of these.
        users, items: How many.
        seed: For all draws.

    Returns:
        The tables and their `graph`, with the attributes that truly drive choices.

    Examples:
        >>> len(kc.datasets.simulate_tastes("decoys", users=50, items=80).likes["1"])
        2
    """
    check_choice("trap", trap, get_args(Trap))
    check_count("users", users)
    check_count("items", items, minimum=20)
    rng, overlapping = np.random.default_rng(seed), trap == "overlapping"
    codes = {name: rng.integers(count, size=items) for name, count in _VALUES.items()}
    for name in ("region", "colour") if trap == "decoys" else ():
        usual = rng.integers(_VALUES[name], size=_VALUES["maker"])[codes["maker"]]
        codes[name] = np.where(rng.random(items) < _GOES_ALONG, usual, codes[name])
    held = {name: np.eye(count, dtype=bool)[codes[name]] for name, count in _VALUES.items()}
    for _ in range(2 * overlapping):
        held["style"][np.arange(items), rng.integers(_VALUES["style"], size=items)] = True
    liked = {
        name: rng.random((users, _VALUES[name])).argsort(axis=1) < 2
        for name in ("maker", "style")[: 1 + overlapping]
    }
    wins = (rng.random(items) < 0.4) & (trap == "universal")
    fame = rng.normal(0, 0.8, items) + 1.5 * wins

    def appeal(chunk: slice) -> np.ndarray:
        matches = sum(likes[chunk] @ held[name].T.astype(float) for name, likes in liked.items())
        return fame + _LIKED * matches

    people, chosen = choices(
        appeal, np.minimum(10 + rng.poisson(25, users), items // 2), items, rng
    )
    rows = [(item + 1, *_AWARD) for item in np.flatnonzero(wins)]
    rows += [
        (item + 1, *_named(name, code)) for name in held for item, code in np.argwhere(held[name])
    ]
    tables = {
        "interactions": pd.DataFrame({"user": people + 1, "item": chosen + 1}),
        "attributes": pd.DataFrame(rows, columns=["item", "relation", "value"]),
    }
    likes = {
        str(user + 1): frozenset(
            _named(name, code) for name in liked for code in np.flatnonzero(liked[name][user])
        )
        for user in range(users)
    }
    causes = frozenset().union(*likes.values(), [_AWARD] * bool(wins.any()))
    return World(tables, causes, likes, seed)


def _named(relation: str, code: np.integer) -> tuple[str, str]:
    return relation, f"{relation[0].upper()}{code + 1}"
