"""Counterfactual fairness: switch one user's sensitive attribute, and see their list change."""

from __future__ import annotations

import numpy as np
import torch

from kgcausal.base.arrays import Ints
from kgcausal.fairness.figures import Switches
from kgcausal.fairness.user_groups import UserGroups
from kgcausal.graph import UserAttributeEdit
from kgcausal.models import Recommender
from kgcausal.models.ranking import EMPTY, order_of
from kgcausal.runtime.progress import progress_bar
from kgcausal.runtime.threads import small_products
from kgcausal.whatif import Evaluator

_USERS = 300


def switch_effects(model: Recommender, groups: UserGroups, lists: Ints, seed: int) -> Switches:
    """Each sampled user alone gets the values of a random user from another group."""
    graph, rng = model.graph, np.random.default_rng(seed)
    columns = [column for column in groups.columns if column in model.user_columns]
    tailored = [UserGroups.by(graph, fix.group) for fix in model.applied_fixes if fix.coefficients]
    is_tailored = any(set(one.columns) & set(groups.columns) for one in tailored)
    if not (columns or is_tailored):
        return Switches(reads=False, lists_changed=0.0, items_changed=0.0)
    users = np.flatnonzero(groups.labelled & (lists[:, 0] != EMPTY))
    if len(np.unique(groups.of_user[users])) < 2:
        reason = "there is no other group to switch to"
        return Switches(reads=True, lists_changed=None, items_changed=None, reason=reason)

    def cells(user: int) -> dict[str, str]:
        return dict(graph.user_vocabulary[a] for a in graph.user_attributes.of(user))

    evaluator, shares, sample = Evaluator(model), [], rng.permutation(users)[:_USERS]
    with progress_bar("Switching", len(sample), "users") as bar, small_products():
        for user in sample.tolist():
            others = users[groups.of_user[users] != groups.of_user[user]]
            other = int(rng.choice(others))
            own, theirs, name = cells(user), cells(other), graph.users[user]
            edits = [
                UserAttributeEdit("replace", name, column, own[column], theirs[column])
                for column in columns
                if own[column] != theirs[column]
            ]
            before = lists[user][lists[user] != EMPTY]
            scores = evaluator.scores(name, [edits]).to_numpy()[0]
            if is_tailored:
                bonuses = torch.as_tensor(model.rules.bonuses(np.array([user, other])))
                scores = scores + bonuses.diff(dim=0)[0].cpu().numpy()
            after = order_of(scores)[: len(before)]
            shares.append(1 - np.isin(before, after).mean())
            bar.update()
    return Switches(
        reads=True,
        lists_changed=float(np.mean(np.array(shares) > 0)),
        items_changed=float(np.mean(shares)),
        users=len(sample),
    )
