"""The files that come with papers: LightGCN, KGAT and KGIN; KGCN; Coat."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from kgcausal.io.delimited import SPACES, first_lines
from kgcausal.io.dialect import ROW_NUMBER
from kgcausal.io.layouts.present import present
from kgcausal.io.limits import MAX_COLUMNS
from kgcausal.io.text import reading

_TRIPLES = {"delimiter": SPACES, "header": ["head", "relation", "tail"]}


def item_lists(folder: Path, encoding: str) -> dict[str, Any] | None:
    """Items are the first entities, under the same numbers."""
    parts = {
        part: {"file": f"{part}.txt", "format": "lists"} for part in ("train", "valid", "test")
    }
    manifest = present(folder, **parts)
    if "train" not in manifest:
        return None

    def names(file: str, ours: str, label: str = "label") -> dict[str, Any]:
        columns = {ours: "remap_id", label: "org_id"}
        return {"file": file, "delimiter": SPACES, "spaces_in": "first", "columns": columns}

    labels = present(
        folder,
        labels=names("entity_list.txt", "entity"),
        relation_labels=names("relation_list.txt", "relation"),
    )
    return manifest | present(
        folder,
        items=names("item_list.txt", "item", "title"),
        knowledge={"file": "kg_final.txt", **_TRIPLES, **labels},
    )


def kgcn(folder: Path, encoding: str) -> dict[str, Any] | None:
    links = {"file": "item_index2entity_id.txt", "delimiter": SPACES, "header": ["item", "entity"]}
    if linked := present(folder, links=links):
        knowledge = present(folder, knowledge={"file": "kg.txt", **_TRIPLES, **linked})
        for ratings in (
            {"file": "user_artists.dat", "columns": {"item": "artistID"}},
            {"file": "ratings.csv"},
            {
                "file": "ratings.dat",
                "delimiter": "::",
                "header": ["user", "item", "rating", "timestamp"],
            },
            {
                "file": "BX-Book-Ratings.csv",
                "encoding": "latin-1",
                "columns": {"item": "ISBN", "rating": "Book-Rating"},
            },
        ):
            if interactions := present(folder, interactions=ratings):
                return interactions | knowledge
    prepared = present(
        folder,
        interactions={
            "file": "ratings_final.txt",
            "delimiter": SPACES,
            "header": ["user", "item", "rating"],
        },
        knowledge={"file": "kg_final.txt", **_TRIPLES},
    )
    # The authors' script adds as many sampled negatives, rated 0.
    return {"min_rating": 1, **prepared} if "interactions" in prepared else None


def coat(folder: Path, encoding: str) -> dict[str, Any] | None:
    """The propensities are those of being self-selected, so the randomised rows have none."""
    train = {"file": "train.ascii", "format": "matrix"}
    if (folder / "propensities.ascii").is_file():
        train["propensities"] = "propensities.ascii"
    manifest = present(folder, train=train, test={"file": "test.ascii", "format": "matrix"})
    if "train" not in manifest:
        return None
    for kind in ("item", "user"):
        stem = f"user_item_features/{kind}_features"
        if (key := folder / f"{stem}_map.txt").is_file():
            with reading(key, encoding):
                flags = [line.strip() for line in first_lines(key, encoding, MAX_COLUMNS).values()]
            attributes: dict[str, Any] = {}
            for flag in flags:
                attributes.setdefault(flag.partition(":")[0], {"flags": []})["flags"].append(flag)
            section = {"delimiter": SPACES, "header": flags, "columns": {kind: ROW_NUMBER}}
            section = {"file": f"{stem}.ascii", **section, "attributes": attributes}
            manifest |= present(folder, **{f"{kind}s": section})
    return manifest
