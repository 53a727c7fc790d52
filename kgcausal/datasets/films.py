"""A world of made-up films, where it is known why each user watches what they watch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Literal, get_args

import numpy as np
import pandas as pd

from kgcausal.base.arrays import Floats, Ints, slices
from kgcausal.base.errors import check_choice, check_count
from kgcausal.graph import KnowledgeGraph

_CAUSES = {
    "genre": "Comedy Drama Thriller Horror Romance Western Musical Fantasy Mystery Adventure "
    "Animation Documentary",
    "setting": "Space Desert Ocean Jungle Arctic Castle Harbour Circus Prison Farm Railway "
    "Hospital School Mountains",
    "theme": "Revenge Friendship Survival Betrayal Ambition Family Justice Exile Memory Rivalry "
    "Courage Greed Freedom Grief",
}
_DECOYS = {
    "poster colour": "Red Orange Yellow Green Teal Blue Violet Pink Brown Grey Black White",
    "release month": "January February March April May June July August September October "
    "November December",
    "distributor": "Acorn Beacon Comet Delta Ember Fjord Gable Heron Indigo Juniper Kestrel "
    "Lantern Meadow Nimbus",
}
_ADJECTIVES = (
    "Silent Broken Golden Hidden Last Distant Burning Frozen Hollow Restless Crooked Gentle "
    "Midnight Paper Iron Velvet Wandering Second Endless Borrowed Bitter Shining Narrow Secret"
)
_NOUNS = (
    "River Crown Garden Letter Mirror Voyage Promise Shadow Bridge Winter Island Signal Orchard "
    "Compass Window Storm Harvest Tower Parade Echo Anchor Feather Staircase Clock Valley"
)
_BADGES = "Subtitled Restored Widescreen Dubbed Uncut Monochrome Silent Anthology"
PLANTED = ("badge", "Festival")
Planted = Literal["exposure", "quality", "fame", "minority", "nothing"]

_TASTE = 2.2  # the log-odds that one liked attribute adds
_FAME = 0.8  # the spread of the log-odds that no attribute accounts for
_FEW_ROWS = 5
_OWN_FAME = 2.0  # times that, where each group has its own


@dataclass(frozen=True)
class World:
    tables: dict[str, pd.DataFrame]
    causes: frozenset[tuple[str, str]]  # the attributes that drive choices; the others are decoys
    likes: dict[str, frozenset[tuple[str, str]]]  # the attributes that each user seeks out
    seed: int

    @cached_property
    def graph(self) -> KnowledgeGraph:
        """Split 80/10/10 at random."""
        return KnowledgeGraph.from_tables(**self.tables).split_random(seed=self.seed)


def simulate_films(
    users: int = 800, items: int = 500, seed: int = 0, planted: Planted | None = None
) -> World:
    """Each user likes one genre, one setting and one theme, and picks films that have them.

    Poster colour, release month and distributor are decoys: they affect nobody. Occasional
    viewers have shorter histories than regular ones, so they are served worse. Gender has no
    effect.

    `planted` adds the relation `provider`, the attribute PLANTED and decoy badges, and one of:
    - "exposure": everyone likes PLANTED, and mostly Major films have it;
    - "quality": only men seek PLANTED out, which makes their choices easier to predict;
    - "fame": Major films are more popular, for no reason that an attribute shows;
    - "minority": one user in five is a woman, and they have few rows, and famous films of their
      own;
    - "nothing": none of these has any effect.

    Args:
        users, items: How many.
        seed: For all draws.
        planted: The unfairness to plant, if any.

    Returns:
        The tables and their `graph`, with the attributes that truly drive choices.

    Examples:
        >>> len(kc.datasets.simulate_films(users=50, items=40).graph.items)
        40
    """
    check_count("users", users)
    check_count("items", items, minimum=20)
    rng = np.random.default_rng(seed)
    values = {relation: names.split() for relation, names in (_CAUSES | _DECOYS).items()}
    of_items = {
        relation: rng.integers(len(names), size=items) for relation, names in values.items()
    }
    liked = {relation: rng.integers(len(values[relation]), size=users) for relation in _CAUSES}
    fame = rng.normal(0, _FAME, items)
    regular = rng.random(users) < 0.6
    sizes = np.minimum(8 + rng.poisson(np.where(regular, 40, 8)), items // 2)

    genders = rng.choice(["F", "M"], users)
    extras, has_it, keenness = [], np.zeros(items, dtype=bool), np.zeros(users)
    if planted is not None:
        check_choice("planted", planted, get_args(Planted))
        major = rng.random(items) < 0.4
        has_it = rng.random(items) < (np.where(major, 0.5, 0.03) if planted == "exposure" else 0.08)
        fame += major * (planted == "fame")
        keenness += 2.0 * (planted == "exposure") + 4.0 * (planted == "quality") * (genders == "M")
        holders = {
            PLANTED: has_it,
            ("provider", "Major"): major,
            ("provider", "Independent"): ~major,
        }
        holders |= {("badge", name): rng.random(items) < 0.15 for name in _BADGES.split()}
        extras = [
            pd.DataFrame({"item": np.flatnonzero(held) + 1, "relation": relation, "value": value})
            for (relation, value), held in holders.items()
        ]

    fames = np.stack([fame, fame])
    if planted == "minority":
        genders, fames = (
            rng.choice(["F", "M"], users, p=[0.2, 0.8]),
            _OWN_FAME * np.stack([fame, rng.permutation(fame)]),
        )
        sizes = np.where(genders == "F", np.minimum(sizes, _FEW_ROWS), sizes)

    def appeal(chunk: slice) -> Floats:
        matches = sum(liked[name][chunk, None] == of_items[name] for name in _CAUSES)
        own = fames[(genders[chunk] == "F").astype(int)]
        return own + _TASTE * np.asarray(matches) + keenness[chunk, None] * has_it

    viewers, films = choices(appeal, sizes, items, rng)
    ids = np.arange(1, max(users, items) + 1)
    attributes = [
        pd.DataFrame(
            {"item": ids[:items], "relation": name, "value": np.array(values[name])[codes]}
        )
        for name, codes in of_items.items()
    ]
    tables = {
        "interactions": pd.DataFrame({"user": ids[viewers], "item": ids[films]}),
        "attributes": pd.concat(attributes + extras, ignore_index=True),
        "items": pd.DataFrame({"item": ids[:items], "title": _titles(items, rng)}),
        "users": pd.DataFrame(
            {
                "user": ids[:users],
                "gender": genders,
                "viewer": np.where(regular, "regular", "occasional"),
            }
        ),
    }
    likes = {
        str(ids[user]): frozenset((name, values[name][liked[name][user]]) for name in _CAUSES)
        for user in range(users)
    }
    causes = {(name, value) for name in _CAUSES for value in values[name]}
    return World(tables, frozenset(causes | ({PLANTED} if keenness.any() else set())), likes, seed)


def choices(
    appeal: Callable[[slice], Floats], sizes: Ints, items: int, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    """Each user draws their films without replacement from softmax(appeal)."""
    films = []
    for chunk in slices(len(sizes), (1 << 22) // items):
        noisy = appeal(chunk) + rng.gumbel(size=(chunk.stop - chunk.start, items))
        films.append(np.argsort(-noisy, axis=1)[np.arange(items) < sizes[chunk, None]])
    return np.repeat(np.arange(len(sizes)), sizes), np.concatenate(films)


def _titles(count: int, rng: np.random.Generator) -> list[str]:
    names = rng.permutation(
        [f"The {a} {b}" for a, b in product(_ADJECTIVES.split(), _NOUNS.split())]
    )
    sequels = (divmod(number, len(names)) for number in range(count))
    return [f"{names[name]} {part + 1}" if part else str(names[name]) for part, name in sequels]
