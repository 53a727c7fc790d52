"""What MODEL may be: a saved model, a name in a Python file, or an endpoint's address."""

import os
import runpy
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kgcausal.base.errors import KgcausalError

if TYPE_CHECKING:
    from kgcausal.explain import Wording
    from kgcausal.models import Recommender

AnyModel = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="A file from `kgcausal train`, FILE.py:NAME, or an endpoint's URL."
    ),
]
ItsData = Annotated[
    str | None,
    typer.Option("--data", metavar="DATA", help="The graph, if MODEL is a function or a URL."),
]
WordingFile = Annotated[
    Path | None, typer.Option("--wording", metavar="FILE.toml", help="Your words for summaries.")
]
_TOKEN = "KGCAUSAL_ENDPOINT_TOKEN"


def is_code(model: str) -> bool:
    return model.rpartition(":")[0].endswith(".py")


def open_model(model: str, data: str | None, device: str, **reading: Any) -> "Recommender":
    """`reading` are the options with which `data` is loaded."""
    import kgcausal as kc

    file, _, name = model.rpartition(":")
    is_url = model.lower().startswith(("http://", "https://"))
    found = model if is_url else _named(Path(file), name) if is_code(model) else None
    if model.endswith(".py") and not is_url:
        raise KgcausalError(f"name the model or the function in that file, as in {model}:model")
    if found is None or isinstance(found, kc.Recommender):
        if data is not None:
            raise KgcausalError("--data goes with a function or a URL: a model has its own graph")
        return kc.load_model(model, device) if found is None else found
    if data is None:
        raise KgcausalError("a function or a URL needs --data, for the histories and attributes")
    if not is_url:
        return kc.from_function(found, kc.load(data, **reading))  # type: ignore[arg-type]
    headers = {"Authorization": f"Bearer {os.environ[_TOKEN]}"} if _TOKEN in os.environ else {}
    return kc.from_endpoint(model, kc.load(data, **reading), headers=headers)


def _named(file: Path, name: str) -> object:
    """The file runs as Python would run it, with its own folder on the path."""
    from kgcausal.base.files import note_input

    if not file.is_file():
        raise KgcausalError(f"{file} does not exist")
    note_input(file)
    sys.path.insert(0, str(file.resolve().parent))
    with redirect_stdout(sys.stderr):  # stdout holds only results
        names = runpy.run_path(str(file))
    if names.get(name) is None:
        raise KgcausalError(f"{file} defines no {name!r}")
    return names[name]


def read_wording(path: Path | None) -> "Wording | None":
    import tomllib

    from kgcausal.base.files import note_input
    from kgcausal.explain import Wording

    if path is None:
        return None
    note_input(path)
    try:
        return Wording.checked(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValueError as error:
        raise KgcausalError(f"{path}: {error}") from None
