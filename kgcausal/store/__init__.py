"""Saved models, and the names that models go by."""

from kgcausal.store.archive import check_model_path, fingerprint, load_model, save_model
from kgcausal.store.registry import model_named

__all__ = ["check_model_path", "fingerprint", "load_model", "model_named", "save_model"]
