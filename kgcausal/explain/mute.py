"""A user's request: stop showing me this, and its like."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from kgcausal.base.arrays import Ints, row_of, row_sizes
from kgcausal.base.errors import KgcausalError, check_choice, check_count
from kgcausal.base.terminal import printable
from kgcausal.explain.plausible import similar_to, typical_of
from kgcausal.explain.wording import attribute_label, listing
from kgcausal.graph import EdgeType
from kgcausal.graph.changes import as_edits, make_changes, stack_candidates
from kgcausal.graph.ids import Id
from kgcausal.models import Recommender
from kgcausal.models.ranking import EMPTY, top_k
from kgcausal.whatif.cases import BaseRanking, Cases
from kgcausal.whatif.evaluator import effects_for, scorer_for
from kgcausal.whatif.ragged import sent
from kgcausal.whatif.shortened import is_personal

Kind = Literal["history", "taste", "attribute", "items"]
KINDS: tuple[Kind, ...] = ("history", "taste", "attribute", "items")
_MOST_REMOVALS, _TRIED = 5, 32
_NAMED = 2
_WIDEST = 0.15  # of the catalogue, for an attribute to be hidden or forgotten


@dataclass(frozen=True)
class Mute:
    """docs/questions.md defines every field. `model` serves the list as it is afterwards."""

    user: str
    item: str
    k: int
    kind: Kind
    text: str
    edits: list[dict[str, str]]
    exclude: pd.DataFrame = field(repr=False, compare=False)
    attribute: dict[str, str] | None
    similar: list[str]
    similar_gone: list[str]
    others_gone: list[str]
    items: list[str]
    model: Recommender = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Every field but the model, as plain values. `exclude` is the list of its items."""
        figures = {name: value for name, value in vars(self).items() if name != "model"}
        return figures | {"exclude": self.exclude["item"].tolist()}

    def __str__(self) -> str:
        return printable(self.text)


class _Option(NamedTuple):
    kind: Kind
    items: Ints  # that leave the history, or that the filter takes
    attribute: int | None = None
    listed: Ints | None = None  # the list afterwards


def mute(
    model: Recommender, user: Id, item: Id, k: int = 10, kind: Kind | Literal["auto"] = "auto"
) -> Mute:
    """Find a small change to one user's data or filter that takes an item and its like away.

    Args:
        model: Any fitted model. It stays as it is.
        user: The user's id.
        item: The id of an item in their top k.
        k: The length of the list.
        kind: `history` forgets up to five items, and `taste` all those with one attribute.
            `attribute` hides the items that have one, and `items` hides this one and its like by
            their ids, which always works. `auto` is the smallest of the first three, or else that.

    Returns:
        The change, checked on the model, with what goes from the list. No other user's changes.

    Examples:
        >>> muted = kc.mute(model, "7", item := model.recommend("7")["item"][0])
        >>> item in muted.model.recommend("7")["item"].tolist()
        False
    """
    if not isinstance(model, Recommender):
        raise KgcausalError(f"mute takes a fitted model, not a {type(model).__name__}")
    check_count("k", k)
    check_choice("kind", kind, ("auto", *KINDS))
    search = _Search(model, user, item, k)
    options = [one for name in KINDS[:-1] if kind in ("auto", name) for one in search.options(name)]
    for option in sorted(filter(search.will_do, options), key=search.size):
        if (muted := search.checked(option)) is not None:
            return muted
    if kind not in ("auto", "items"):
        raise KgcausalError(
            f"no change of the kind {kind} was found that takes '{item}' and its like from this "
            "user's list alone, and leaves half of the rest: use the kind auto or items"
        )
    muted = search.checked(_Option("items", search.unwanted))
    assert muted is not None
    return muted


