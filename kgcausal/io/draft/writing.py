"""Put a drafted manifest in a file, with comments on what was left out."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kgcausal.base.errors import DataError
from kgcausal.base.files import atomic_write
from kgcausal.base.terminal import printable
from kgcausal.io.dialect import Conventions
from kgcausal.io.draft.tables import Guess
from kgcausal.io.layouts import recognise
from kgcausal.io.manifest.spec import MANIFEST


def write_draft(folder: Path, out: Path | None, given: Conventions) -> Path:
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder")
    path = out or folder / MANIFEST
    if path.exists():
        raise DataError(f"{path} exists: move it away, or choose another --out")
    layout = recognise(folder, given.codec)
    if layout is not None and layout.name != "kgcausal":
        manifest, comments = layout.manifest, [f"The layout of {layout.name}."]
    else:
        guess = Guess(folder, given, layout.manifest if layout else {})
        manifest = guess.manifest
        comments = ["A draft, guessed from names and first rows: check it.", *guess.comments]
    manifest |= given.model_dump(exclude_none=True)
    way = Path(os.path.relpath(folder.resolve(), path.resolve().parent))
    lines = [*(f"# {printable(comment)}" for comment in comments), *_section(manifest, "", way)]
    with atomic_write(path) as stream:
        stream.write("".join(f"{line}\n" for line in lines).encode())
    return path


def _section(values: dict[str, Any], name: str, way: Path) -> Iterator[str]:
    """TOML libraries would give each attribute a section, where one line reads better."""

    def is_section(key: str, value: Any) -> bool:
        if isinstance(value, list):
            return bool(value) and isinstance(value[0], dict)
        return isinstance(value, dict) and "." not in name and (not name or key == "attributes")

    for key, value in values.items():
        if not is_section(key, value):
            yield f"{_key(key)} = {_value(key, value, way)}"
    for key, value in values.items():
        if is_section(key, value):
            full = f"{name}.{key}".lstrip(".")
            for entry in value if isinstance(value, list) else [value]:
                yield f"\n[[{full}]]" if isinstance(value, list) else f"\n[{full}]"
                yield from _section(entry, full, way)


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _text(key)


def _text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _value(key: str, value: Any, way: Path) -> str:
    if isinstance(value, dict):
        pairs = ", ".join(f"{_key(k)} = {_value(k, v, way)}" for k, v in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list):
        return f"[{', '.join(_value(key, one, way) for one in value)}]"
    return _text((way / value).as_posix() if key in ("file", "propensities") else value)
