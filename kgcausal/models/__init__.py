"""The Recommender contract, the shared trainer, and the models."""

from kgcausal.models.lightgcn.model import LightGCN
from kgcausal.models.recommender import Recommender

__all__ = ["LightGCN", "Recommender"]
