"""The names of models, as `--model` and saved files give them."""

from kgcausal.base.errors import check_choice
from kgcausal.debias import METHODS
from kgcausal.models import MF, MMGCN, LightGCN, Recommender

MODELS: dict[str, type[Recommender]] = {
    model.name: model for model in (LightGCN, MMGCN, MF, *METHODS)
}


def model_named(name: str) -> type[Recommender]:
    check_choice("model", name, MODELS)
    return MODELS[name]
