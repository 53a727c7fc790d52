"""Counterfactual fairness: switch one user's sensitive attribute, and see their list change."""

from __future__ import annotations

import numpy as np

from kgcausal.base.arrays import Ints
from kgcausal.fairness.figures import Switches
from kgcausal.fairness.user_groups import UserGroups
from kgcausal.graph import UserAttributeEdit
from kgcausal.models import Recommender
from kgcausal.models.ranking import EMPTY, order_of
from kgcausal.models.rules import GROUP_OF_USER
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

    sample, shares = rng.permutation(users)[:_USERS], []
    others = [rng.choice(users[groups.of_user[users] != groups.of_user[user]]) for user in sample]
    if is_tailored:
        of_user = model.weights[GROUP_OF_USER].clone()
        of_user.numpy()[sample] = of_user.numpy()[others]
        model = model.with_weights(model.weights | {GROUP_OF_USER: of_user})
    evaluator = Evaluator(model)
    with progress_bar("Switching", len(sample), "users") as bar, small_products():
        for user, other in zip(sample.tolist(), others, strict=True):
            own, theirs, name = cells(user), cells(other), graph.users[user]
            edits = [
                UserAttributeEdit("replace", name, column, own[column], theirs[column])
                for column in columns
                if own[column] != theirs[column]
            ]
            before = lists[user][lists[user] != EMPTY]
            after = order_of(evaluator.scores(name, [edits]).to_numpy()[0])[: len(before)]
            shares.append(1 - np.isin(before, after).mean())
            bar.update()
    return Switches(
        reads=True,
        lists_changed=float(np.mean(np.array(shares) > 0)),
        items_changed=float(np.mean(shares)),
        users=len(sample),
    )
