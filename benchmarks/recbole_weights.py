"""Train RecBole's LightGCN in its own environment, load the weights, and compare the lists.

python benchmarks/recbole_weights.py PYTHON_WITH_RECBOLE
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import DATA

import kgcausal as kc

MANUAL = (Path(__file__).parents[1] / "docs" / "own-models.md").read_text(encoding="utf-8")
EXPORT = re.search(r"```python\n(# In RecBole's.*?)```", MANUAL, re.S)[1]
AT_HOME = f"""
import numpy as np
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.model.general_recommender import LightGCN
from recbole.trainer import Trainer
from recbole.utils.case_study import full_sort_topk
settings = dict(data_path=".", epochs=3, n_layers=3, use_gpu=False, learning_rate=0.01)
config = Config("LightGCN", "films", config_dict=settings)
dataset = create_dataset(config)
train_data, valid_data, test_data = data_preparation(config, dataset)
model = LightGCN(config, train_data.dataset)
Trainer(config, model).fit(train_data, saved=False)
{EXPORT}
users = np.arange(1, dataset.user_num)
items = full_sort_topk(users, model, valid_data, 10, "cpu")[1].numpy()
ids = dataset.id2token
np.savez("lists.npz", users=ids("user_id", users), items=ids("item_id", items))
"""

with tempfile.TemporaryDirectory() as scratch:
    (folder := Path(scratch, "films")).mkdir()
    shutil.copy(DATA / "published" / "ml-100k-recbole" / "ml-100k.inter", folder / "films.inter")
    subprocess.run([sys.argv[1], "-c", AT_HOME], cwd=scratch, check=True)
    model = kc.from_recbole_lightgcn(np.load(Path(scratch, "lightgcn.npz")))
    theirs = dict(np.load(Path(scratch, "lists.npz")))
ours = model.recommend(theirs["users"])["item"].to_numpy().reshape(-1, 10)
print(f"{(ours == theirs['items']).all(axis=1).sum()} of {len(ours)} top-10 lists are RecBole's.")
