"""--only and --exclude: what lists may hold."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from kgcausal.graph import KnowledgeGraph
    from kgcausal.models import Recommender

_FORMS = "an item's id, RELATION=VALUE, or a table with item and perhaps user. Repeat for more."
Only = Annotated[list[str] | None, typer.Option(metavar="ITEMS", help=f"List just these: {_FORMS}")]
Exclude = Annotated[
    list[str] | None, typer.Option(metavar="ITEMS", help="Never list these, in the same forms.")
]


def named_items(texts: list[str] | None, graph: "KnowledgeGraph") -> list[Any] | None:
    """With the files among them read."""
    from kgcausal.io.lists import read_items
    from kgcausal.io.tables import table_name

    def is_file(text: str) -> bool:
        return table_name(Path(text)) is not None and text not in graph.items

    return [read_items(Path(text)) if is_file(text) else text for text in texts] if texts else None


def filtered(
    model: "Recommender", only: list[str] | None, exclude: list[str] | None, repeats: bool | None
) -> "Recommender":
    return model.with_filter(
        named_items(only, model.graph), named_items(exclude, model.graph), repeats
    )
