"""LightGCN as a Recommender."""

from __future__ import annotations

from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.arrays import Floats, Ints, one_row
from kgcausal.graph import KnowledgeGraph, Layer
from kgcausal.models.lightgcn.forward import Forward
from kgcausal.models.lightgcn.settings import LightGCNSettings
from kgcausal.models.lightgcn.shortlist import Shortlist, is_worthwhile
from kgcausal.models.lightgcn.tuning import fit_weights
from kgcausal.models.ranking import Lists
from kgcausal.models.recommender import Recommender, Tensors


class LightGCN(Recommender):
    """Light graph convolution (He et al. 2020), arranged so that edits to the graph matter.

    An item is mostly the sum of its attributes, and a user is only their history.
    `plain=True` gives the paper's model instead. docs/models.md lists all settings.

        model = LightGCN(seed=0).fit(graph)
    """

    name = "lightgcn"
    settings_type = LightGCNSettings
    settings: LightGCNSettings

    @property
    def responds_to(self) -> frozenset[Layer]:
        reads = {
            Layer.INTERACTIONS: True,
            Layer.ITEM_ATTRIBUTES: not self.settings.plain,
            Layer.FACTS: not self.settings.plain and self.settings.hops > 1,
            Layer.USER_ATTRIBUTES: bool(self.settings.user_attributes),
        }
        return frozenset(layer for layer, read in reads.items() if read)

    def _train(
        self, graph: KnowledgeGraph, user_weights: Floats
    ) -> tuple[Tensors, dict[str, float]]:
        return fit_weights(graph, user_weights, self.settings, self.device)

    @property
    def forward(self) -> Forward:
        return self.cached(LightGCN._forward)

    def _forward(self) -> Forward:
        return Forward(self.graph, self.settings, self.exact_weights)

    def score_users(self, users: Ints) -> Tensor:
        return self.forward.score_users(users)

    @property
    def scores_as_usual(self) -> bool:
        """A subclass that scores in its own way must not get LightGCN's shortcuts."""
        return type(self).score_users is LightGCN.score_users

    def _shortlist(self) -> Shortlist:
        return Shortlist(self.forward)

    def _rank_shard(self, seen: csr_array, users: Ints, k: int) -> Lists:
        if self.scores_as_usual and is_worthwhile(self.forward, len(users), k):
            return self.cached(LightGCN._shortlist).lists(seen, users, k)
        return super()._rank_shard(seen, users, k)

    def score_history(self, items: Ints) -> Tensor:
        return self.forward.score_histories(one_row(items, len(self.graph.items)))

    def score_pairs(self, users: Ints, items: Ints) -> Tensor:
        return self.forward.score_pairs(users, items)

    @property
    def user_columns(self) -> tuple[str, ...]:
        return self.settings.user_attributes

    def user_vectors(self) -> Floats:
        return self.forward.queries.unscaled(self.forward.users.final).cpu().numpy()

    @property
    def _pairs_at_once(self) -> int:
        return 4096
