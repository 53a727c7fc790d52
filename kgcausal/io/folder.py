"""A folder of tables in kgcausal's own layout."""

from os import PathLike
from pathlib import Path

from kgcausal.errors import DataError
from kgcausal.graph import KnowledgeGraph
from kgcausal.graph.build import build_graph
from kgcausal.graph.schema import SCHEMAS
from kgcausal.io.tables import read_table, table_name


def load(
    data: str | PathLike[str], *, min_rating: float | None = None, encoding: str = "utf-8"
) -> KnowledgeGraph:
    """Read a folder of CSV, TSV or Parquet tables, gzipped or not.

    Every interaction is a positive, unless `min_rating` is given.
    """
    folder = Path(data)
    if not folder.is_dir():
        cause = "is a file" if folder.exists() else "does not exist"
        raise DataError(f"{folder} {cause}: give a folder with interactions.csv or train.csv")
    found = _tables_in(folder)
    files = {name.lower(): paths for name, paths in found.items() if name.lower() in SCHEMAS}
    files |= {f"features/{name}": paths for name, paths in _tables_in(folder / "features").items()}
    main = files.pop("interactions", []) + files.pop("train", [])
    if not main:
        raise DataError(f"{folder} has no interactions or train table (.csv, .tsv or .parquet)")
    files["train"] = main
    for paths in files.values():
        if len(paths) > 1:
            raise DataError(f"{paths[0]} and {paths[1]} are the same table: keep one")
    tables = {
        name: read_table(path, SCHEMAS[name.partition("/")[0]], encoding)
        for name, (path,) in files.items()
    }
    unread = [
        f"{path.name}: not read, as no table has that name"
        for name, paths in found.items()
        for path in paths
        if name.lower() not in SCHEMAS
    ]
    return build_graph(tables, min_rating, unread)


def _tables_in(folder: Path) -> dict[str, list[Path]]:
    tables: dict[str, list[Path]] = {}
    for path in sorted(folder.glob("[!.]*")):
        if name := table_name(path):
            known = next((other for other in tables if other.lower() == name.lower()), name)
            tables.setdefault(known, []).append(path)
    return tables
