"""Folders that need no graph.toml. Each layout recognises a folder by drafting its manifest."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from kgcausal.io.layouts import movielens, own, recbole, research

_LAYOUTS = {
    "MovieLens-100K": movielens.with_u_data,
    "RecBole or MMRec": recbole.atomic_files,
    "KGCN": research.kgcn,
    "MovieLens-1M or -10M": movielens.with_ratings_dat,
    "Coat": research.coat,
    "kgcausal": own.named_tables,
    "MovieLens with ratings.csv": movielens.with_ratings_csv,
    "LightGCN, KGAT or KGIN": research.item_lists,
}


class Layout(NamedTuple):
    name: str
    manifest: dict[str, Any]


def recognise(folder: Path, encoding: str) -> Layout | None:
    for name, draft in _LAYOUTS.items():
        if manifest := draft(folder, encoding):
            return Layout(name, manifest)
    return None
