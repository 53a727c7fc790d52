"""Deconfounders: models that learn what they would from unconfounded data."""

from kgcausal.debias.cadsi import CaDSI
from kgcausal.debias.denc.model import DENC
from kgcausal.debias.hinpolicy import HINpolicy

__all__ = ["DENC", "CaDSI", "HINpolicy"]
