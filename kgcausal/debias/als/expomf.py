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

from kgcausal.base.arrays import Ints, column_sizes, slices
from kgcausal.base.errors import DataError
from kgcausal.debias.als.wmf import WMF, ALSSettings, Vectors, outer, solved
from kgcausal.debias.diagrams import EXPOSURE, Diagram
from kgcausal.debias.needs import friends_of
from kgcausal.graph import KnowledgeGraph
from kgcausal.models.network import NEW_USER
from kgcausal.models.ranking import CELLS_AT_ONCE
from kgcausal.models.sparse import dense
from kgcausal.models.state import Tensors

MAX_PAIRS = 2 * 10**9  # every sweep visits every pair
_PRIOR_LIMITS = 1e-6, 0.99
_FOLDING_STEPS = 3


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

    def first_priors(self, graph: KnowledgeGraph) -> Tensor:
        shares = (column_sizes(graph.train.matrix) + 1) / len(graph.users)
        return torch.from_numpy(self.settings.first_exposure * shares).clip(*_PRIOR_LIMITS)

    def _prior_odds(self, priors: Tensor, friends: csr_array | None, clicks: csr_array) -> Tensor:
        odds = (self.settings.precision / (2 * math.pi)) ** 0.5 * priors / (1 - priors)
        if friends is None:
            return odds
        return odds * (1 + self.settings.social * dense(friends @ clicks, priors))

    def _exposed(self, odds: Tensor, scores: Tensor, clicked: Tensor) -> Tensor:
        """The chance that each item was seen."""
        odds = odds * (-self.settings.precision / 2 * scores.square()).exp()
        return torch.maximum(odds / (1 + odds), clicked)

    def _sweeps(
        self, graph: KnowledgeGraph, counts: Tensor, start: Vectors, ridge: float
    ) -> Iterator[Tensors]:
        (users, items), clicks = start, graph.train.matrix
        if math.prod(clicks.shape) > MAX_PAIRS:
            raise DataError(
                f"{self.name} takes at most {MAX_PAIRS:,} pairs of users and items: use rel-mf"
            )
        friends, priors = self._friends(graph), self.first_priors(graph).to(users)
        while True:
            products = outer(items)
            grams, targets, seen = map(torch.zeros_like, (products, items, priors))
            for chunk in slices(len(users), CELLS_AT_ONCE // len(items)):
                clicked, theirs = (
                    dense(clicks[chunk], users),
                    None if friends is None else friends[chunk],
                )
                odds = self._prior_odds(priors, theirs, clicks)
                exposed = self._exposed(odds, users[chunk] @ items.T, clicked)
                users[chunk] = own = solved(exposed @ products, clicked @ items, ridge)
                grams += exposed.T @ (counts[chunk] * outer(own))
                targets += clicked.T @ (counts[chunk] * own)
                seen += exposed.sum(dim=0)
            items, priors = solved(grams, targets, ridge), (seen / len(users)).clip(*_PRIOR_LIMITS)
            yield {"users": users, "items": items, "priors": priors}

    def _shared(self) -> tuple[Tensor, csr_array | None]:
        return outer(self.exact_weights["items"]), self._friends(self.graph)

    def folded_in(self, users: Ints, histories: csr_array) -> Tensor:
        items, priors = self.exact_weights["items"], self.exact_weights["priors"]
        (products, friends), found = self.cached(ExpoMF._shared), [items[:0]]
        for chunk in slices(len(users), CELLS_AT_ONCE // len(items)):
            some, clicked = users[chunk], dense(histories[chunk], items)
            theirs = None if friends is None else friends[some] * (some != NEW_USER)[:, None]
            odds = self._prior_odds(priors, theirs, self.graph.train.matrix)
            vectors = items.new_zeros(len(some), items.shape[1])
            for _ in range(_FOLDING_STEPS):
                exposed = self._exposed(odds, vectors @ items.T, clicked)
                vectors = solved(exposed @ products, clicked @ items, self.tuned["ridge"])
            found.append(vectors)
        return torch.cat(found)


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
