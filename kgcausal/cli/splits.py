"""The --split option."""

from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kgcausal.graph import KnowledgeGraph


class Split(StrEnum):
    RANDOM = "random"
    TIME = "time"
    USER_TIME = "user-time"
    LAST = "last"
    SKEWED = "skewed"


def split_graph(graph: "KnowledgeGraph", split: Split, seed: int) -> "KnowledgeGraph":
    if split is Split.LAST:
        return graph.split_last(int(not len(graph.valid)), int(not len(graph.test)), seed)
    valid, test = (0.0 if len(rows) else 0.1 for rows in (graph.valid, graph.test))
    if split in (Split.TIME, Split.USER_TIME):
        return graph.split_by_time(valid, test, split is Split.USER_TIME, seed)
    return (graph.split_random if split is Split.RANDOM else graph.split_skewed)(valid, test, seed)
