"""ExpoMF (Liang et al. 2016), and SERec (Wang et al. 2018), in which friends raise exposure.

Loss: minus the log-likelihood, by EM, of: exposure ~ Bernoulli(prior); if exposed, click ~
Normal(u . i, 1 / precision), else none. So a missing click weighs its chance of exposure.
Intervention: every item is seen, and u . i alone ranks.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import torch
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import column_sizes, slices
from kgcausal.base.errors import DataError
from kgcausal.debias.als.wmf import WMF, ALSSettings, Vectors, outer, solved
from kgcausal.debias.diagrams import EXPOSURE, Diagram
from kgcausal.debias.needs import friends_of
from kgcausal.graph import KnowledgeGraph
from kgcausal.models.ranking import CELLS_AT_ONCE
from kgcausal.models.sparse import dense

MAX_PAIRS = 2 * 10**9  # every sweep visits every pair


class ExpoMFSettings(ALSSettings):
    precision: float = Field(default=4.0, gt=0)
    first_exposure: float = Field(default=3.0, gt=0)  # as a multiple of an item's share of users


class SERecSettings(ExpoMFSettings):
    social: float = Field(default=1.0, ge=0)


class ExpoMF(WMF):
    """Weighs a missing click by the chance that the item was seen (Liang et al. 2016).

    Args:
        precision: Of a click around its score, once the item is seen.
        first_exposure: The chance of being seen that EM starts from, as a multiple of an item's
            share of users.
        dim, sweeps, ridge, seed, device: As in `WMF`.

    Examples:
        >>> log = kc.datasets.simulate_fads(users=200, items=120).confounded
        >>> kc.debias.ExpoMF(sweeps=2).fit(log).recommend("7", k=3).shape
        (3, 4)
    """

    name = "expomf"
    settings_type = ExpoMFSettings
    diagram = EXPOSURE
    first_ridge = 4.0
    debiases = True

    def _friends(self, graph: KnowledgeGraph) -> csr_array | None:
        return None

    def _sweeps(
        self, graph: KnowledgeGraph, counts: Tensor, start: Vectors, ridge: float
    ) -> Iterator[Vectors]:
        (users, items), clicks, settings = start, graph.train.matrix, self.settings
        if math.prod(clicks.shape) > MAX_PAIRS:
            raise DataError(
                f"{self.name} takes at most {MAX_PAIRS:,} pairs of users and items: use rel-mf"
            )
        friends, density = self._friends(graph), (settings.precision / (2 * math.pi)) ** 0.5
        shares = (column_sizes(clicks) + 1) / len(users)
        priors = settings.first_exposure * torch.tensor(shares).to(users)

        while True:
            priors, products = priors.clip(1e-6, 0.99), outer(items)
            grams, targets, seen = map(torch.zeros_like, (products, items, priors))
            for chunk in slices(len(users), CELLS_AT_ONCE // len(items)):
                clicked, odds = dense(clicks[chunk], users), density * priors / (1 - priors)
                if friends is not None:
                    odds = odds * (1 + settings.social * dense(friends[chunk] @ clicks, users))
                odds = odds * (-settings.precision / 2 * (users[chunk] @ items.T).square()).exp()
                exposed = torch.maximum(odds / (1 + odds), clicked)
                users[chunk] = own = solved(exposed @ products, clicked @ items, ridge)
                grams += exposed.T @ (counts[chunk] * outer(own))
                targets += clicked.T @ (counts[chunk] * own)
                seen += exposed.sum(dim=0)
            items, priors = solved(grams, targets, ridge), seen / len(users)
            yield users, items


class SERec(ExpoMF):
    """`ExpoMF`, in which friends' clicks raise the chance of being seen (Wang et al. 2018).

    Args:
        social: How much a friend's click raises it.
        **settings: The others are `ExpoMF`'s.

    Examples:
        >>> log = kc.datasets.simulate_fads(users=200, items=120).confounded
        >>> kc.debias.SERec(sweeps=2).fit(log).recommend("7", k=3).shape
        (3, 4)
    """

    name = "serec"
    settings_type = SERecSettings
    diagram = Diagram(
        "friends -> exposure -> click, friends -> relevance -> click",
        "relevance",
        "click",
        ("friends",),
        hidden=("exposure",),
    )

    def _friends(self, graph: KnowledgeGraph) -> csr_array:
        return friends_of(graph, self.name)
