"""kgcausal's own layout: tables that go by their names."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from kgcausal.base.errors import DataError
from kgcausal.graph.schema import SCHEMAS
from kgcausal.io.rdf.files import is_rdf
from kgcausal.io.tables import table_name


def files_in(folder: Path) -> list[Path]:
    """Without hidden files, and the lock files that a spreadsheet leaves."""
    return sorted(path for path in folder.glob("[!.~]*") if path.is_file())


def named_tables(folder: Path, encoding: str) -> dict[str, Any] | None:
    manifest = tables_by_name(folder)
    return manifest if "interactions" in manifest or "train" in manifest else None


def tables_by_name(folder: Path) -> dict[str, Any]:
    tables = {name.lower(): file for name, file in _tables_in(folder, SCHEMAS).items()}
    if "interactions" in tables and "train" in tables:
        raise DataError(
            f"{folder / tables['interactions']} and {tables['train']} are the same table: keep one"
        )
    manifest: dict[str, Any] = {
        name: {"file": file} for name, file in tables.items() if name != "features"
    }
    if features := _tables_in(folder / "features"):
        manifest["features"] = {
            name: {"file": f"features/{file}"} for name, file in features.items()
        }
    if rdf := [path.name for path in files_in(folder) if is_rdf(path, surely=True)]:
        manifest["knowledge"] = {"file": rdf}
    return manifest


def _tables_in(folder: Path, known: Any = None) -> dict[str, str]:
    tables: dict[str, str] = {}
    for path in files_in(folder):
        if (name := table_name(path)) and (known is None or name.lower() in known):
            for other in (file for seen, file in tables.items() if seen.lower() == name.lower()):
                raise DataError(f"{folder / other} and {path.name} are the same table: keep one")
            tables[name] = path.name
    return tables
