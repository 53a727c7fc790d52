"""RecTools' SASRec, in an environment of its own. It saves its lists after each epoch.

FOLDER has train.csv, in order, and valid.csv. The rest are settings, as JSON.
"""

import json
import sys
import time

import pandas as pd
from pytorch_lightning import Callback, Trainer, seed_everything
from rectools.dataset import Dataset
from rectools.models import SASRecModel

folder, settings = sys.argv[1], json.loads(sys.argv[2])
epochs, every = settings.pop("epochs"), settings.pop("every")


def dataset(*names):
    rows = pd.concat([pd.read_csv(f"{folder}/{name}.csv", dtype=str) for name in names])
    rows = rows.rename(columns={"user": "user_id", "item": "item_id"})
    steps = pd.to_datetime(rows.groupby("user_id").cumcount(), unit="s")
    return Dataset.construct(rows.assign(weight=1.0, datetime=steps))


class Lists(Callback):
    seconds = 0.0

    def on_train_epoch_start(self, *_):
        self.start = time.perf_counter()

    def on_train_epoch_end(self, trainer, module):
        self.seconds += time.perf_counter() - self.start
        if (trainer.current_epoch + 1) % every:
            return
        model.is_fitted = True
        for split, data in HISTORIES.items():
            lists = model.recommend(data.user_id_map.external_ids, data, 10, filter_viewed=True)
            lists = lists.assign(seconds=self.seconds)
            lists.to_csv(f"{folder}/{split}-{trainer.current_epoch + 1}.csv", index=False)
        module.train()


def trainer():
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    return Trainer(accelerator="cpu", max_epochs=epochs, callbacks=[Lists()], **quiet)


seed_everything(0)
HISTORIES = {"valid": dataset("train"), "test": dataset("train", "valid")}
model = SASRecModel(**settings, get_trainer_func=trainer)
model.fit(HISTORIES["valid"])
