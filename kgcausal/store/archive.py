"""One file that holds a whole model. It is a zip archive, and nothing in it is a pickle."""

from __future__ import annotations

import hashlib
import json
import zipfile
import zlib
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save

from kgcausal.base.errors import ModelFileError
from kgcausal.base.files import atomic_write, check_destination, note_input
from kgcausal.base.version import __version__
from kgcausal.graph.list_filter import ListFilter
from kgcausal.graph.selection import Selection
from kgcausal.io.manifest.spec import MANIFEST
from kgcausal.io.tables import table_name
from kgcausal.models import Recommender
from kgcausal.models.applied_fix import AppliedFix
from kgcausal.models.settings import choose_device
from kgcausal.models.state import Tensors
from kgcausal.store.graph_members import graph_members, read_graph
from kgcausal.store.migrations import (
    fixes_of_format_1,
    graph_of_format_1,
    tuned_of_format_1,
    weights_of_format_1,
)
from kgcausal.store.registry import MODELS

FORMAT, FORMAT_VERSION = "kgcausal-model", 2
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, SafetensorError),
    *(OSError, EOFError, ValueError, LookupError, TypeError, RuntimeError),
)


def _members(model: Recommender) -> Iterator[tuple[str, bytes]]:
    def tensors(values: Tensors) -> bytes:
        return save({name: tensor.cpu().contiguous() for name, tensor in values.items()})

    manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "model": model.name,
        "settings": model.settings.model_dump(mode="json"),
        "tuned": model.tuned,
        "repeats": model.graph.repeats,
        "filter": [vars(selection) for selection in model.filter.selections],
        "fixes": [fix.model_dump(mode="json") for fix in model.applied_fixes],
        "attribute_signal": model.attribute_signal,
        "parts": sorted(model.parts),
    }
    yield "manifest.json", json.dumps(manifest, indent=1).encode()
    yield from graph_members(model.graph)
    yield "weights.safetensors", tensors(model.weights)
    for name, part in sorted(model.parts.items()):
        yield f"parts/{name}.safetensors", tensors(part)


def fingerprint(model: Recommender) -> str:
    digest = hashlib.sha256()
    for _, content in _members(model):
        digest.update(content)
    return digest.hexdigest()


def check_model_path(path: Path) -> None:
    """A slip of the hand must not put a model in the place of anything but a model."""
    check_destination(path)
    if table_name(path) or path.name == MANIFEST:
        raise ModelFileError(
            f"cannot write a model to {path}: that is a table's name, or a manifest's"
        )
    if not _may_replace(path):
        raise ModelFileError(
            f"cannot write a model to {path}: it would replace a file that is no kgcausal model"
        )


def _may_replace(path: Path) -> bool:
    if not path.exists() or not path.stat().st_size or path.suffix == ".kgc":
        return True
    try:
        with zipfile.ZipFile(path) as archive:
            return json.loads(archive.read("manifest.json"))["format"] == FORMAT
    except _DAMAGE:
        return False


def save_model(model: Recommender, path: str | PathLike[str]) -> None:
    if MODELS.get(model.name) is not type(model):
        raise ModelFileError(f"a {type(model).__name__} cannot be saved: it has no registered name")
    check_model_path(Path(path))
    with atomic_write(Path(path)) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, content in _members(model):
            # A ZipInfo has a fixed date, so the same model always gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), content)


def load_model(path: str | PathLike[str], device: str = "auto") -> Recommender:
    """Open a saved model. It needs no other file.

    Args:
        path: A file from `model.save`, of this release or an earlier one.
        device: `auto`, `cpu`, `cuda` or `cuda:N`, whichever it was trained on.

    Returns:
        The model.

    Examples:
        >>> model.save("films.kgc")
        >>> kc.load_model("films.kgc").recommend("7").equals(model.recommend("7"))
        True
    """
    choose_device(device)
    if not Path(path).is_file():
        cause = "is a folder, not a saved model" if Path(path).is_dir() else "does not exist"
        raise ModelFileError(f"{path} {cause}: make one with kgcausal train")
    note_input(Path(path))
    with Path(path).open("rb") as stream:
        try:
            return _read(zipfile.ZipFile(stream), device, str(path))
        except ModelFileError:
            raise
        except _DAMAGE as error:
            raise ModelFileError(f"{path} is damaged, or is no kgcausal model: {error}") from error


def _read(archive: zipfile.ZipFile, device: str, path: str) -> Recommender:
    manifest = json.loads(archive.read("manifest.json"))
    if manifest["format"] != FORMAT:
        raise ModelFileError(f"{path} is no kgcausal model")
    if (version := manifest["format_version"]) > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has format version {version}, which is newer than this kgcausal reads "
            f"({FORMAT_VERSION}): upgrade kgcausal"
        )
    if (name := manifest["model"]) not in MODELS:
        raise ModelFileError(f"{path} holds a {name!r} model, which needs a newer kgcausal")
    model = MODELS[name](device=device, **manifest["settings"])
    model.weights, model.tuned = load(archive.read("weights.safetensors")), manifest["tuned"]
    graph = read_graph(archive.read)
    if version == 1:
        graph = graph_of_format_1(graph)
        model.weights = weights_of_format_1(model.with_graph(graph))
        model.tuned = tuned_of_format_1(model.with_graph(graph))
        model.applied_fixes = fixes_of_format_1(manifest["fixes"], graph)
    else:
        model.applied_fixes = tuple(map(AppliedFix.model_validate, manifest["fixes"]))
    model.attribute_signal = manifest.get("attribute_signal")
    for part in manifest["parts"]:
        model.parts[part] = load(archive.read(f"parts/{part}.safetensors"))
    model.filter = ListFilter([*map(Selection.restored, manifest.get("filter", ()))], graph)
    return model.with_graph(graph.with_repeats(manifest.get("repeats", False)))
