"""Read edits from a file."""

import json
import re
from pathlib import Path
from typing import Any

from kgcausal.base.errors import EditError
from kgcausal.base.files import note_input
from kgcausal.graph.edits import Edit, parse_edits

_NOT_SPACE = re.compile(r"\S")


def read_edits(path: Path) -> list[Edit]:
    """Read JSON or JSON Lines that holds edits, lists of edits or explanations."""
    note_input(path)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise EditError(f"{path} cannot be read as UTF-8 text: {error}") from None
    if not text.strip():
        raise EditError(f"{path} is empty: it has no edits")
    edits, decoder, end = [], json.JSONDecoder(), 0
    while next_value := _NOT_SPACE.search(text, end):
        start = next_value.start()
        try:
            value, end = decoder.raw_decode(text, start)
            edits += parse_edits(_edits_in(value))
        except json.JSONDecodeError as error:
            raise EditError(f"{path}, line {error.lineno}: not JSON: {error.msg}") from None
        except (EditError, RecursionError) as error:
            line = text.count("\n", 0, start) + 1
            raise EditError(f"{path}, line {line}: {error}") from None
    return edits


def _edits_in(value: Any) -> Any:
    return value.get("edits", value) if isinstance(value, dict) else value
