"""A world of made-up films, where it is known why each user watches what they watch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

from kgcausal.arrays import Floats, Ints, slices
from kgcausal.errors import check_count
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
_TASTE = 2.2  # the log-odds that one liked attribute adds
_FAME = 0.8  # the spread of the log-odds that no attribute accounts for


@dataclass(frozen=True)
class World:
    tables: dict[str, pd.DataFrame]
    causes: frozenset[str]  # the relations that drive choices; the others are decoys
    likes: dict[str, frozenset[tuple[str, str]]]  # the attributes that each user seeks out
    seed: int

    @cached_property
    def graph(self) -> KnowledgeGraph:
        """Split 80/10/10 at random."""
        return KnowledgeGraph.from_tables(**self.tables).split_random(seed=self.seed)


def simulate_films(users: int = 800, items: int = 500, seed: int = 0) -> World:
    """Each user likes one genre, one setting and one theme, and picks films that have them.

    Poster colour, release month and distributor are decoys: they affect nobody. Occasional
    viewers have shorter histories than regular ones, so they are served worse. Gender has no
    effect.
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

    def appeal(chunk: slice) -> Floats:
        matches = sum(liked[name][chunk, None] == of_items[name] for name in _CAUSES)
        return fame + _TASTE * np.asarray(matches)

    viewers, films = _choices(appeal, sizes, items, rng)
    ids = np.arange(1, max(users, items) + 1)
    attributes = [
        pd.DataFrame(
            {"item": ids[:items], "relation": name, "value": np.array(values[name])[codes]}
        )
        for name, codes in of_items.items()
    ]
    tables = {
        "interactions": pd.DataFrame({"user": ids[viewers], "item": ids[films]}),
        "attributes": pd.concat(attributes, ignore_index=True),
        "items": pd.DataFrame({"item": ids[:items], "title": _titles(items, rng)}),
        "users": pd.DataFrame(
            {
                "user": ids[:users],
                "gender": rng.choice(["F", "M"], users),
                "viewer": np.where(regular, "regular", "occasional"),
            }
        ),
    }
    likes = {
        str(ids[user]): frozenset((name, values[name][liked[name][user]]) for name in _CAUSES)
        for user in range(users)
    }
    return World(tables, frozenset(_CAUSES), likes, seed)


def _choices(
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
