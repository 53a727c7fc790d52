"""The one JSON form of all reports."""

import json
from pathlib import Path
from typing import Any

from kgcausal.base.files import atomic_write


def json_text(figures: Any) -> str:
    return json.dumps(figures, indent=1, allow_nan=False)


def write_text(text: str, path: Path) -> None:
    with atomic_write(path) as stream:
        stream.write(f"{text}\n".encode())


def write_json(figures: Any, path: Path) -> None:
    write_text(json_text(figures), path)
