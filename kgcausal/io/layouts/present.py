"""The parts of a layout that a folder really has."""

from pathlib import Path
from typing import Any


def present(folder: Path, **sections: dict[str, Any]) -> dict[str, Any]:
    """The sections whose files are there, gzipped or not."""
    return {
        name: section | {"file": file}
        for name, section in sections.items()
        for file in (f"{section['file']}.gz", section["file"])
        if (folder / file).is_file()
    }
