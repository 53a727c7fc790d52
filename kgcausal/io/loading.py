"""The way in for data: works out what DATA is, and has it read."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from kgcausal.base.errors import DataError
from kgcausal.graph import KnowledgeGraph
from kgcausal.io.dialect import Conventions
from kgcausal.io.layouts import Layout, recognise
from kgcausal.io.layouts.own import files_in, tables_by_name
from kgcausal.io.manifest.assemble import assemble
from kgcausal.io.manifest.spec import MANIFEST, Manifest, parse_manifest, read_manifest
from kgcausal.io.public import fetch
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
    addition: bool = False,
) -> KnowledgeGraph:
    """Read data from files. See docs/data.md.

    Args:
        data: A folder, a graph.toml, one table of interactions, or the name of a public set.
        manifest: Stands in for a folder's graph.toml.
        min_rating: A row rated under it is no positive.
        encoding: Of text, if it is not UTF-8 and the layout does not say.
        day_first: Whether 01/02/2020 is in February, where the dates do not show it.
        decimal: The decimal mark, where the numbers do not show it.
        addition: Whether this is data for `model.update`, which need not have interactions.

    Returns:
        The graph.

    Examples:
        >>> pd.DataFrame({"user": ["ann"], "item": ["a"]}).to_csv("likes.csv", index=False)
        >>> kc.load("likes.csv").history("ann")
        ['a']
    """
    given = Conventions.checked({"encoding": encoding, "day_first": day_first, "decimal": decimal})
    path = Path(data)
    if not path.exists():
        path = fetch(str(data))
    if manifest is None and (path / MANIFEST).is_file():
        path /= MANIFEST
    folder, notes = path.parent, list[str]()
    if manifest is not None:
        spec, folder = parse_manifest(dict(manifest), "the manifest"), path
    elif path.is_dir():
        (spec, notes), folder = _layout_of(path, given, addition), path
    elif is_rdf(path):
        return read_own_rdf(path, given.codec, min_rating)
    elif suffix_of(path) == ".toml":
        spec = read_manifest(path)
    else:
        spec = parse_manifest({"interactions": path.name}, path)
    return assemble(spec, folder, given, min_rating, notes, addition)


def from_rdflib(source: rdflib.Graph, manifest: Mapping[str, Any] | None = None) -> KnowledgeGraph:
    """Build a graph from RDF. See docs/rdf.md.

    Args:
        source: A graph from `to_rdflib`; or any, with a manifest.
        manifest: As graph.toml, with sections that leave out `file`.

    Returns:
        The graph.

    Examples:
        >>> rows = pd.DataFrame({"user": ["ann"], "item": ["a"]})
        >>> kc.from_rdflib(kc.KnowledgeGraph.from_tables(rows).to_rdflib()).history("ann")
        ['a']
    """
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


def _layout_of(folder: Path, given: Conventions, addition: bool) -> tuple[Manifest, list[str]]:
    """With notes on the files that it leaves unread."""
    layout = recognise(folder, given.codec)
    if layout is None and addition and (tables := tables_by_name(folder)):
        layout = Layout("kgcausal", tables)
    if layout is None:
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
    return parse_manifest(layout.manifest, folder), unread


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)
    elif isinstance(value, str):
        yield value
