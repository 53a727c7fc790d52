"""Checks that see each block before the parser does, for what it would crash or spin on."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from xml.parsers import expat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgcausal.base.errors import DataError
from kgcausal.io.limits import MAX_NESTING, MAX_XML_ENTITY

_TERM = r'(<[^<>]*>|[^\s<>"]+)?\s*'
_QUOTED_TRIPLES = rf"(<<\(?\s*{_TERM}{_TERM}){{{MAX_NESTING}}}"
_JSON_STEPS = np.zeros(256, dtype=np.int8)
_JSON_STEPS[list(b"[{")], _JSON_STEPS[list(b"]}")] = 1, -1


def too_deep(path: object) -> DataError:
    return DataError(f"{path} is nested more than {MAX_NESTING} deep")


def checked_turtle(path: Path, blocks: Iterator[str]) -> Iterator[bytes]:
    for block in blocks:
        if "<<" in block and pc.match_substring_regex(pa.scalar(block), _QUOTED_TRIPLES).as_py():
            raise too_deep(path)
        yield block.encode()


def checked_json(path: Path, blocks: Iterator[str]) -> Iterator[bytes]:
    depth, in_text, escape = 0, False, b""
    for block in blocks:
        content = block.encode()
        bare = (escape + content).replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" if bare.endswith(b"\\") else b""
        marks = np.frombuffer(bare.translate(None, _NOT_STRUCTURE), dtype=np.uint8)
        if len(marks):
            quoted = np.logical_xor.accumulate(marks == ord('"')) ^ in_text
            depths = depth + np.cumsum(_JSON_STEPS[marks] * ~quoted)
            if depths.max() > MAX_NESTING:
                raise too_deep(path)
            depth, in_text = int(depths[-1]), bool(quoted[-1])
        yield content


_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def checked_xml(path: Path, blocks: Iterator[str]) -> Iterator[bytes]:
    """expat also notices a file that was cut short, which the RDF parser lets pass."""
    parser, sizes = expat.ParserCreate("utf-8"), dict[str, int]()

    def declare(name: str, _: bool, value: str | None, *rest: object) -> None:
        if value is None:
            raise DataError(f"{path}: the entity {name} is in another file, and none is fetched")
        sizes[name] = len(value) + sum(
            sizes.get(used, 0) for used in re.findall(r"&(\S+?);", value)
        )
        if sizes[name] > MAX_XML_ENTITY:
            raise DataError(f"{path}: the entity {name} is over {MAX_XML_ENTITY:,} characters")

    parser.EntityDeclHandler = declare
    try:
        for number, block in enumerate(blocks):
            # The text is decoded by now, whatever its declaration says.
            content = (block if number else re.sub(r"^\s*<\?xml\s[^>]*>", "", block)).encode()
            parser.Parse(content, False)
            if _descent(content) > MAX_NESTING:
                raise too_deep(path)
            yield content
        parser.Parse(b"", True)
    except expat.ExpatError as error:
        raise DataError(f"{path} is not well-formed XML: {error}") from None


def _descent(content: bytes) -> int:
    """How far elements nest within one block. A handler for each would halve the speed."""
    if b"<!" in content:
        content = re.sub(rb"(?s)<!\[CDATA\[.*?(\]\]>|$)|<!--.*?(-->|$)", b"", content)
    marks = np.frombuffer(content + b" ", dtype=np.uint8)
    starts, ends = np.flatnonzero(marks == ord("<")), np.flatnonzero(marks == ord(">"))
    steps = np.select(
        [marks[starts + 1] == ord("/"), np.isin(marks[starts + 1], list(b"!?"))], [-1, 0], 1
    )
    steps[np.searchsorted(starts, ends[marks[ends - 1] == ord("/")])[: len(steps)] - 1] = 0
    depths = np.cumsum(np.append(0, steps))
    return int((depths - np.minimum.accumulate(depths)).max())
