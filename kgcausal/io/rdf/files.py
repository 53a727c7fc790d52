"""Stream triples from and to RDF files, through Oxigraph's parsers."""

from __future__ import annotations

import gzip
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from itertools import islice
from operator import attrgetter
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyoxigraph
from pyoxigraph import RdfFormat

from kgcausal.base.errors import DataError, KgcausalError
from kgcausal.base.files import atomic_write
from kgcausal.io.rdf.guards import checked_json, checked_turtle, checked_xml
from kgcausal.io.text import BlockStream, reading, suffix_of, text_blocks

FORMATS = {
    **dict.fromkeys((".ttl", ".turtle"), RdfFormat.TURTLE),
    **dict.fromkeys((".rdf", ".owl", ".xml"), RdfFormat.RDF_XML),
    **dict.fromkeys((".jsonld", ".json"), RdfFormat.JSON_LD),
    ".nt": RdfFormat.N_TRIPLES,
    ".nq": RdfFormat.N_QUADS,
    ".trig": RdfFormat.TRIG,
}
_GUARDS = {RdfFormat.RDF_XML: checked_xml, RdfFormat.JSON_LD: checked_json}
_TRIPLES_AT_ONCE = 50_000


def is_rdf(path: Path, surely: bool = False) -> bool:
    """With `surely`, not by a suffix that other formats have too."""
    return suffix_of(path) in FORMATS and not (surely and suffix_of(path) in (".json", ".xml"))


def read_triples(path: Path, encoding: str, scope: int = 0) -> Iterator[pa.Table]:
    """Blocks of head, relation and tail. Blank nodes of different scopes are different nodes."""
    syntax = FORMATS[suffix_of(path)]
    blocks = text_blocks(path, encoding, whole_lines=syntax not in _GUARDS)
    stream = BlockStream(_GUARDS.get(syntax, checked_turtle)(path, blocks))
    with reading(path, encoding), ThreadPoolExecutor(1) as helper:
        try:
            # Published dumps often have relative or otherwise invalid IRIs.
            quads = pyoxigraph.parse(stream, syntax, lenient=True)  # type: ignore[arg-type]
            triples = map(attrgetter("triple"), quads) if syntax.supports_datasets else quads
            pending: list[Future[pa.Table]] = []  # one block is split while the next is parsed
            while lines := pyoxigraph.serialize(
                islice(triples, _TRIPLES_AT_ONCE), format=RdfFormat.N_TRIPLES
            ):
                pending.append(helper.submit(_columns, path, lines, scope))
                if len(pending) > 1:
                    yield pending.pop(0).result()
            yield from (last.result() for last in pending)
        except SyntaxError as error:
            if "remote context" in error.msg or "@import" in error.msg:
                cause = "its context is in another document, and none is fetched: paste it in"
                raise DataError(f"{path}: {cause} ({error.msg})") from None
            raise DataError(f"{path} is not {syntax.name}: {error.msg[:300]}") from None


def _columns(path: Path, content: bytes, scope: int) -> pa.Table:
    lines = pc.split_pattern(pa.array([content[:-3]], pa.string()), " .\n").flatten()
    head_and_rest = pc.split_pattern(lines, " <", max_splits=1)
    try:
        rest = pc.split_pattern(pc.list_element(head_and_rest, 1), "> ", max_splits=1)
        terms = [pc.list_element(head_and_rest, 0), *(pc.list_element(rest, n) for n in (0, 1))]
    except pa.ArrowInvalid:
        raise DataError(f"{path} has an IRI with a line break in it") from None
    head, relation, tail = (
        pc.if_else(pc.starts_with(column, "<"), pc.ascii_trim(column, "<>"), column)
        for column in terms
    )
    if scope:
        head, tail = (
            pc.if_else(pc.starts_with(c, "_:"), pc.binary_join_element_wise(c, str(scope), "."), c)
            for c in (head, tail)
        )
    table = pa.table({"head": head, "relation": relation, "tail": tail})
    return table.filter(pc.invert(pc.starts_with(terms[2], "<<")))


def check_rdf_path(path: Path) -> None:
    if not is_rdf(path, surely=True):
        raise KgcausalError(f"cannot write {path}: RDF goes to .ttl, .nt, .nq, .rdf or .jsonld")


def write_triples(lines: Iterable[str], path: Path, prefixes: dict[str, str]) -> None:
    """Blocks of N-Triples, in the syntax that the file's name asks for."""
    check_rdf_path(path)
    stream = BlockStream(block.encode() for block in lines if block)
    with atomic_write(path) as file:
        zipped = path.suffix.lower() == ".gz"
        with gzip.GzipFile("", "wb", 6, file, 0) if zipped else nullcontext(file) as out:
            triples = pyoxigraph.parse(stream, RdfFormat.N_TRIPLES)  # type: ignore[arg-type]
            syntax = FORMATS[suffix_of(path)]
            pyoxigraph.serialize(triples, out, syntax, prefixes=prefixes)  # type: ignore[arg-type]
