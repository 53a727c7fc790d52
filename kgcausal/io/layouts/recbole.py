"""RecBole's atomic files, and MMRec's variant with a split column and arrays of features."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from kgcausal.base.errors import DataError
from kgcausal.io.delimited import cells_of, first_lines
from kgcausal.io.layouts.own import files_in
from kgcausal.io.layouts.present import present
from kgcausal.io.text import reading

_BINS = 5


def atomic_files(folder: Path, encoding: str) -> dict[str, Any] | None:
    found = [path.name.removesuffix(".gz") for path in files_in(folder)]
    names = {name.removesuffix(".inter") for name in found if name.endswith(".inter")}
    stems = {
        name.removesuffix(".train") for name in names if not name.endswith((".valid", ".test"))
    }
    if not stems:
        return None
    if len(stems) > 1:
        raise DataError(f"{folder} has several .inter files: keep one, or name one in graph.toml")
    stem = stems.pop()
    parts = {part: {"file": f"{stem}.{part}.inter"} for part in ("train", "valid", "test")}
    manifest = present(folder, **parts) or present(folder, interactions={"file": f"{stem}.inter"})
    manifest |= present(
        folder,
        items={"file": f"{stem}.item"},
        users={"file": f"{stem}.user"},
        friends={
            "file": f"{stem}.net",
            "columns": {"user": "source_id:token", "friend": "target_id:token"},
        },
        knowledge={"file": f"{stem}.kg", **present(folder, links={"file": f"{stem}.link"})},
    )

    def header(table: str) -> list[str]:
        with reading(path := folder / manifest[table]["file"], encoding):
            return cells_of(next(iter(first_lines(path, encoding).values())), "\t")

    if "interactions" in manifest and "x_label" in header("interactions"):
        manifest["interactions"]["split"] = {"column": "x_label", "train": 0, "valid": 1, "test": 2}
        manifest["features"] = _features(folder)
    if "items" in manifest:
        manifest["items"] |= _item_fields(header("items"))
    if "users" in manifest:
        fields = [field for field in header("users") if not field.startswith("user_id:")]
        manifest["users"]["attributes"] = {f.partition(":")[0]: {"column": f} for f in fields}
    return manifest


def _item_fields(fields: list[str]) -> dict[str, Any]:
    section: dict[str, Any] = {"attributes": {}}
    recodings: dict[str, Any] = {"token": {}, "token_seq": {"split": " "}, "float": {"bins": _BINS}}
    for field in fields:
        name, _, kind = field.partition(":")
        if name.endswith(("title", "name")) and "columns" not in section:
            section["columns"] = {"title": field}
        elif name != "item_id" and kind in recodings:
            section["attributes"][name] = {"column": field, **recodings[kind]}
    return section


def _features(folder: Path) -> dict[str, Any]:
    """MMRec keeps pickled graphs of users beside them."""
    arrays = [path for path in sorted(folder.glob("*.npy")) if not path.stem.startswith("user")]
    return {path.stem.removesuffix("_feat"): {"file": path.name} for path in arrays}
