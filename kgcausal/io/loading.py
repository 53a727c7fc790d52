"""The way in for data: works out what DATA is, and has it read."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from kgcausal.errors import DataError
from kgcausal.graph import KnowledgeGraph
from kgcausal.io.dialect import Conventions
from kgcausal.io.layouts import recognise
from kgcausal.io.layouts.own import files_in
from kgcausal.io.manifest.assemble import assemble
from kgcausal.io.manifest.spec import MANIFEST, parse_manifest, read_manifest
from kgcausal.io.rdf.files import is_rdf
from kgcausal.io.rdf.restore import read_own_rdf
from kgcausal.io.tables import table_name
from kgcausal.io.text import suffix_of

if TYPE_CHECKING:
    import rdflib


def load(
    data: str | PathLike[str],
    *,
    manifest: Mapping[str, Any] | None = None,
    min_rating: float | None = None,
    encoding: str | None = None,
    day_first: bool | None = None,
    decimal: Literal[".", ","] | None = None,
) -> KnowledgeGraph:
    """Read a folder, a graph.toml, one table of interactions, or a public set by its name.

    `manifest` stands in for a folder's graph.toml. Every interaction is a positive unless
    `min_rating` is given, and text is UTF-8 unless `encoding` or the layout says otherwise.
    """
    given = Conventions.checked({"encoding": encoding, "day_first": day_first, "decimal": decimal})
    path = Path(data)
    if not path.exists():
        from kgcausal.datasets.public import fetch

        path = fetch(str(data))
    if manifest is not None:
        return assemble(parse_manifest(dict(manifest), "the manifest"), path, given, min_rating)
    if (path / MANIFEST).is_file():
        path /= MANIFEST
    if path.is_dir():
        return _load_layout(path, given, min_rating)
    if is_rdf(path):
        return read_own_rdf(path, given.codec, min_rating)
    if suffix_of(path) == ".toml":
        return assemble(read_manifest(path), path.parent, given, min_rating)
    alone = parse_manifest({"interactions": path.name}, path)
    return assemble(alone, path.parent, given, min_rating)


def from_rdflib(source: rdflib.Graph, manifest: Mapping[str, Any] | None = None) -> KnowledgeGraph:
    """A graph from `to_rdflib`; or any, with a manifest whose sections leave out `file`."""
    with tempfile.TemporaryDirectory() as folder:
        source.serialize(path := Path(folder, "rdflib.nt"), format="nt", encoding="utf-8")
        if manifest is None:
            return load(path)
        sections = {
            name: {"file": path.name, **section}
            if isinstance(section, dict) and name not in ("rdf", "features")
            else section
            for name, section in manifest.items()
        }
        return load(folder, manifest=sections)


def _load_layout(folder: Path, given: Conventions, min_rating: float | None) -> KnowledgeGraph:
    if (layout := recognise(folder, given.codec)) is None:
        raise DataError(
            f"{folder} has no interactions or train table (.csv, .tsv or .parquet), no {MANIFEST}, "
            f"and no known layout. To map its files, run: kgcausal init {folder}"
        )
    named = set(_texts(layout.manifest))
    unread = [
        f"{path.name}: not read, as the {layout.name} layout has no such table"
        for path in files_in(folder)
        if table_name(path) and path.name not in named
    ]
    return assemble(parse_manifest(layout.manifest, folder), folder, given, min_rating, unread)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)
    elif isinstance(value, str):
        yield value
