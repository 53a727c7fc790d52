"""Train LensKit's LightGCN, in an environment of its own, and save its vectors after each epoch."""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from lenskit.data import from_interactions_df
from lenskit.flexmf import FlexMFImplicitScorer
from lenskit.training import TrainingOptions

folder, rate, epochs = Path(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3])
users, items = np.load(folder / "train.npy")
data = from_interactions_df(pd.DataFrame({"user_id": users, "item_id": items}))


def started():
    scorer = FlexMFImplicitScorer(preset="lightgcn", learning_rate=rate)
    return scorer, scorer.create_trainer(data, TrainingOptions(rng=0))


started()[1].train_epoch()  # whatever is compiled is compiled here, outside the time
start = time.perf_counter()
scorer, trainer = started()
seconds = time.perf_counter() - start
for epoch in range(epochs):
    start = time.perf_counter()
    trainer.train_epoch()
    seconds += time.perf_counter() - start
    with torch.no_grad():
        vectors = [
            layers.mean(dim=0).cpu() for layers in (scorer.model.u_layers, scorer.model.i_layers)
        ]
    ids = {"user_ids": scorer.users.ids(), "item_ids": scorer.items.ids()}
    np.savez(folder / f"{epoch}.npz", users=vectors[0], items=vectors[1], seconds=seconds, **ids)
