"""Verified counterfactual explanations and fairness audits for recommenders."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kgcausal.base.version import __version__ as __version__

if TYPE_CHECKING:
    from kgcausal import datasets as datasets
    from kgcausal import debias as debias
    from kgcausal.base.errors import KgcausalError as KgcausalError
    from kgcausal.debias import DENC as DENC
    from kgcausal.debias import CaDSI as CaDSI
    from kgcausal.debias import HINpolicy as HINpolicy
    from kgcausal.debias.comparison import compare as compare
    from kgcausal.explain import Explainer as Explainer
    from kgcausal.explain import Explanation as Explanation
    from kgcausal.explain import Wording as Wording
    from kgcausal.explain.mute import mute as mute
    from kgcausal.explain.reach import reach as reach
    from kgcausal.fairness import Audit as Audit
    from kgcausal.fairness import audit as audit
    from kgcausal.fairness import fix as fix
    from kgcausal.fairness.drivers import drivers as drivers
    from kgcausal.fairness.trend import trend as trend
    from kgcausal.graph import Edit as Edit
    from kgcausal.graph import KnowledgeGraph as KnowledgeGraph
    from kgcausal.io import load as load
    from kgcausal.io.interop.networkx import from_networkx as from_networkx
    from kgcausal.io.interop.pyg import from_pyg as from_pyg
    from kgcausal.io.interop.scipy import from_scipy as from_scipy
    from kgcausal.io.loading import from_rdflib as from_rdflib
    from kgcausal.io.text_features import embed_text as embed_text
    from kgcausal.models import MF as MF
    from kgcausal.models import MMGCN as MMGCN
    from kgcausal.models import LightGCN as LightGCN
    from kgcausal.models import Recommender as Recommender
    from kgcausal.models.external.adapters import from_arrays as from_arrays
    from kgcausal.models.external.adapters import wrap as wrap
    from kgcausal.models.external.endpoint import from_endpoint as from_endpoint
    from kgcausal.models.external.function import from_function as from_function
    from kgcausal.models.external.libraries import from_implicit as from_implicit
    from kgcausal.models.external.libraries import from_lenskit as from_lenskit
    from kgcausal.models.external.lightgcn import from_pyg_lightgcn as from_pyg_lightgcn
    from kgcausal.models.external.lightgcn import from_recbole_lightgcn as from_recbole_lightgcn
    from kgcausal.models.external.scored_lists import from_lists as from_lists
    from kgcausal.models.parallel import data_parallel as data_parallel
    from kgcausal.models.vectors import vectors as vectors
    from kgcausal.runtime.cluster import on_ray as on_ray
    from kgcausal.store import load_model as load_model
    from kgcausal.whatif import Evaluator as Evaluator

# Names load on first use: torch takes seconds to import, and `kgcausal --help` needs none of it.
_HOMES = {
    "Audit": "fairness",
    "CaDSI": "debias",
    "DENC": "debias",
    "Edit": "graph",
    "Evaluator": "whatif",
    "Explainer": "explain",
    "Explanation": "explain",
    "HINpolicy": "debias",
    "KgcausalError": "base.errors",
    "KnowledgeGraph": "graph",
    "LightGCN": "models",
    "MF": "models",
    "MMGCN": "models",
    "Recommender": "models",
    "Wording": "explain",
    "audit": "fairness",
    "compare": "debias.comparison",
    "data_parallel": "models.parallel",
    "drivers": "fairness.drivers",
    "embed_text": "io.text_features",
    "fix": "fairness",
    "from_arrays": "models.external.adapters",
    "from_endpoint": "models.external.endpoint",
    "from_function": "models.external.function",
    "from_implicit": "models.external.libraries",
    "from_lenskit": "models.external.libraries",
    "from_lists": "models.external.scored_lists",
    "from_networkx": "io.interop.networkx",
    "from_pyg": "io.interop.pyg",
    "from_pyg_lightgcn": "models.external.lightgcn",
    "from_rdflib": "io.loading",
    "from_recbole_lightgcn": "models.external.lightgcn",
    "from_scipy": "io.interop.scipy",
    "load": "io",
    "load_model": "store",
    "mute": "explain.mute",
    "on_ray": "runtime.cluster",
    "reach": "explain.reach",
    "trend": "fairness.trend",
    "vectors": "models.vectors",
    "wrap": "models.external.adapters",
}
__all__ = [*_HOMES, "datasets", "debias"]


def __getattr__(name: str) -> Any:
    if name in ("datasets", "debias"):
        return import_module(f"kgcausal.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'kgcausal' has no attribute {name!r}")
    return getattr(import_module(f"kgcausal.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
