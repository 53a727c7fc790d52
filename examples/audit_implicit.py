"""Audit an ALS model from the `implicit` library, by its vectors alone."""

from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

import kgcausal as kc

graph = kc.datasets.simulate_films(planted="quality").graph
with threadpool_limits(1, "blas"):  # as implicit asks
    als = AlternatingLeastSquares(factors=32, regularization=10, random_state=0, use_gpu=False)
    als.fit(csr_matrix(graph.to_scipy()), show_progress=False)

model = kc.from_arrays(
    graph,
    user_vectors=als.user_factors,
    item_vectors=als.item_factors,
    user_ids=graph.users,
    item_ids=graph.items,
)
print(kc.audit(model, user_groups=["gender"], item_groups=["popularity"]))