class _Search:
    def __init__(self, model: Recommender, user: Id, item: Id, k: int) -> None:
        self._model, self._graph, self._k = model, (graph := model.graph), k
        self._user, self._item = graph.users.position(user), graph.items.position(item)
        ranking = BaseRanking(model, np.array([self._user]), k)
        self._before = (listed := ranking.leaders[0, :k])[listed != EMPTY]
        if self._item not in self._before:
            raise KgcausalError(
                f"item '{item}' is not in the top {k} of user '{user}': raise k, or keep it out "
                "with exclude"
            )
        self._cases = Cases(ranking, np.array([[0], [self._item], [ranking.rank(0, self._item)]]))
        self._scores, self._history = ranking.scores, graph.train.of(self._user)
        self.unwanted = np.append(self._item, similar_to(model, self._item))
        self._others = np.setdiff1d(self._before, self.unwanted)

    def options(self, kind: Kind) -> Iterator[_Option]:
        if kind == "attribute":
            for attribute, holders in self._attributes():
                hidden = self._scores.index_fill(1, sent(holders, self._model.device), -torch.inf)
                yield _Option(kind, holders, attribute, top_k(hidden, self._k).items[0])
        elif is_personal(self._model) and EdgeType.INTERACTIONS in self._model.responds_to:
            yield from self._removals() if kind == "history" else self._tastes()

    def _attributes(self) -> Iterator[tuple[int, Ints]]:
        """The item's own that describe its like: half of those have it, and few others."""
        held = self._graph.item_attributes
        typical = typical_of(self._graph, self.unwanted) >= len(self.unwanted) / 2
        narrow = row_sizes(held.reverse) <= max(
            _WIDEST * len(self._graph.items), len(self.unwanted)
        )
        for attribute in np.intersect1d(
            held.of(self._item), np.flatnonzero(typical & narrow)
        ).tolist():
            yield attribute, row_of(held.reverse, attribute)

    def _without(self, removals: list[Ints]) -> Tensor:
        changes = [make_changes(EdgeType.INTERACTIONS, self._user, items) for items in removals]
        batch = sent(stack_candidates(changes), self._model.device)
        scorer = scorer_for(self._model, EdgeType.INTERACTIONS)(self._cases)
        return scorer.scores(batch.new_zeros(len(batch)), batch)

    def _tastes(self) -> Iterator[_Option]:
        had = ((one, np.intersect1d(holders, self._history)) for one, holders in self._attributes())
        found = {one: items for one, items in had if 0 < len(items) <= len(self._history) / 2}
        lists = top_k(self._without([*found.values()]), self._k).items if found else ()
        for (attribute, items), listed in zip(found.items(), lists, strict=True):
            yield _Option("taste", items, attribute, listed)

    def _removals(self) -> Iterator[_Option]:
        """Each step adds the removal that leaves the unwanted items least far inside the list."""
        effects = effects_for(self._cases).of_items[0].cpu().numpy()[self._history]
        tried = self._history[np.argsort(-effects, kind="stable")[:_TRIED]]
        chosen, unwanted = tried[:0], sent(self.unwanted, self._model.device)
        for _ in range(min(_MOST_REMOVALS, len(self._history) // 2)):
            sets = [np.append(chosen, one) for one in np.setdiff1d(tried, chosen)]
            scores = self._without(sets)
            for items, listed in zip(sets, top_k(scores, self._k).items, strict=True):
                yield _Option("history", items, None, listed)
            bars = top_k(scores.index_fill(1, unwanted, -torch.inf), self._k).scores[:, -1:]
            leads = np.nan_to_num(scores[:, unwanted].cpu().numpy(), neginf=-1e9) - bars.clip(
                min=-1e9
            )
            if not (leads := leads.clip(min=0).sum(axis=1)).all():
                return
            chosen = sets[leads.argmin()]

    def _lost(self, option: _Option) -> int:
        assert option.listed is not None
        return len(np.setdiff1d(self._others, option.listed))

    def will_do(self, option: _Option) -> bool:
        assert option.listed is not None
        is_clear = not np.isin(option.listed, self.unwanted).any()
        is_full = (option.listed != EMPTY).sum() == len(self._before)
        return is_clear and is_full and self._lost(option) <= len(self._others) / 2

    def size(self, option: _Option) -> tuple[int, float]:
        """What the user gives up, with the other items that go; then how badly it fits its like."""
        named = 1 if option.kind == "attribute" else len(option.items)
        alike = np.isin(option.items, self.unwanted).sum()
        return named + self._lost(option), -alike / (len(option.items) + len(self.unwanted))

    def checked(self, option: _Option) -> Mute | None:
        """By a plain pass, which has the last word."""
        graph, forgets = self._graph, option.kind in ("history", "taste")
        user, ids = graph.users[self._user], graph.items.index
        changes = make_changes(EdgeType.INTERACTIONS, self._user, option.items)
        edits = as_edits(graph, changes.tolist() if forgets else ())
        exclude = pd.DataFrame({"user": user, "item": ids[option.items[: 0 if forgets else None]]})
        model = self._model.what_if(edits) if forgets else self._model.with_filter(exclude=exclude)
        (after,) = model.lists(np.array([self._user]), self._k).items
        if np.isin(after, self.unwanted).any():
            return None
        similar = self._before[np.isin(self._before, self.unwanted[1:])]
        others = self._before[~np.isin(self._before, [*self.unwanted, *after])]
        attribute = None
        if option.attribute is not None:
            attribute = dict(
                zip(("relation", "value"), graph.attributes[option.attribute], strict=True)
            )
        return Mute(
            user=user,
            item=graph.items[self._item],
            k=self._k,
            kind=option.kind,
            text=self._text(option, len(similar), len(others)),
            edits=[edit.to_dict() for edit in edits],
            exclude=exclude,
            attribute=attribute,
            similar=ids[self.unwanted[1:]].tolist(),
            similar_gone=ids[similar].tolist(),
            others_gone=ids[others].tolist(),
            items=ids[after[after != EMPTY]].tolist(),
            model=model,
        )

    def _text(self, option: _Option, similar: int, others: int) -> str:
        graph, count = self._graph, len(option.items)
        titles = [graph.titles[item] for item in option.items]
        label = "" if option.attribute is None else attribute_label(graph, option.attribute)
        change = {
            "history": f"Forgetting {listing(titles)}",
            "taste": f"Forgetting what you had with {label} ({listing(titles[:_NAMED], count)})",
            "attribute": f"Hiding the {count:,} items with {label}",
            "items": f"Hiding it and the {count - 1} items most like it",
        }[option.kind]
        rest = (
            f"{others} other item{' goes' if others == 1 else 's go'} too"
            if others
            else "Nothing else goes"
        )
        likes = f" and {similar} similar item{'s' * (similar > 1)}" * bool(similar)
        return (
            f"{change} takes {graph.titles[self._item]}{likes} out of your top {self._k}, and no "
            f"similar item is left in it. {rest}."
        )
