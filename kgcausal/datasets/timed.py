"""Worlds in which time matters: items that are short-lived, and items that follow each other."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import softmax

from kgcausal.base.arrays import Ints
from kgcausal.graph import KnowledgeGraph

_TOPICS, _DAYS, _DAY = 8, 60, 86_400
_START = 1_704_067_200  # of the year 2024


def simulate_news(
    users: int = 800, items: int = 1200, seed: int = 0, life: float = 3.0, taste: float = 1.5
) -> KnowledgeGraph:
    """Articles appear over the first 60 days of 2024, and are soon forgotten.

    Args:
        users, items: How many. A user reads about 30.
        seed: For all draws.
        life: The days in which an article loses two thirds of its pull.
        taste: How much more, in logits, a user reads of their own topic. With 0, only time matters.

    Returns:
        The log with each article's topic, unsplit.

    Examples:
        >>> len(kc.datasets.simulate_news(users=50).split_by_time(at="2024-02-27").test) > 0
        True
    """
    rng = np.random.default_rng(seed)
    born, pull = rng.uniform(-life, _DAYS, items), rng.normal(0, 1, items)
    topics, own = rng.integers(_TOPICS, size=items), rng.integers(_TOPICS, size=users)
    readers = rng.choice(users, 30 * users, p=softmax(rng.normal(0, 0.7, users)))
    days, read = rng.uniform(0, _DAYS, len(readers)), np.zeros(len(readers), dtype=int)
    for rows in np.array_split(np.arange(len(readers)), 30):
        ages = days[rows, None] - born
        logits = np.where(ages > 0, pull - ages / life, -1e9)
        logits += taste * (own[readers[rows], None] == topics)
        read[rows] = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    log = {"user": readers, "item": read, "timestamp": _START + (days * _DAY).astype(int)}
    return _graph(pd.DataFrame(log).drop_duplicates(["user", "item"]), topics)


def simulate_chains(
    users: int = 600, items: int = 300, seed: int = 0, follows: float = 0.6, length: int = 14
) -> KnowledgeGraph:
    """After item n, a user often takes item n + 1, and otherwise any of their own topic.

    Args:
        users, items: How many.
        seed: For all draws.
        follows: The chance of that step. With 0, order says nothing.
        length: The rows of a user, an hour apart. Some are repeats.

    Returns:
        The log with each item's topic, unsplit.

    Examples:
        >>> len(kc.datasets.simulate_chains(users=50).split_last().test)
        50
    """
    rng = np.random.default_rng(seed)
    topics, own = rng.integers(_TOPICS, size=items), rng.integers(_TOPICS, size=users)
    logits, taken = 4.0 * (own[:, None] == topics), np.zeros((users, length), dtype=int)
    for step in range(length):
        free = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
        goes_on = (rng.random(users) < follows) & (step > 0)
        taken[:, step] = np.where(goes_on, (taken[:, step - 1] + 1) % items, free)
    times = _START + rng.integers(_DAYS * _DAY, size=(users, 1)) + 3600 * np.arange(length)
    log = {
        "user": np.arange(users).repeat(length),
        "item": taken.ravel(),
        "timestamp": times.ravel(),
    }
    return _graph(pd.DataFrame(log), topics)


def _graph(log: pd.DataFrame, topics: Ints) -> KnowledgeGraph:
    held = pd.DataFrame({"item": range(len(topics)), "relation": "topic", "value": topics})
    return KnowledgeGraph.from_tables(log, attributes=held)
