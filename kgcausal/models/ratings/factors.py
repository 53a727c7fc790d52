"""What a factorisation's weights predict.

    rating = mean + user's bias + item's bias + user's vector . item's vector + covariates . effects

Where attributes are read, a bias and a vector are the id's own plus those of its attributes.
"""

from __future__ import annotations

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from kgcausal.base.options import Names
from kgcausal.graph import KnowledgeGraph
from kgcausal.models.network import Weights
from kgcausal.models.ratings.rows import Rows
from kgcausal.models.settings import Settings
from kgcausal.models.sparse import SparseOperator, take


class FactorSettings(Settings):
    learning_rate: float = Field(default=0.05, gt=0)
    weight_decay: float = Field(default=0.0, ge=0)
    max_steps: int = Field(default=400, ge=1)
    validate_every: int = Field(default=10, ge=1)
    dim: int = Field(default=16, ge=1, le=4096)
    ridge: float | None = Field(default=None, gt=0)
    attributes: bool = False
    user_attributes: Names = ()


class Sides:
    """Adds attributes' weights to those of the users and items that have them."""

    def __init__(self, graph: KnowledgeGraph, settings: FactorSettings, like: Tensor) -> None:
        columns = graph.user_vocabulary
        read = np.isin(columns.relation_of, columns.relations.positions(settings.user_attributes))
        held = {"item": graph.item_attributes.matrix} if settings.attributes else {}
        held |= {"user": graph.user_attributes.matrix[:, read]} if read.any() else {}
        self.held = {side: SparseOperator(matrix, like) for side, matrix in held.items()}

    def __call__(self, weights: Weights) -> dict[str, Tensor]:
        whole = dict(weights)
        for side, held in self.held.items():
            added = held @ weights[f"{side}_attributes"]
            whole[f"{side}_bias"] = weights[f"{side}_bias"] + added[:, 0]
            whole[f"{side}s"] = weights[f"{side}s"] + added[:, 1:]
        return whole


def standardised(weights: Weights, rows: Rows) -> Tensor:
    """Predictions in units of the ratings' spread, unclipped."""
    users, items = rows.users, rows.items
    products = (take(weights["users"], users) * take(weights["items"], items)).sum(dim=1)
    biases = take(weights["user_bias"], users) + take(weights["item_bias"], items)
    covariates = torch.tensor(rows.covariates).to(products)
    return weights["mean"] + biases + products + covariates @ weights["effects"]


def widened(weights: Weights, users: Tensor, items: Tensor) -> dict[str, Tensor]:
    """With further columns in the vectors, in which attributes have no part."""
    wider = dict(weights)
    for side, more in (("user", users), ("item", items)):
        wider[f"{side}s"] = torch.cat([weights[f"{side}s"], more.float()], dim=1)
        if (name := f"{side}_attributes") in weights:
            wider[name] = torch.nn.functional.pad(weights[name], (0, more.shape[1]))
    return wider
