"""What a report is about: its model, its data, its settings and its date."""

from __future__ import annotations

import datetime
import json
import zlib
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from kgcausal.base.errors import KgcausalError
from kgcausal.base.version import __version__
from kgcausal.graph import KnowledgeGraph
from kgcausal.graph.times import TIME
from kgcausal.models.recommender import Recommender

Date = str | datetime.date


def about(
    model: Recommender | None,
    graph: KnowledgeGraph,
    settings: Mapping[str, Any],
    date: Date | None = None,
) -> dict[str, Any]:
    """It names files without their folders, since reports are passed on."""
    return {
        "date": _day(date),
        "kgcausal": __version__,
        "model": {"name": "outside lists"} if model is None else _of_model(model),
        "data": _of_graph(graph),
        "settings": json.loads(json.dumps(settings, default=_plain)),
    }


def about_text(about: Mapping[str, Any]) -> str:
    model, data = about["model"], about["data"]
    name = model["name"] + (f" ({model['fingerprint']})" if "fingerprint" in model else "")
    lists = f", in lists {model['filter']}" if model.get("filter") else ""
    return (
        f"Measured on {about['date']} for {name}{lists}, on {data['rows']:,} rows of "
        f"{data['users']:,} users and {data['items']:,} items ({data['fingerprint']})."
    )


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else dict(value)


def _day(date: Date | None) -> str:
    try:
        return (
            datetime.datetime.fromisoformat(str(date or datetime.date.today())).date().isoformat()
        )
    except ValueError:
        raise KgcausalError(f"a date is written as 2026-03-31, not as {date!r}") from None


def _digest(arrays: Iterable[np.ndarray]) -> str:
    digest = 0
    for values in arrays:
        digest = zlib.crc32(np.ascontiguousarray(values).tobytes(), digest)
    return f"{digest:08x}"


def _of_model(model: Recommender) -> dict[str, Any]:
    weights = (model.weights[name].cpu().numpy() for name in sorted(model.weights))
    return {
        "name": model.name,
        "fingerprint": _digest(weights),
        "settings": model.settings.model_dump(mode="json", exclude_defaults=True),
        "tuned": dict(model.tuned),
        "fixes": list(model.fixes),
        "filter": str(model.filter) or None,
        "repeats": model.graph.repeats,
    }


def _of_graph(graph: KnowledgeGraph) -> dict[str, Any]:
    matrices = [edges.matrix for edges in (graph.train, graph.valid, graph.item_attributes)]
    arrays = [part.astype(np.int32) for one in matrices for part in (one.indptr, one.indices)]
    arrays += [graph.users.draws, graph.items.draws]
    arrays += [ids.find(graph.test[ids.kind]) for ids in (graph.users, graph.items)]
    logs = graph.train.log.data, graph.valid.log.data, graph.test_log
    ends = [end for log in logs if TIME in log and pd.notna(end := np.asarray(log[TIME].max()))]
    return {
        "files": [PurePath(one["file"]).name for one in graph.origin.get("files", ())],
        "fingerprint": _digest(arrays),
        "users": len(graph.users),
        "items": len(graph.items),
        "rows": sum(map(len, logs)),
        "test_rows": len(graph.test_log),
        "last_time": max(ends).item() if ends else None,
    }
