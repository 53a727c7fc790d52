"""Vectors for a nearest-neighbour index, and how much of the model's lists they keep."""

from __future__ import annotations

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet
import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Floats, Ints, slices
from kgcausal.base.errors import KgcausalError, check_count
from kgcausal.base.files import atomic_write, check_destination
from kgcausal.base.reports import write_json
from kgcausal.metrics.estimates import mean_of_known
from kgcausal.metrics.ranking import among_lists
from kgcausal.models.backbone.forward import Forward
from kgcausal.models.provenance import about
from kgcausal.models.ranking import EMPTY, rank_users
from kgcausal.models.recommender import Recommender
from kgcausal.models.rules import BONUSES, GROUP_BONUSES, GROUP_OF_USER, Rules
from kgcausal.models.sparse import SparseOperator
from kgcausal.models.validation import some_users

FILES = ("users.parquet", "items.parquet", "vectors.json")
_WIDER = 10  # times k: how many an index might fetch, for the model to order
_USERS_AT_ONCE, _POWER_STEPS = 1 << 16, 2


@dataclass(frozen=True, repr=False, eq=False)
class Vectors:
    """The dot product of a row of `users` and a row of `items` stands in for the model's score."""

    user_ids: list[str]
    item_ids: list[str]
    users: Floats
    items: Floats
    k: int
    kept: float  # the share of the model's top k that is in the vectors' top k
    kept_in_wider: float  # and in their top 10 k
    ndcg: float | None
    model_ndcg: float | None
    about: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        """The figures, without the vectors."""
        names = ("k", "kept", "kept_in_wider", "ndcg", "model_ndcg", "about")
        return {"dim": self.items.shape[1]} | {name: getattr(self, name) for name in names}

    def save(self, folder: str | PathLike[str]) -> None:
        """Write users.parquet and items.parquet, with an id and a `vector`, and vectors.json."""
        *tables, figures = checked_paths(Path(folder))
        write_json(self.to_dict(), figures)
        sides = ("user", self.user_ids, self.users), ("item", self.item_ids, self.items)
        for path, (name, ids, rows) in zip(tables, sides, strict=True):
            column = pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
            with atomic_write(path) as stream:
                pyarrow.parquet.write_table(pa.table({name: ids, "vector": column}), stream)

    def __repr__(self) -> str:
        text = (
            f"Vectors of {self.items.shape[1]} numbers keep {self.kept:.1%} of the model's top "
            f"{self.k}, and their top {_WIDER * self.k} holds {self.kept_in_wider:.1%} of it."
        )
        if self.ndcg is None:
            return text
        return f"{text} Their NDCG is {self.ndcg:.3f}, and the model's {self.model_ndcg:.3f}."


def checked_paths(folder: Path) -> list[Path]:
    """A folder of data has tables of these names too, which must not be lost."""
    *tables, figures = paths = [folder / name for name in FILES]
    for path in paths:
        check_destination(path)
    for path in (path for path in tables if path.exists() and not figures.exists()):
        raise KgcausalError(
            f"cannot write {path}: it would replace a file that is no export of vectors"
        )
    return paths


def vectors(model: Recommender, k: int = 10, *, link_dim: int = 64, seed: int = 0) -> Vectors:
    """Export users' and items' vectors for an index that searches by dot product.

    Args:
        model: A fitted model that has vectors. Its biases and the bonuses of fixes are folded in.
        k: The length of the lists that are compared. Both leave out the same items.
        link_dim: How many further numbers stand in for item-to-item links, which are no vectors.
        seed: For that approximation, and for the sample of users of a large graph.

    Returns:
        The vectors in float32, with the share of the model's lists that they alone keep.

    Examples:
        >>> exported = kc.vectors(model)
        >>> len(exported.users), exported.kept > 0.8
        (500, True)
    """
    check_count("k", k)
    check_count("link_dim", link_dim, minimum=0)
    check_count("seed", seed, minimum=0)
    if (product := model.dot_product) is None:
        raise KgcausalError(f"{model!r} has no vectors to export: it gives only scores")
    graph, weights, histories = model.graph, model.weights, model.histories
    everyone = graph.users.select(None)
    chunks = slices(len(everyone), _USERS_AT_ONCE)
    queries = torch.cat([product.queries(everyone[n], histories[n]).float().cpu() for n in chunks])
    bias = product.bias.cpu() + weights.get(BONUSES, 0)
    parts = [(queries, product.keys.cpu()), (torch.ones(len(everyone), 1), bias[:, None])]
    if GROUP_BONUSES in weights:
        members = torch.eye(len(weights[GROUP_BONUSES]))[weights[GROUP_OF_USER][:-1]]
        parts.append((members, weights[GROUP_BONUSES].T))
    if isinstance(product, Forward) and product.links.matrix.nnz and link_dim:
        parts.append(_link_vectors(histories, product.links.matrix, link_dim, seed))
    users, items = (
        torch.cat([part.float() for part in side], dim=1) for side in zip(*parts, strict=True)
    )

    test, rules = model.holdout("test"), Rules({}, model.filter, users.device)
    sample = some_users(everyone, len(graph.items), seed, 1 << 25)
    own = model.lists(sample, k).items
    found = rank_users(
        lambda some: rules(users[some] @ items.T, some), test.seen, sample, _WIDER * k
    ).items

    def kept(lists: Ints) -> float:
        return float(among_lists(own, lists).sum() / (own != EMPTY).sum().clip(min=1))

    def ndcg(lists: Ints) -> float | None:
        tested = test.relevant[sample] > 0
        return mean_of_known(test.quality(sample[tested], lists[tested, :k], k)["ndcg"])

    return Vectors(
        list(graph.users),
        list(graph.items),
        users.numpy(),
        items.numpy(),
        k,
        kept(found[:, :k]),
        kept(found),
        ndcg(found),
        ndcg(own),
        about(model, graph, {"k": k, "link_dim": link_dim, "seed": seed}),
    )


def _link_vectors(
    histories: csr_array, links: csr_array, dim: int, seed: int
) -> tuple[Tensor, Tensor]:
    """The links' scores, projected on their leading directions (Halko et al. 2011)."""
    generator = torch.Generator().manual_seed(seed % 2**63)
    basis = torch.randn(links.shape[0], min(dim, *histories.shape), generator=generator)
    rows, linked = SparseOperator(histories, basis), SparseOperator(links, basis)

    def projected(basis: Tensor) -> Tensor:
        return rows @ (linked @ basis)

    for _ in range(_POWER_STEPS):
        # Long histories would otherwise have all the say.
        weighted = projected(basis) / rows.degrees.clip(min=1)
        basis = torch.linalg.qr(linked.transposed @ (rows.transposed @ weighted)).Q
    return projected(basis), basis
