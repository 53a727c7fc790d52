"""The way in: puts a question to a model, kind by kind."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from kgcausal.arrays import Ints
from kgcausal.errors import KgcausalError, check_count
from kgcausal.explain import searches
from kgcausal.explain.answers import answered, unanswered
from kgcausal.explain.case import Case, Inquiry
from kgcausal.explain.explanation import Explanation
from kgcausal.explain.policy import Policy, PolicyGuide
from kgcausal.explain.question import Kind, Question
from kgcausal.explain.reinforce import train_policy
from kgcausal.explain.solver import Solver
from kgcausal.explain.spaces import AttributeSpace, HistorySpace, ModalitySpace, SubsetSpace
from kgcausal.explain.swaps import SwapSpace
from kgcausal.explain.table import SCHEMA, attribute_table
from kgcausal.explain.wording import ordinal
from kgcausal.graph import Layer
from kgcausal.graph.ids import Id
from kgcausal.models import Recommender
from kgcausal.shards import in_shards
from kgcausal.threads import small_products
from kgcausal.whatif import Evaluator
from kgcausal.whatif.standing import Standing

SAMPLER = "sampler"  # its name among a model's saved parts
BATCH_SIZE = 16
_TABLE_CELLS = {"cpu": 1 << 22, "cuda": 1 << 26}  # users x items in a shard of `table`
_SPACES = (AttributeSpace, ModalitySpace, HistorySpace, SwapSpace)


class Explainer:
    """Finds the smallest changes to the graph that move an item out of a list, or into it.

        why = Explainer(model).explain("7", "50")

    All methods take these options, which docs/explanations.md describes: search, budget,
    proof_budget, max_edits, hops, allow, forbid, costs, alternatives and seed.
    """

    def __init__(self, model: Recommender) -> None:
        if not isinstance(model, Recommender):
            raise KgcausalError(f"Explainer takes a fitted model, not a {type(model).__name__}")
        self.model = model
        self._policy: tuple[object, Policy] | None = None

    def explain(
        self, user: Id, item: Id, k: int = 10, kind: Kind = "auto", **options: Any
    ) -> Explanation:
        """Why is this item in the user's top k?"""
        case = self._case(user, item, {"k": k, "kind": kind, **options})
        if not case.listed:
            raise KgcausalError(
                f"item '{item}' is not in the top {k} of user '{user}': it is "
                f"{ordinal(case.rank)}. Raise k, or ask why not (why_not, --why-not)"
            )
        return self._answer_all([case])[0]

    def why_not(
        self, user: Id, item: Id, k: int = 10, kind: Kind = "auto", **options: Any
    ) -> Explanation:
        """Which few additions, to the item's attributes or to the history, bring it in?"""
        if kind in ("swap", "modality"):
            raise KgcausalError("why-not only adds: its kinds are attribute, history and auto")
        case = self._case(user, item, {"k": k, "kind": kind, **options})
        if case.listed:
            raise KgcausalError(
                f"item '{item}' is already in the top {k} of user '{user}': "
                f"it is {ordinal(case.rank)}"
            )
        return self._answer_all([case])[0]

    def explain_all(
        self,
        users: Id | Iterable[Id] | None = None,
        k: int = 10,
        kind: Kind = "auto",
        *,
        jobs: int | None = None,
        batch_size: int = BATCH_SIZE,
        **options: Any,
    ) -> Iterator[Explanation]:
        """Every item in these users' lists, or in all lists, by user and then by rank.

        `jobs` is the number of processes: by default all cores, once the work is long enough.
        Neither it nor `batch_size`, in users, changes the results.
        """
        question = Question.checked({"k": k, "kind": kind, **options})
        batches = self.batches(self.model.graph.users.select(users), question, jobs, batch_size)
        return (explanation for batch in batches for explanation in batch)

    def export(
        self,
        path: str | PathLike[str],
        users: Id | Iterable[Id] | None = None,
        *,
        jobs: int | None = None,
        batch_size: int = BATCH_SIZE,
        **options: Any,
    ) -> dict[str, int]:
        """Stream `explain_all` to a .jsonl, .parquet, .csv or RDF file, and count them by status.

        If the run is killed, the same call goes on where it stopped.
        """
        from kgcausal.report.export import export_lists

        question, positions = Question.checked(options), self.model.graph.users.select(users)
        return export_lists(self, Path(path), positions, question, jobs=jobs, batch_size=batch_size)

    def table(
        self,
        users: Id | Iterable[Id] | None = None,
        k: int = 10,
        max_edits: int = 5,
        *,
        jobs: int | None = None,
    ) -> pd.DataFrame:
        """What `explain_all(kind="attribute")` finds, many times sooner, without text or paths."""
        question = Question.checked({"k": k, "kind": "attribute", "max_edits": max_edits})
        check_count("jobs", 1 if jobs is None else jobs)
        positions, cells = (
            self.model.graph.users.select(users),
            _TABLE_CELLS[self.model.device.type],
        )
        size = max(cells // len(self.model.graph.items), BATCH_SIZE)
        parts = in_shards(self._table, positions, size, "Explaining", question, jobs=jobs)
        return pa.concat_tables([SCHEMA.empty_table(), *parts]).to_pandas(
            types_mapper=pd.ArrowDtype
        )

    def _table(self, users: Ints, question: Question) -> pa.Table:
        def solve(owners: Ints, items: Ints) -> list[Explanation]:
            inquiry = Inquiry(self.model, question)
            return self._answer_all(
                Case(inquiry, standing, inquiry.taste(standing.user), item, standing.rank(item))
                for standing, item in zip(
                    Standing.of(self.model, owners, question.k), items.tolist(), strict=True
                )
            )

        return attribute_table(self.model, users, question, solve)

    def prepare(self, question: Question) -> None:
        """Before bulk work: refuse unknown relations, and train the sampler if it is needed."""
        Inquiry(self.model, question)
        if self._search_for(question) == "policy" and SAMPLER not in self.model.parts:
            self.train_sampler()

    def batches(
        self, users: Ints, question: Question, jobs: int | None, batch_size: int
    ) -> Iterator[list[Explanation]]:
        """`explain_all` by position, one batch of users at a time."""
        check_count("batch_size", batch_size)
        check_count("jobs", 1 if jobs is None else jobs)
        self.prepare(question)
        work = partial(self.explain_lists, question=question)
        return in_shards(work, users, batch_size, "Explaining", jobs=jobs)

    def explain_lists(self, users: Ints, question: Question) -> list[Explanation]:
        """One batch of `explain_all`, by position."""
        inquiry = Inquiry(self.model, question)
        return self._answer_all(
            Case(inquiry, standing, taste, item, rank)
            for standing in Standing.of(self.model, users, question.k)
            for taste in [inquiry.taste(standing.user)]
            for rank, item in enumerate(standing.listed.tolist(), start=1)
        )

    def train_sampler(self, users: Iterable[Id] | None = None) -> Self:
        """Train the path sampler on a sample of these users' lists. `model.save` keeps it."""
        positions = self.model.graph.users.select(users)
        with small_products():
            policy = train_policy(self.model, positions, self.model.settings.seed)
        self.model.parts[SAMPLER] = dict(policy.state_dict())
        return self

    @property
    def policy(self) -> Policy:
        if SAMPLER not in self.model.parts:
            self.train_sampler()
        weights = self.model.parts[SAMPLER]
        if self._policy is None or self._policy[0] is not weights:
            self._policy = weights, Policy.restored(weights)
        return self._policy[1]

    def _case(self, user: Id, item: Id, options: dict[str, Any]) -> Case:
        inquiry = Inquiry(self.model, Question.checked(options))
        users, position = inquiry.graph.users.positions([user]), inquiry.graph.items.position(item)
        standing = next(Standing.of(self.model, users, inquiry.question.k))
        if np.isneginf(standing.scores[position]):
            raise KgcausalError(
                f"item '{item}' is not in the top {standing.k} of user '{user}', and cannot be: "
                "lists leave out what the user already has"
            )
        taste = inquiry.taste(standing.user)
        return Case(inquiry, standing, taste, position, standing.rank(position))

    def _answer_all(self, cases: Iterable[Case]) -> list[Explanation]:
        with small_products():
            return [self._answer(case) for case in cases]

    def _answer(self, case: Case) -> Explanation:
        """Try each kind that the question allows, until one flips."""
        question = case.question
        kinds = [
            space
            for space in _SPACES
            if question.kind in (space.kind, "auto") and space.layer in case.inquiry.layers
            if case.listed or space in (AttributeSpace, HistorySpace)
        ]
        if question.kind == "auto" and question.allow is not None:
            kinds = [space for space in kinds if space.names_relations]
        if not kinds:
            ignored = {
                "history": "interactions",
                "modality": "features",
                "auto": "edges" if question.allow is None else "attributes",
            }.get(question.kind, "attributes")
            return unanswered(case, "unsupported", f"{self.model!r} reads no {ignored}")
        if case.listed and len(case.standing.leaders) <= question.k:
            return unanswered(case, "none_exists", "no other item is left to take its place")
        evaluations, proof_evaluations, proven, searched = 0, 0, True, []
        for make_space in kinds:
            space = make_space(case)
            solver, search = Solver(space, evaluations), self._search_for(question)
            if search == "policy" and (space.layer is not Layer.ITEM_ATTRIBUTES or not case.listed):
                search = "greedy"  # the policy walks the attributes that an item has
            exhaustive = question.search == "auto" and question.budget is None and solver.cheap
            solver.solve(partial(self._propose, solver, search), enumerate_first=exhaustive)
            evaluations += solver.evaluations
            proof_evaluations += solver.proof_evaluations
            effort = {"evaluations": evaluations, "proof_evaluations": proof_evaluations}
            if solver.flips:
                search = "exhaustive" if solver.by_enumeration else search
                return answered(solver, search=search, **effort)
            proven &= solver.none_exists
            searched.append(space)
        empty = not any(space.max_size for space in searched)
        reason = "there is nothing of that kind to edit" if empty else None
        return unanswered(
            case, "none_exists" if proven else "not_found", reason, searched, **effort
        )

    def _search_for(self, question: Question) -> str:
        if question.search != "auto":
            return question.search
        # The policy leads where evaluations are dear or few. But training it by plain forward
        # passes takes longer than a hundred explanations, so that waits to be asked for.
        if not Evaluator(self.model).is_fast:
            return "policy" if SAMPLER in self.model.parts else "greedy"
        few = question.budget is not None and question.kind == "swap" and question.max_edits >= 5
        return "policy" if few else "greedy"

    def _propose(self, solver: Solver, search: str, count: int) -> Ints:
        space, case = solver.space, solver.space.case
        if search == "greedy":
            unlimited = case.question.budget is None
            if unlimited and space.probe.is_dear and isinstance(space, SubsetSpace):
                return searches.measured(space, count, solver.trial)
            return searches.greedy(space, count)
        rng = np.random.default_rng([case.question.seed, case.standing.user, case.item])
        if search == "random":
            return searches.uniform(space, count, rng)
        return searches.guided(space, count, PolicyGuide(self.policy, space), rng)
