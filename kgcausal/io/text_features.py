"""Item texts as features, through sentence-transformers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from kgcausal.base.arrays import slices
from kgcausal.base.errors import DataError, KgcausalError, needing_extra
from kgcausal.graph.schema import SCHEMAS, conform, source_of
from kgcausal.graph.unbuild import feature_table
from kgcausal.runtime.progress import progress_bar

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_TEXTS_AT_ONCE = 256


def embed_text(
    table: pd.DataFrame,
    columns: Sequence[str] | None = None,
    encoder: Any = ENCODER,
    device: str | None = None,
) -> pd.DataFrame:
    """Turn the items' text into features, for `from_tables(features=...)`.

    Args:
        table: The column item, and columns of text.
        columns: Which of them to read. By default, all.
        encoder: A sentence-transformers model, its name on Hugging Face, or its folder.
        device: Where to run it.

    Returns:
        A features table. An item with no text gets no row.

    Examples:
        >>> plots = pd.DataFrame({"item": ["a"], "plot": ["A toy comes to life."]})
        >>> features = {"text": kc.embed_text(plots)}  # doctest: +SKIP
    """
    table = conform(table, SCHEMAS["features"], "texts")
    names = [columns] if isinstance(columns, str) else list(columns or table.columns.drop("item"))
    for name in (name for name in names if name not in table):
        raise DataError(f"{source_of(table)} has no column {name!r}: it has {', '.join(table)}")
    cells = table.set_index("item")[names].astype("str").stack().dropna().str.strip()
    texts = cells[cells != ""].groupby(level=0).agg("\n".join)
    if not len(texts):
        raise DataError(f"{source_of(table)} has no text beside its items")
    encoder = _loaded(encoder, device) if isinstance(encoder, str) else encoder
    blocks = []
    with progress_bar("Embedding", len(texts), "texts") as bar:
        for chunk in slices(len(texts), _TEXTS_AT_ONCE):
            blocks.append(encoder.encode(texts.iloc[chunk].tolist()))
            bar.update(len(blocks[-1]))
    return feature_table(texts.index, np.vstack(blocks))


def _loaded(name: str, device: str | None) -> Any:
    with needing_extra("text"):
        from sentence_transformers import SentenceTransformer
    try:
        return SentenceTransformer(name, device=device)
    except (OSError, ValueError) as error:
        raise KgcausalError(f"cannot load the encoder {name}: {error}") from None
