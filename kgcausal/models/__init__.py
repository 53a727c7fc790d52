"""The Recommender contract, the shared trainer, and the models."""

from kgcausal.models.lightgcn.model import LightGCN
from kgcausal.models.mmgcn import MMGCN
from kgcausal.models.ratings.mf import MF
from kgcausal.models.recommender import Recommender

__all__ = ["MF", "MMGCN", "LightGCN", "Recommender"]
