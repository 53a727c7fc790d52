"""A model on the backbone. Declaring that structure is what makes its explanations fast."""

from __future__ import annotations

from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Ints
from kgcausal.graph import EdgeType
from kgcausal.models.backbone.forward import Forward
from kgcausal.models.backbone.network import BackboneNetwork, BackboneSettings
from kgcausal.models.backbone.shortlist import Shortlist, is_worthwhile
from kgcausal.models.network_model import NetworkModel
from kgcausal.models.ranking import Lists
from kgcausal.models.settings import Settings

EDGE_TYPES = frozenset({EdgeType.INTERACTIONS, EdgeType.ITEM_ATTRIBUTES, EdgeType.FACTS})


class BackboneModel(NetworkModel):
    settings_type: ClassVar[type[Settings]] = BackboneSettings
    network_type: type[BackboneNetwork]

    @property
    def responds_to(self) -> frozenset[EdgeType]:
        return EDGE_TYPES if self.settings.hops > 1 else EDGE_TYPES - {EdgeType.FACTS}

    @property
    def forward(self) -> Forward:
        """The forward pass on the model's graph."""
        assert isinstance(self.encoded, Forward)
        return self.encoded

    def _shortlist(self) -> Shortlist:
        return Shortlist(self.forward)

    def _rank_shard(self, seen: csr_array, users: Ints, k: int) -> Lists:
        if isinstance(self.structure, Forward) and is_worthwhile(self.forward, len(users), k):
            return self.cached(BackboneModel._shortlist).lists(self.rules, seen, users, k)
        return super()._rank_shard(seen, users, k)

    def score_pairs(self, users: Ints, items: Ints) -> Tensor:
        if not isinstance(self.structure, Forward):
            return super().score_pairs(users, items)
        distinct, rows = np.unique(users, return_inverse=True)
        return self.forward.pair_scores(distinct, self.histories[distinct], rows, items)

    @property
    def _pairs_at_once(self) -> int:
        return 4096 if isinstance(self.structure, Forward) else super()._pairs_at_once
