"""Take a user's top item out of the top five with four deletions: ours, integrated gradients, LIME.

All get the default model on movielens-100k. A baseline orders the history, is credited if any of
its first four prefixes flips, and has the best of its settings on other users.
"""

from functools import partial
from itertools import combinations

import numpy as np
import torch
from common import REFERENCE, fitted, show, some_users, timed
from sklearn.linear_model import Ridge

import kgcausal as kc

K, DELETIONS = 5, 4
USERS, TUNING_USERS = 500, 150
SHORT = 36  # brute force is run on histories of up to so many items


class Case:
    def __init__(self, model, user):
        self.forward, self.user = model.forward, model.graph.users.position(user)
        self.history = model.graph.train.of(self.user)
        self.item = int(model.lists(np.array([self.user]), 1).items[0, 0])
        self.graph, self.rng = model.graph, np.random.default_rng(self.user)

    def scores(self, weights, items):
        """For histories that hold these items with these weights."""
        forward, users = self.forward, torch.full([len(weights)], self.user)
        totals = weights @ forward.messages[items], weights.sum(dim=1, keepdim=True)
        links = torch.from_numpy(forward.links.matrix[items].toarray()).double()
        return (
            forward.queries_given(users, *totals) @ forward.keys.T + forward.bias + weights @ links
        )

    def flips(self, sets):
        weights = (
            torch.ones(len(sets), len(self.history)).double().scatter_(1, torch.tensor(sets), 0)
        )
        scores = self.scores(weights, self.history)
        scores[:, self.graph.seen.of(self.user)] = -torch.inf
        return bool(((scores > scores[:, self.item, None]).sum(dim=1) >= K).any())

    def order_flips(self, attributions):
        order = np.argsort(-attributions).tolist()
        return any(self.flips([order[:size]]) for size in range(1, DELETIONS + 1))

    def brute_force(self):
        for size in range(1, DELETIONS + 1):
            sets = list(combinations(range(len(self.history)), size))
            if any(self.flips(sets[start : start + 2000]) for start in range(0, len(sets), 2000)):
                return True
        return False


def integrated_gradients(case, baselines, steps=16):
    """From an empty history, or as in SPINRec from other users' histories."""
    total = np.zeros(len(case.history))
    for user in case.rng.integers(len(case.graph.users), size=baselines) if baselines else [None]:
        others = case.history[:0] if user is None else case.graph.train.of(user)
        items = np.append(case.history, np.setdiff1d(others, case.history))
        start, end = (
            torch.from_numpy(np.isin(items, one)).double() for one in (others, case.history)
        )
        path = start.lerp(
            end, (torch.arange(steps).double()[:, None] + 0.5) / steps
        ).requires_grad_()
        (gradients,) = torch.autograd.grad(case.scores(path, items)[:, case.item].sum(), path)
        total += (gradients.mean(dim=0) * (end - start))[: len(total)].numpy()
    return total


def lime(case, dropped, samples=1000):
    masks = (case.rng.random((samples, len(case.history))) > dropped).astype(float)
    scores = case.scores(torch.from_numpy(masks), case.history)[:, case.item]
    return Ridge().fit(masks, scores).coef_


def main():
    model = fitted(REFERENCE[0])
    users, others = some_users(model, USERS)
    cases, tuning = ([Case(model, one) for one in some] for some in (users, others[:TUNING_USERS]))
    explainer, items = kc.Explainer(model), model.graph.items

    def ours(case):
        user, item = model.graph.users[case.user], items[case.item]
        return explainer.explain(user, item, K, "history", max_edits=DELETIONS).found

    def best(method, settings):
        tries = [lambda case, s=s: case.order_flips(method(case, s)) for s in settings]
        return max(tries, key=lambda flips: sum(map(flips, tuning)))

    methods = {
        "kgcausal": ours,
        "integrated gradients": best(integrated_gradients, (0, 4, 16)),
        "LIME": best(lime, (0.05, 0.2, 0.5)),
    }
    short = np.array([len(case.history) <= SHORT for case in cases])
    rows = []
    for name, method in methods.items():
        flips, seconds = timed(partial(np.fromiter, dtype=bool), map(method, cases))
        rows.append(
            {
                "method": name,
                f"of all {len(cases)}": flips.sum(),
                f"of the {short.sum()} with up to {SHORT} items": flips[short].sum(),
                "ms": f"{seconds / len(cases) * 1e3:.1f}",
            }
        )
    possible = sum(case.brute_force() for case, one in zip(cases, short, strict=True) if one)
    rows.append(dict(zip(rows[0], ("brute force", "-", possible, "-"), strict=True)))
    show(f"Top items taken out of the top {K} by up to {DELETIONS} deletions", rows)


if __name__ == "__main__":
    main()
