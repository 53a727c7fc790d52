"""kgcausal's own IRIs and literals, in N-Triples. docs/rdf.md lists them."""

from __future__ import annotations

import json
from urllib.parse import quote

_KINDS = ("term", "user", "item", "value", "relation", "column", "feature")
PREFIXES = {kind: f"urn:kgcausal:{kind}/" for kind in _KINDS}
PARTS = ("train", "valid", "test", "left_out")
_DOUBLE = "^^<http://www.w3.org/2001/XMLSchema#double>"
_INTEGER = "^^<http://www.w3.org/2001/XMLSchema#integer>"
_BOOLEAN = "^^<http://www.w3.org/2001/XMLSchema#boolean>"


def iri(kind: str, name: object) -> str:
    return f"<{PREFIXES[kind]}{quote(str(name), safe='')}>"


def literal(value: object) -> str:
    if isinstance(value, bool):
        return f'"{str(value).lower()}"{_BOOLEAN}'
    if isinstance(value, int | float):
        return f'"{value!r}"{_INTEGER if isinstance(value, int) else _DOUBLE}'
    return json.dumps(str(value), ensure_ascii=False)
