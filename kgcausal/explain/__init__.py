"""Minimal counterfactual explanations, each verified on the model."""

from kgcausal.explain.explainer import Explainer
from kgcausal.explain.explanation import Explanation
from kgcausal.explain.quality import quality
from kgcausal.explain.summary import Wording

__all__ = ["Explainer", "Explanation", "Wording", "quality"]
