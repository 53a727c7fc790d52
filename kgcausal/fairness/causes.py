"""The attributes behind a disparity: choose them, shrink the set, and confirm it on the model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any, Literal

import numpy as np
from pydantic import Field

from kgcausal.base.arrays import Ints
from kgcausal.base.options import Options
from kgcausal.fairness.cause_sampler import logits_of, trained_sampler
from kgcausal.fairness.cause_search import Candidates, Guide, Removals, Trials, growing_sets
from kgcausal.fairness.disparities import Disparity, QualityGap
from kgcausal.fairness.figures import Causes, Effect
from kgcausal.fairness.holdouts import holdouts_of
from kgcausal.fairness.user_groups import UserGroups
from kgcausal.models import Recommender
from kgcausal.models.external.histories import HistoryFunction
from kgcausal.models.holdout import Holdout
from kgcausal.runtime.progress import progress_bar
from kgcausal.runtime.threads import small_products

_ALL_SUBSETS_UP_TO = 4  # a larger set is only shown to need each of its members
_MOST_ASKED = 1500  # users in a search, where each takes a call of somebody's function


class CauseOptions(Options):
    fraction: float = Field(default=0.25, gt=0, le=1)
    max_causes: int = Field(default=10, ge=1, le=100)
    search: Literal["auto", "policy", "greedy"] = "auto"
    budget: int | None = Field(default=None, ge=1)
    seed: int = Field(default=0, ge=0, lt=2**63)


def no_causes(
    status: Literal["not_found", "unsupported"], reason: str, before: float | None
) -> Causes:
    return Causes(status=status, edits=[], before=before, after=before, reason=reason)


def quality_gaps(
    model: Recommender, groups: UserGroups, k: int, seed: int, min_group: int
) -> list[QualityGap]:
    """The gap to choose causes on and the gap to confirm them on, without the small groups.

    Empty if fewer than two groups are large enough.
    """
    parts = [(rows, rows.users) for rows in holdouts_of(model, seed).values()]
    sizes = [np.bincount(groups.of_user[users], minlength=len(groups.labels)) for _, users in parts]
    large = np.min(sizes, axis=0) >= min_group
    if large.sum() < 2:
        return []
    return [
        QualityGap(groups, rows, users[large[groups.of_user[users]]], k) for rows, users in parts
    ]


@dataclass(frozen=True)
class Choice:
    trials: Trials  # on all of the users that the choice may see
    members: list[int]  # candidates, in the order in which they were added
    reached: bool
    evaluations: int


def choose(model: Recommender, disparity: Disparity, k: int, options: CauseOptions) -> Choice:
    """Search on a sample of the users, and check on all of them whether the goal is reached."""
    everyone = Removals(model, disparity.seen, disparity.users, k)
    candidates = Candidates.of(model, disparity, everyone.unedited)
    full = sample = Trials(everyone, disparity, candidates)
    count = disparity.search_users(len(model.graph.items))
    count = min(count, _MOST_ASKED) if isinstance(model.structure, HistoryFunction) else count
    if count < len(disparity.users):
        users = np.sort(np.random.default_rng(options.seed).permutation(disparity.users)[:count])
        sample = Trials(Removals(model, disparity.seen, users, k), disparity, candidates)
    members: list[int] = []
    reached = False
    if candidates.edits:
        guide = _guide(sample, options)
        with progress_bar("Seeking causes", options.max_causes, "causes") as bar:
            for members in growing_sets(sample, guide, options.max_causes, options.budget):
                bar.update()
                near = _cuts(sample, members, 0.8 * options.fraction)
                if reached := near and _cuts(full, members, options.fraction):
                    break
    return Choice(full, members, reached, len(sample))


def _guide(trials: Trials, options: CauseOptions) -> Guide:
    """The sampler gains too little to pay for its training, unless it is asked for."""
    if options.search != "policy":
        return trials.estimates
    return partial(logits_of, trials.removals.model.cached_for_lists(trained_sampler), trials)


def _cuts(trials: Trials, members: Sequence[int], fraction: float) -> bool:
    return trials(members) <= (1 - fraction) * trials([])


def _shrunk(trials: Trials, members: list[int], fraction: float) -> list[int]:
    sizes = range(1 if len(members) <= _ALL_SUBSETS_UP_TO else len(members) - 1, len(members))
    for size in sizes:
        for subset in combinations(members, size):
            if _cuts(trials, subset, fraction):
                return _shrunk(trials, list(subset), fraction)
    return members


def find_causes(
    model: Recommender, chosen_on: Disparity, shown_on: Disparity, k: int, options: CauseOptions
) -> Causes:
    with small_products():
        choice = choose(
            model if shown_on is chosen_on else model.judged_on("valid"), chosen_on, k, options
        )
        members, fraction, candidates = choice.members, options.fraction, choice.trials.candidates
        if choice.reached:
            members = _shrunk(choice.trials, members, fraction)
        removals, everyone = choice.trials.removals, model.graph.users.select(None)
        if shown_on is not chosen_on:
            removals = Removals(model.judged_on("test"), shown_on.seen, everyone, k)
        outcome = _Outcomes(Trials(removals, shown_on, candidates), model.holdout("test"))
        before, ndcg = outcome([])
        if not members:
            cause = (
                "tried made a clear cut"
                if candidates.edits
                else "differs clearly between the groups"
            )
            return no_causes("not_found", f"no attribute {cause}", before)
        lists = outcome.trials.lists(members)
        after, ndcg_after = outcome.of_lists(lists)
        alone = {member: outcome([member]) for member in members}
        raises = shown_on.raises_the_worst(removals.unedited, lists)
    members = sorted(members, key=lambda member: alone[member][0])
    found = choice.reached and after <= (1 - fraction) * before
    figures: dict[str, Any] = {
        "status": "found" if found else "not_found",
        "edits": [candidates.edits[member].to_dict() for member in members],
        "before": before,
        "after": after,
        "fraction": fraction,
        "unexplained": after / before if before else None,
        "ndcg_before": ndcg,
        "ndcg_after": ndcg_after,
        "effects": [
            Effect(
                cut=before - left, ndcg_cost=None if ndcg is None or kept is None else ndcg - kept
            )
            for left, kept in map(alone.__getitem__, members)
        ],
        "raises_the_worst": raises,
        "evaluations": choice.evaluations,
    }
    if found:
        minimal = len(members) <= _ALL_SUBSETS_UP_TO
        return Causes(**figures, minimality="minimal" if minimal else "irreducible")
    if choice.reached:
        reason = "these cut the gap enough on the rows that chose them, but not on the test rows"
    else:
        reason = (
            f"no set was found that cuts the disparity by {fraction:.0%}; this one came closest"
        )
    return Causes(**figures, reason=reason)


@dataclass(frozen=True)
class _Outcomes:
    trials: Trials  # on all users
    test: Holdout

    def __call__(self, members: Sequence[int]) -> tuple[float, float | None]:
        """The disparity and the test NDCG without these candidates."""
        return self.of_lists(self.trials.lists(members))

    def of_lists(self, lists: Ints) -> tuple[float, float | None]:
        disparity = self.trials.disparity
        ndcg = self.test.means(lists, self.trials.removals.k)["ndcg"]
        return disparity.measure(disparity.users, lists[disparity.users]), ndcg
