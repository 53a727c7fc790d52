"""Train LightGCN, and settle on validation rows what a user should not have to tune."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from itertools import product

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.arrays import Floats, Ints
from kgcausal.graph import KnowledgeGraph
from kgcausal.models.lightgcn.forward import Forward
from kgcausal.models.lightgcn.links import LinkFitter, add_links
from kgcausal.models.lightgcn.objective import Network, loss_for
from kgcausal.models.lightgcn.settings import LightGCNSettings
from kgcausal.models.ranking import largest, leave_out, top_k
from kgcausal.models.recommender import Tensors
from kgcausal.models.sparse import SparseOperator, sparse_weights
from kgcausal.models.trainer import Trained, train
from kgcausal.models.validation import CELLS, UNTUNED_STEPS, K, Validation, some_users, tuning_graph
from kgcausal.progress import progress_bar

_TEMPERATURE_FACTORS = (0.7, 1.0, 1.4, 2.0)
_LINK_WEIGHTS = (0.0, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 64.0)
_RIDGE_STEP, _RIDGE_TRIES = 3.0, 4
_FAR_AHEAD = 1.1  # links that beat the vectors by so much are worth two more fits
# Links cannot be explained by attributes, so they get no more say than this much NDCG is worth.
_TOLERANCE = 0.01
_FALL = 0.01  # of validation NDCG; it is then overfitting, and waiting is of no use
_MANY_BATCHES = 8


@dataclass(frozen=True)
class Choices:
    steps: int
    temperature: float
    link_weight: float
    link_ridge: float


def fit_weights(
    graph: KnowledgeGraph, user_weights: Floats, settings: LightGCNSettings, device: torch.device
) -> tuple[Tensors, dict[str, float]]:
    if settings.steps or (tuning := tuning_graph(graph, settings.seed)) is None:
        return _Fit(graph, user_weights, settings, device).with_choices(None)
    fit, trained = _first_fit(tuning, user_weights, settings, device)
    weights, choices = fit.tuned(trained)
    if tuning is not graph:
        weights, _ = _Fit(graph, user_weights, fit.settings, device).with_choices(choices)
    return weights, asdict(choices) | ({"whole_graph": 1} if fit.settings.whole_graph else {})


def _first_fit(
    graph: KnowledgeGraph, user_weights: Floats, settings: LightGCNSettings, device: torch.device
) -> tuple[_Fit, Trained[Network]]:
    """With many users, the paper's form trains on the whole graph, if that wins a short race."""

    def attempt(**changes: object) -> tuple[_Fit, Trained[Network]]:
        fit = _Fit(graph, user_weights, settings.model_copy(update=changes), device)
        return fit, fit.validated()

    many = len(graph.users) > _MANY_BATCHES * settings.batch_users
    if settings.plain and settings.whole_graph is None and many:
        fit, whole = attempt(whole_graph=True)
        if whole.score > attempt(max_steps=whole.steps)[1].score:
            return fit, whole
    return attempt()


