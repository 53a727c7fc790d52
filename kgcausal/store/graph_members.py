"""A graph as members of an archive: JSON for text, safetensors for arrays, Parquet for tables."""

from __future__ import annotations

import io
import json
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
from safetensors.numpy import load, save
from scipy.sparse import csr_array

from kgcausal.graph import AttributeMap, Edges, IdMap, Interactions, KnowledgeGraph
from kgcausal.graph.ids import as_ids
from kgcausal.graph.log import Log
from kgcausal.graph.positives import Positives

_ID_MAPS = ("users", "items", "modality_names")
_ATTRIBUTE_MAPS = ("attributes", "user_vocabulary")
_LOGS = ("train", "valid")
_EDGES = ("seen", "friends", "item_attributes", "user_attributes", "facts", "modalities")


def graph_members(graph: KnowledgeGraph) -> Iterator[tuple[str, bytes]]:
    maps = {name: getattr(graph, name) for name in _ID_MAPS}
    arrays: dict[str, np.ndarray] = {f"features.{n}": v for n, v in graph.features.items()}
    for name in _ATTRIBUTE_MAPS:
        pairs: AttributeMap = getattr(graph, name)
        maps |= {f"{name}.relations": pairs.relations, f"{name}.values": pairs.values}
        arrays |= {f"{name}.relation_of": pairs.relation_of, f"{name}.value_of": pairs.value_of}
    for name in _LOGS + _EDGES:
        edges: Edges = getattr(graph, name)
        rows = edges.log if isinstance(edges, Interactions) else edges
        starts = rows.starts if isinstance(rows, Log) else rows.matrix.indptr
        arrays[f"{name}.starts"] = starts.astype(np.int32)
        arrays[f"{name}.targets"] = rows.targets.astype(np.int32)
        arrays[f"{name}.shape"] = np.array(edges.matrix.shape, dtype=np.int64)
        yield f"graph/{name}.parquet", rows.data.to_parquet(index=False)
    text = {
        "ids": {name: {"kind": ids.kind, "ids": list(ids)} for name, ids in maps.items()},
        "titles": graph.titles,
        "notes": graph.notes,
        "origin": graph.origin,
        "positives": asdict(graph.positives),
    }
    yield "graph/text.json", json.dumps(text).encode()
    yield "graph/arrays.safetensors", save({k: np.ascontiguousarray(v) for k, v in arrays.items()})
    yield (
        "graph/test.parquet",
        graph.test_log.astype({"user": "str", "item": "str"}).to_parquet(index=False),
    )


def read_graph(member: Callable[[str], bytes]) -> KnowledgeGraph:
    text, arrays = json.loads(member("graph/text.json")), load(member("graph/arrays.safetensors"))
    maps = {name: IdMap(**ids) for name, ids in text["ids"].items()}

    def table(name: str) -> pd.DataFrame:
        return pd.read_parquet(io.BytesIO(member(f"graph/{name}.parquet")))

    fields: dict[str, Any] = {name: maps[name] for name in _ID_MAPS}
    for name in _ATTRIBUTE_MAPS:
        fields[name] = AttributeMap(
            maps[f"{name}.relations"],
            maps[f"{name}.values"],
            arrays[f"{name}.relation_of"],
            arrays[f"{name}.value_of"],
        )
    positives = Positives(**text.get("positives", {}))
    for name in _LOGS + _EDGES:
        targets = arrays[f"{name}.targets"]
        parts = (np.ones(len(targets), dtype=np.float32), targets, arrays[f"{name}.starts"])
        matrix = csr_array(parts, shape=tuple(arrays[f"{name}.shape"].tolist()))
        matrix.check_format(full_check=True)
        data = table(name)  # one without columns has lost its length
        data = data if data.shape[1] else pd.DataFrame(index=range(len(targets)))
        if name in _LOGS:
            log = Log(matrix.indptr, matrix.indices, data, matrix.shape[1])
            fields[name] = Interactions.in_log(log, positives)
        else:
            fields[name] = Edges(matrix, data)
    test = table("test")
    return KnowledgeGraph(
        **fields,
        features={name: arrays[f"features.{name}"] for name in maps["modality_names"]},
        titles=tuple(text["titles"]),
        positives=positives,
        test_log=test.assign(user=as_ids(test["user"]), item=as_ids(test["item"])),
        notes=tuple(text["notes"]),
        origin=text.get("origin", {}),
    )
