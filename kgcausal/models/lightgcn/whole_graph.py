"""A second way to train the paper's LightGCN, in few large steps.

Each step propagates over the whole graph anyway, so with many users this one learns far sooner than
masked histories do. On small or dense data it overfits.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from kgcausal.models.backbone.forward import Forward
from kgcausal.models.masking import MaskedHistories
from kgcausal.models.network import unit
from kgcausal.models.parallel import own_share
from kgcausal.models.sparse import take

_TEMPERATURE = 0.1
_ROWS, _BLOCK = 65_536, 1024  # in a step, and in a softmax
_MOST_EPOCHS, _FEWEST_STEPS = 54, 100
AVERAGING = 0.02  # its steps are noisy, so the running average of the weights is a long one


def most_steps(rows: int) -> int:
    """It goes on gaining a little for far longer than anybody would wait."""
    return max(_MOST_EPOCHS * rows // _ROWS, _FEWEST_STEPS)


def whole_graph_loss(forward: Forward, masking: MaskedHistories) -> Tensor:
    """A softmax of cosines, in which the other rows of a block are each row's negatives.

    Popular items are negatives more often, so cosines do not learn popularity. Serving is by dot
    product, where the vectors' lengths bring it back.
    """
    histories = forward.histories
    block = min(_BLOCK, histories.nnz)
    shape = min(_ROWS, histories.nnz) // block, block
    blocks = masking.rng.choice(histories.nnz, shape, replace=False)
    rows = blocks[own_share(len(blocks))].ravel()
    users = histories.indptr.searchsorted(rows, "right") - 1
    everyone = np.arange(histories.shape[0])
    queries = take(unit(forward.user_vectors(everyone, histories)), users).unflatten(0, (-1, block))
    keys = take(unit(forward.item_vectors), histories.indices[rows]).unflatten(0, (-1, block))
    likelihoods = (queries / _TEMPERATURE @ keys.mT).log_softmax(dim=2).diagonal(0, 1, 2).flatten()
    return -(torch.from_numpy(masking.user_weights[users]).to(keys) * likelihoods).mean()