class _Fit:
    def __init__(
        self,
        graph: KnowledgeGraph,
        user_weights: Floats,
        settings: LightGCNSettings,
        device: torch.device,
    ) -> None:
        if settings.whole_graph:
            # Decay would shorten the vectors, whose lengths the cosine does not hold up.
            settings = settings.model_copy(update={"weight_decay": 0.0})
        self.graph, self.settings, self.device = graph, settings, device
        self.user_weights = user_weights
        self.network = Network(graph, settings).start_on(graph, device)
        self.loss = loss_for(graph, user_weights, self.network)
        self.has_links = not settings.plain and settings.link_weight != 0
        self.no_links = csr_array((len(graph.items), len(graph.items)))

    def with_choices(self, choices: Choices | None) -> tuple[Tensors, dict[str, float]]:
        """Train without validation, on earlier choices or on defaults."""
        steps = choices.steps if choices else self.settings.steps or UNTUNED_STEPS
        trained = train(self.network, self.loss, self.settings, steps=steps)
        links, ridge = self.no_links, 0.0
        if self.has_links and (choices.link_weight if choices else self.settings.link_weight):
            fitter = LinkFitter(self.graph.train.matrix, self.user_weights, self.device)
            ridge = choices.link_ridge if choices else fitter.first_ridge
            links = fitter.fit(ridge)
        temperature = float(trained.network.weights()["temperature"])
        choices = choices or Choices(
            trained.steps, temperature, self.settings.link_weight or 0.0, ridge
        )
        return self._weights(trained, self._unit_links(links), choices), asdict(choices)

    def validated(self) -> Trained[Network]:
        # The paper's form takes dear steps for small gains, which fewer users would not show.
        cells = CELLS * (8 if self.settings.plain else 1)
        self.validation = Validation(self.graph, self.user_weights, self.settings.seed, cells=cells)
        self.users = self.validation.users
        return train(self.network, self.loss, self.settings, validate=self._validate, fall=_FALL)

    def tuned(self, trained: Trained[Network]) -> tuple[Tensors, Choices]:
        alone, links, ridge = (
            self._best_links(trained.score) if self.has_links else (0.0, self.no_links, 0.0)
        )
        links = self._unit_links(links)
        choices = Choices(trained.steps, *self._best_blend(trained.network, links, alone), ridge)
        return self._weights(trained, links, choices), choices

    def _weights(self, trained: Trained[Network], links: csr_array, choices: Choices) -> Tensors:
        weights = trained.network.weights()
        weights["temperature"] = torch.tensor(choices.temperature, dtype=torch.float32)
        if choices.link_weight:
            weights |= sparse_weights("link", choices.link_weight * links)
        return {name: values.detach().cpu() for name, values in weights.items()}

    def _validate(self, network: Network) -> float:
        forward = Forward(self.graph, self.settings, network.weights())
        return self.validation.of_scores(forward.score_users)

    def _link_scores(self, links: csr_array, users: Ints) -> Tensor:
        rows = self.graph.train.matrix
        scores = torch.zeros(len(users), rows.shape[1], dtype=torch.float32, device=self.device)
        return leave_out(add_links(scores, rows[users], SparseOperator(links, scores)), rows, users)

    def _best_links(self, of_vectors: float) -> tuple[float, csr_array, float]:
        """Walk from the first ridge, down or else up, for as long as validation improves."""
        fitter = LinkFitter(self.graph.train.matrix, self.user_weights, self.device)
        with progress_bar("Linking items", None, "fits") as bar:

            def attempt(ridge: float) -> tuple[float, csr_array, float]:
                links = fitter.fit(ridge)
                bar.update()
                return (
                    self.validation.of_lists(_top(self._link_scores(links, self.users))),
                    links,
                    ridge,
                )

            best = attempt(fitter.first_ridge)
            for step in (1 / _RIDGE_STEP, _RIDGE_STEP):
                for _ in range(_RIDGE_TRIES):
                    if (other := attempt(best[2] * step))[0] <= best[0]:
                        break
                    best = other
                if best[2] != fitter.first_ridge:
                    break
            if best[0] > _FAR_AHEAD * of_vectors:
                finer = (attempt(best[2] * _RIDGE_STEP**power) for power in (-0.5, 0.5))
                best = max(best, *finer, key=lambda tried: tried[0])
        return best

    def _unit_links(self, links: csr_array) -> csr_array:
        """Scaled so that their own top ten score 1 on average, on any data."""
        if not links.nnz:
            return links
        users = some_users(np.unique(self.graph.train.sources), links.shape[0], self.settings.seed)
        top = top_k(self._link_scores(links, users), K).scores
        return links / top[top > 0].mean() if (top > 0).any() else self.no_links

    def _best_blend(self, network: Network, links: csr_array, alone: float) -> tuple[float, float]:
        """The temperature and link weight that serve best, leaning towards the vectors.

        It never leans so far as to do worse than the links `alone`.
        """
        if (settings := self.settings).plain:
            return 1.0, 0.0
        forward = Forward(self.graph, settings, network.weights())
        factors = (1.0,) if settings.temperature else _TEMPERATURE_FACTORS
        weights = _LINK_WEIGHTS if settings.link_weight is None else (settings.link_weight,)
        similarities = forward.similarities(forward.users.final[self.users])
        leave_out(similarities, self.validation.holdout.seen, self.users)
        linked = self._link_scores(links, self.users).nan_to_num_(neginf=0.0)
        scores, results = torch.empty_like(linked), {}
        for factor, weight in product(factors, weights if links.nnz else (0.0,)):
            torch.add(forward.bias, similarities, alpha=1 / factor, out=scores)
            results[factor, weight] = self.validation.of_lists(
                _top(scores.add_(linked, alpha=weight))
            )
        explainable = len(network.vocabulary.attributes) > 0
        best = max(results.values())
        floor = min(max(best * (1 - _TOLERANCE * explainable), alone), best)
        factor, weight = min(
            (choice for choice, ndcg in results.items() if ndcg >= floor),
            key=lambda choice: (choice[0] * choice[1], -results[choice]),
        )
        return factor / forward.scale, weight


def _top(scores: Tensor) -> Ints:
    """Lists for tuning, where the order of ties does not matter."""
    return largest(scores, min(K, scores.shape[1]))[1].cpu().numpy()
