"""The way in: puts a question to a model, kind by kind."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from kgcausal.base.arrays import Ints, slices
from kgcausal.base.errors import KgcausalError, check_count
from kgcausal.explain.answers import Attempt, Results
from kgcausal.explain.explanation import Explanation
from kgcausal.explain.inquiry import Inquiry, InquiryCases
from kgcausal.explain.policy import Policy
from kgcausal.explain.popularity import popular
from kgcausal.explain.question import Kind, Question, Relations, Search
from kgcausal.explain.reinforce import train_policy, untrained_policy
from kgcausal.explain.solver import Solver
from kgcausal.explain.spaces import SPACES, WHY, WHY_NOT, HistorySpace, Kinds
from kgcausal.explain.summary import PLAIN, Wording
from kgcausal.explain.table import SCHEMA, table_of
from kgcausal.explain.wording import ordinal
from kgcausal.graph.ids import Id
from kgcausal.graph.selection import Items
from kgcausal.models import Recommender
from kgcausal.models.external.histories import HistoryFunction
from kgcausal.models.parallel import alone
from kgcausal.models.ranking import CELLS_AT_ONCE
from kgcausal.runtime.shards import in_shards
from kgcausal.whatif.cases import BaseRanking
from kgcausal.whatif.ragged import at_once

SAMPLER = "sampler"  # its name among a model's saved parts
BATCH_SIZE = 32


class Explainer:
    """Finds the smallest changes to the graph that move an item out of a list, or into it.

    Every answer is checked on the model, and its `minimality` and `scope` say what it proves.

    Args:
        model: Any fitted model: ours, or one from `kgcausal.from_function` and its like.
        wording: A site's own words for the summaries.
        only, exclude, repeats: What lists may hold, as in `Recommender.with_filter`. Answers are
            about those lists. Each call takes these too.

    Examples:
        >>> item = model.recommend("7")["item"][9]
        >>> why = kc.Explainer(model).explain("7", item)
        >>> item in model.what_if(why.edits).recommend("7")["item"].tolist()
        False
    """

    def __init__(
        self,
        model: Recommender,
        wording: Wording | None = None,
        *,
        only: Items | None = None,
        exclude: Items | None = None,
        repeats: bool | None = None,
    ) -> None:
        if not isinstance(model, Recommender):
            raise KgcausalError(f"Explainer takes a fitted model, not a {type(model).__name__}")
        if not isinstance(wording, Wording | None):
            raise KgcausalError(
                f"wording must be a kgcausal.Wording, not a {type(wording).__name__}"
            )
        self.model, self.wording = model.with_filter(only, exclude, repeats), wording or PLAIN
        self._policy: tuple[object, Policy] | None = None

    def explain(
        self,
        user: Id,
        item: Id,
        k: int = 10,
        kind: Kind = "auto",
        *,
        max_edits: int = 5,
        alternatives: int = 0,
        allow: Relations | None = None,
        forbid: Relations = (),
        commonplace: bool = False,
        costs: Mapping[str, float] | None = None,
        hops: int = 1,
        search: Search = "auto",
        budget: int | None = None,
        proof_budget: int | None = None,
        seed: int = 0,
        only: Items | None = None,
        exclude: Items | None = None,
        repeats: bool | None = None,
    ) -> Explanation:
        """Why is this item in the user's top k?

        Args:
            user: The user's id.
            item: The id of an item in their top k.
            k: The length of the list.
            kind: `taste`, `history`, `attribute`, `modality` or `swap`. `auto` is the first of the
                first four that finds one.
            max_edits: The largest set to try, at most 12.
            alternatives: How many further minimal sets to give.
            allow: The only relations that may be changed.
            forbid: Relations that may not be changed.
            commonplace: Whether to name attributes that most histories have as much of.
            costs: What a change in each relation costs, if not 1. The cheapest set wins.
            hops: From 2, facts about the item's attributes count too, such as a director's country.
            search: `policy`, `greedy` or `random`; `auto` chooses.
            budget: How many sets may be scored before the first flip.
            proof_budget: How many sets proofs may score. The default depends on the model.
            seed: For `random` and `policy`, and for the random removals that `taste` has to beat.
            only, exclude, repeats: What the list may hold, as in `Recommender.with_filter`.

        Returns:
            The answer. Its `status` says whether a set was found, or proven not to exist.

        Examples:
            >>> item = model.recommend("7")["item"][9]
            >>> kc.Explainer(model).explain("7", item, kind="history").minimality
            'minimum'
        """
        return self._about(locals()).together([user], [item], Question.of(locals()))[0]

    def why_not(
        self,
        user: Id,
        item: Id,
        k: int = 10,
        kind: Kind = "auto",
        *,
        max_edits: int = 5,
        alternatives: int = 0,
        allow: Relations | None = None,
        forbid: Relations = (),
        commonplace: bool = False,
        plausible: bool = True,
        costs: Mapping[str, float] | None = None,
        hops: int = 1,
        search: Search = "auto",
        budget: int | None = None,
        proof_budget: int | None = None,
        seed: int = 0,
        only: Items | None = None,
        exclude: Items | None = None,
        repeats: bool | None = None,
    ) -> Explanation:
        """Which few additions, to the item's attributes or to the history, bring it in?

        Args:
            user: The user's id.
            item: The id of an item outside their top k, which they have not had.
            k: The length of the list.
            kind: `attribute` or `history`; `auto` is the first that finds one.
            plausible: Whether to add only attributes that similar items have.
            max_edits, alternatives, allow, forbid, commonplace, costs, hops, search, budget,
                proof_budget, seed, only, exclude, repeats: As in `explain`.

        Returns:
            The answer, whose edits are additions.

        Examples:
            >>> item = model.recommend("7", k=11)["item"][10]
            >>> kc.Explainer(model).why_not("7", item).new_rank <= 10
            True
        """
        question, explainer = Question.of(locals()), self._about(locals())
        if not _kinds(question, listed=False):
            raise KgcausalError("why-not only adds: its kinds are attribute, history and auto")
        if (cases := explainer._cases([user], [item], question)).listed:
            raise KgcausalError(
                f"item '{item}' is already in the top {k} of user '{user}': "
                f"it is {ordinal(cases.each[0].rank)}"
            )
        return explainer._solve(cases).explanations()[0]

    def explain_all(
        self,
        users: Id | Iterable[Id] | None = None,
        k: int = 10,
        kind: Kind = "auto",
        *,
        jobs: int | None = None,
        batch_size: int = BATCH_SIZE,
        max_edits: int = 5,
        alternatives: int = 0,
        allow: Relations | None = None,
        forbid: Relations = (),
        commonplace: bool = False,
        costs: Mapping[str, float] | None = None,
        hops: int = 1,
        search: Search = "auto",
        budget: int | None = None,
        proof_budget: int | None = None,
        seed: int = 0,
        only: Items | None = None,
        exclude: Items | None = None,
        repeats: bool | None = None,
    ) -> Iterator[Explanation]:
        """Explain every item in these users' lists.

        Args:
            users: One id or several. By default, everyone.
            jobs: The number of processes: by default all cores, once the work is long enough.
            batch_size: How many users are solved together. Neither it nor `jobs` changes a result.
            k, kind, max_edits, alternatives, allow, forbid, commonplace, costs, hops, search,
                budget, proof_budget, seed, only, exclude, repeats: As in `explain`.

        Returns:
            The explanations as they are found, by user and then by rank.

        Examples:
            >>> [why.rank for why in kc.Explainer(model).explain_all(["7", "8"], k=2)]
            [1, 2, 1, 2]
        """
        question, positions = Question.of(locals()), self.model.graph.users.select(users)
        batches = self._about(locals()).batches(positions, question, jobs, batch_size)
        return (explanation for batch in batches for explanation in batch)

    def export(
        self,
        path: str | PathLike[str],
        users: Id | Iterable[Id] | None = None,
        *,
        k: int = 10,
        kind: Kind = "auto",
        jobs: int | None = None,
        batch_size: int = BATCH_SIZE,
        max_edits: int = 5,
        alternatives: int = 0,
        allow: Relations | None = None,
        forbid: Relations = (),
        commonplace: bool = False,
        costs: Mapping[str, float] | None = None,
        hops: int = 1,
        search: Search = "auto",
        budget: int | None = None,
        proof_budget: int | None = None,
        seed: int = 0,
        only: Items | None = None,
        exclude: Items | None = None,
        repeats: bool | None = None,
    ) -> dict[str, int]:
        """Stream `explain_all` to a file. If the run is killed, the same call goes on from there.

        Args:
            path: A .jsonl, .parquet, .csv or RDF file; for one user, also .html.
            users, k, kind, jobs, batch_size, max_edits, alternatives, allow, forbid, commonplace,
                costs, hops, search, budget, proof_budget, seed, only, exclude, repeats: As in
                `explain_all`.

        Returns:
            The number of explanations with each status.

        Examples:
            >>> kc.Explainer(model).export("why.jsonl", "7")
            {'found': 10}
        """
        from kgcausal.report.export import export_lists

        question, positions = Question.of(locals()), self.model.graph.users.select(users)
        return export_lists(
            self._about(locals()), Path(path), positions, question, jobs=jobs, batch_size=batch_size
        )

    def table(
        self,
        users: Id | Iterable[Id] | None = None,
        k: int = 10,
        max_edits: int = 5,
        *,
        jobs: int | None = None,
        only: Items | None = None,
        exclude: Items | None = None,
        repeats: bool | None = None,
    ) -> pd.DataFrame:
        """What `explain_all(kind="attribute")` finds, sooner, without sentences or paths.

        Args:
            users, k, max_edits, jobs, only, exclude, repeats: As in `explain_all`.

        Returns:
            The columns user, item, rank, status, minimality, new_rank, replacement and edits.

        Examples:
            >>> kc.Explainer(model).table("7").shape
            (10, 8)
        """
        question = Question.checked({"k": k, "kind": "attribute", "max_edits": max_edits})
        check_count("jobs", 1 if jobs is None else jobs)
        positions = self.model.graph.users.select(users)
        size, work = self._users_at_once, self._about(locals())._table
        parts = in_shards(work, positions, size, "Explaining", question, jobs=jobs)
        table = pa.concat_tables([SCHEMA.empty_table(), *parts])
        return table.to_pandas(types_mapper=pd.ArrowDtype)

    def train_sampler(self, users: Iterable[Id] | None = None) -> Self:
        """Train the path sampler, which searches then use and `model.save` keeps.

        Args:
            users: It learns from a sample of their lists. By default, from everyone's.

        Returns:
            This explainer.

        Examples:
            >>> "sampler" in kc.Explainer(model).train_sampler().model.parts
            True
        """
        model = self.model
        with alone():
            policy = train_policy(model, model.graph.users.select(users))
        model.parts[SAMPLER] = {name: v.float().cpu() for name, v in policy.state_dict().items()}
        return self

    def prepare(self, question: Question) -> None:
        """Before bulk work: refuse unknown relations, and train the sampler if it is needed."""
        Inquiry(self.model, question)
        self._sampler(train=question.search == "policy")

    def together(
        self, users: Sequence[Id], items: Sequence[Id], question: Question
    ) -> list[Explanation]:
        """`explain` for each user's item, in one batch."""
        cases = self._cases(users, items, question)
        for user, item, case in zip(users, items, cases.each, strict=True):
            if case.rank > question.k:
                raise KgcausalError(
                    f"item '{item}' is not in the top {question.k} of user '{user}': it is "
                    f"{ordinal(case.rank)}. Raise k, or ask why not (why_not, --why-not)"
                )
        return self._solve(cases).explanations()

    def batches(
        self, users: Ints, question: Question, jobs: int | None, batch_size: int
    ) -> Iterator[list[Explanation]]:
        """`explain_all` by position, one batch of users at a time."""
        check_count("batch_size", batch_size)
        check_count("jobs", 1 if jobs is None else jobs)
        self.prepare(question)
        if jobs is None and isinstance(self.model.structure, HistoryFunction):
            jobs = 1  # somebody else's code may not survive a fork
        return in_shards(partial(self._lists, question), users, batch_size, "Explaining", jobs=jobs)

    def _about(self, arguments: Mapping[str, Any]) -> Explainer:
        """For the lists that a call's arguments ask about."""
        model = self.model.with_filter(*map(arguments.get, ("only", "exclude", "repeats")))
        if model is self.model:
            return self
        model.parts = self.model.parts  # a sampler that is trained on the way is kept
        return Explainer(model, self.wording)

    @property
    def _users_at_once(self) -> int:
        graph = self.model.graph
        widest = max(len(graph.items), len(graph.attributes))
        return at_once(CELLS_AT_ONCE // widest, self.model.device)

    def _lists(self, question: Question, users: Ints) -> list[Explanation]:
        inquiry, chunks = self._inquiry(question), slices(len(users), self._users_at_once)
        results = (self._solve(inquiry.lists_of(users[some])) for some in chunks)
        return [why for one in results for why in one.explanations()]

    def _table(self, users: Ints, question: Question) -> pa.Table:
        return table_of(self._solve(self._inquiry(question).lists_of(users)))

    def _cases(self, users: Sequence[Id], items: Sequence[Id], question: Question) -> InquiryCases:
        inquiry, graph, table = self._inquiry(question), self.model.graph, []
        ranking = BaseRanking(self.model, graph.users.positions(users), question.k)
        for row, (user, item) in enumerate(zip(users, items, strict=True)):
            if (rank := ranking.rank(row, position := graph.items.position(item))) is None:
                cause = "lists leave out what the user already has"
                raise KgcausalError(
                    f"item '{item}' is not in the top {question.k} of user '{user}', and cannot "
                    f"be: {'the filter leaves it out' if ranking.bars(row, position) else cause}"
                )
            table.append((row, position, rank))
        return inquiry.cases(ranking, np.array(table).T)

    def _inquiry(self, question: Question) -> Inquiry:
        return Inquiry(self.model, question, self.wording)

    def _solve(self, cases: InquiryCases) -> Results:
        """Each kind that the question allows gets the cases that those before it left."""
        if not len(cases):
            return Results(cases)
        question = cases.inquiry.question
        asked = _kinds(question, cases.listed)
        if not (kinds := [one for one in asked if one.edge_type in self.model.responds_to]):
            ignored = {space.edits_what for space in asked}
            what = ignored.pop() if len(ignored) == 1 else "edges"
            return Results(cases, f"{self.model!r} reads no {what}")
        results, left = Results(cases), cases.with_rivals
        walks = cases.listed and question.search in ("auto", "policy")
        policy = self._sampler(train=question.search == "policy") if walks else None
        for kind in kinds:
            if not len(left):
                break
            allowances = None
            if question.budget is not None:  # a kind leaves half to those after it
                allowances = question.budget - results.total("evaluations")[left]
                allowances -= allowances // 2 * (kind is not kinds[-1])
            space = kind(cases.take(left))
            solution = Solver(space, policy, allowances).solve()
            results.attempts.append(Attempt(left, space, solution))
            left = np.delete(left, solution.owners)
            if kind is HistorySpace and question.kind == "auto" and cases.listed and len(left):
                found = popular(cases.take(left))
                results.popular = {int(left[place]): one for place, one in found.items()}
                left = np.delete(left, list(found))
        return results

    def _sampler(self, train: bool) -> Policy:
        """Training takes thousands of evaluations, so it waits to be asked for."""
        if train and SAMPLER not in self.model.parts:
            self.train_sampler()
        if (weights := self.model.parts.get(SAMPLER)) is None:
            return self.model.cached(untrained_policy)
        if self._policy is None or self._policy[0] is not weights:
            self._policy = weights, Policy.restored(weights).to(self.model.device, torch.float64)
        return self._policy[1]


def _kinds(question: Question, listed: bool) -> Kinds:
    if question.kind != "auto":
        return tuple(one for one in (SPACES if listed else WHY_NOT) if one.kind == question.kind)
    kinds = WHY if listed else WHY_NOT
    return tuple(one for one in kinds if one.names_relations or question.allow is None)
