"""Verified counterfactual explanations and fairness audits for recommenders."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from kgcausal import datasets as datasets
    from kgcausal.errors import KgcausalError as KgcausalError
    from kgcausal.explain import Explainer as Explainer
    from kgcausal.explain import Explanation as Explanation
    from kgcausal.fairness import Audit as Audit
    from kgcausal.fairness import audit as audit
    from kgcausal.fairness import fix as fix
    from kgcausal.graph import Edit as Edit
    from kgcausal.graph import KnowledgeGraph as KnowledgeGraph
    from kgcausal.io import load as load
    from kgcausal.models import LightGCN as LightGCN
    from kgcausal.models import Recommender as Recommender
    from kgcausal.store import load_model as load_model
    from kgcausal.whatif import Evaluator as Evaluator

# Names load on first use: torch takes seconds to import, and `kgcausal --help` needs none of it.
_HOMES = {
    "Audit": "fairness",
    "Edit": "graph",
    "Evaluator": "whatif",
    "Explainer": "explain",
    "Explanation": "explain",
    "KgcausalError": "errors",
    "KnowledgeGraph": "graph",
    "LightGCN": "models",
    "Recommender": "models",
    "audit": "fairness",
    "fix": "fairness",
    "load": "io",
    "load_model": "store",
}
__all__ = [*_HOMES, "datasets"]


def __getattr__(name: str) -> Any:
    if name == "datasets":
        return import_module("kgcausal.datasets")
    if name not in _HOMES:
        raise AttributeError(f"module 'kgcausal' has no attribute {name!r}")
    return getattr(import_module(f"kgcausal.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
