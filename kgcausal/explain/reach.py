"""A seller's question: who gets this item, what that rests on, and what would widen it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kgcausal.base.arrays import Bools, Ints, column_sizes, row_of
from kgcausal.base.errors import KgcausalError, check_count
from kgcausal.base.terminal import paragraph, table
from kgcausal.explain.plausible import Plausible
from kgcausal.explain.tastes import COMMON
from kgcausal.explain.wording import attribute_label, ordinal
from kgcausal.graph import EdgeType, KnowledgeGraph
from kgcausal.graph.changes import NEW, NONE, OLD, as_edits, make_changes
from kgcausal.graph.ids import Id
from kgcausal.models import Recommender
from kgcausal.models.provenance import about, about_text
from kgcausal.models.ranking import EMPTY, top_k
from kgcausal.whatif.audience import NEAR, ItemAudience, moves_one_score
from kgcausal.whatif.cases import BaseRanking, Cases, keys_of, ranks_in
from kgcausal.whatif.evaluator import effects_for
from kgcausal.whatif.ragged import sent
from kgcausal.whatif.shortened import is_personal, lists_without

_SAMPLE = 64  # users, for what is only estimated
_NAMED = 3
_CLEARLY_MORE = 1.5  # times its share of all rows: what a taste must have of the effects
_MOST_GROUPS, _FEWEST_IN_GROUP = 25, 30


@dataclass(frozen=True)
class Change:
    kind: str  # attribute, co-purchase or taste
    text: str
    users: int  # who have the item in their top k after the edits
    edits: list[dict[str, str]] = field(repr=False)


@dataclass(frozen=True, repr=False)
class Reach:
    """docs/questions.md defines every field."""

    item: str
    title: str
    k: int
    users: int
    near: int
    possible: int
    rows: int
    usual_rank: int | None
    usual_rows: int | None
    audience: list[str]
    near_audience: list[str]
    groups: dict[str, dict[str, float]]
    losses: list[Change]
    gains: list[Change]
    reason: str | None
    about: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        """Every field, as plain values."""
        changes = {name: [*map(vars, getattr(self, name))] for name in ("losses", "gains")}
        return vars(self) | changes

    def __repr__(self) -> str:
        blocks = [
            paragraph(
                f"{self.title} is in the top {self.k} of {self.users:,} of the {self.possible:,} "
                f"users who may be shown it, and in the top {NEAR * self.k} of {self.near:,} more."
            )
        ]
        if self.usual_rank is not None:
            usual = (
                f"For the usual user it is about {ordinal(self.usual_rank)}. It has {self.rows:,} "
                f"rows, where the usual listed item has {self.usual_rows:,}."
            )
            blocks.append(paragraph(usual, "  "))
        for column, shares in self.groups.items() if self.users else ():
            best = sorted(shares, key=lambda label: -shares[label])[:_NAMED]
            rates = ", ".join(f'{shares[label]:.1%} of "{label}"' for label in best)
            blocks.append(paragraph(f"The share that it reaches, by {column}: {rates}.", "  "))
        for title, changes in (
            ("What that rests on", self.losses),
            ("What would widen it", self.gains),
        ):
            rows = [[c.text, f"{c.users:,}", f"{c.users - self.users:+,}"] for c in changes]
            blocks += [table([title, "users", "change"], rows)] * bool(rows)
        blocks += [paragraph(f"No change is offered: {self.reason}.")] * bool(self.reason)
        return "\n".join([*blocks, paragraph(about_text(self.about))])


def reach(model: Recommender, item: Id, k: int = 10, *, most: int = 3) -> Reach:
    """Who gets an item and who nearly does, what that rests on, and what would widen it.

    Args:
        model: Any fitted model.
        item: The item's id.
        k: The length of the lists.
        most: How many attributes, co-purchases and gains to give, of each.

    Returns:
        The counts. Each is over all users, and equals what `model.what_if` gives.

    Examples:
        >>> found = kc.reach(model, item := model.recommend("7")["item"][0])
        >>> loss = found.losses[0]
        >>> len(model.what_if(loss.edits).shown_to(item)) == loss.users < found.users
        True
    """
    if not isinstance(model, Recommender):
        raise KgcausalError(f"reach takes a fitted model, not a {type(model).__name__}")
    check_count("k", k)
    check_count("most", most)
    graph, position = model.graph, model.graph.items.position(item)
    reads_attributes = EdgeType.ITEM_ATTRIBUTES in model.responds_to
    tries = None if moves_one_score(model) else 2 * most  # each then takes a forward pass
    removals, additions = [], []
    if reads_attributes:
        own = graph.item_attributes.of(position)
        own = own[np.argsort(-column_sizes(graph.item_attributes.matrix)[own], kind="stable")]
        removals = list(make_changes(EdgeType.ITEM_ATTRIBUTES, position, own[:tries, None]))
        plausible = Plausible.of(model, position)
        rivals, news = plausible.rivals[:tries, None], plausible.attributes[:tries, None]
        additions = list(make_changes(EdgeType.ITEM_ATTRIBUTES, position, rivals, news))
    found = ItemAudience(model, position, k, removals + additions)
    audience, near = found.ranked(1, k), found.ranked(k + 1, NEAR * k)

    losses = [
        _of_attributes(graph, changes, found.count(number), "")
        for number, changes in enumerate(removals if len(audience) else ())
    ]
    losses = sorted(losses, key=lambda change: change.users)[:most]
    if len(audience) and EdgeType.INTERACTIONS in model.responds_to:
        losses += _of_histories(model, found, audience, position, k, most, not reads_attributes)
    gains = [
        _of_attributes(
            graph,
            changes,
            found.count(len(removals) + number),
            f", like {plausible.holders[number]} of {len(plausible.similar)} similar items",
        )
        for number, changes in enumerate(additions)
    ]
    gains = sorted((c for c in gains if c.users > len(audience)), key=lambda c: -c.users)[:most]
    possible, popularity = _possible(model, position), column_sizes(graph.train.matrix)
    usual_rank, usual_rows = _usual(model, position, k, possible, popularity)
    return Reach(
        item=graph.items[position],
        title=graph.titles[position],
        k=k,
        users=len(audience),
        near=len(near),
        possible=int(possible.sum()),
        rows=int(popularity[position]),
        usual_rank=usual_rank,
        usual_rows=usual_rows,
        audience=graph.users.index[audience].tolist(),
        near_audience=graph.users.index[near].tolist(),
        groups=_by_group(graph, audience, possible),
        losses=sorted((c for c in losses if c.users < len(audience)), key=lambda c: c.users),
        gains=gains,
        reason=None if gains else _no_gain(reads_attributes, len(additions), possible),
        about=about(model, graph, {"k": k, "most": most}),
    )


def _no_gain(reads_attributes: bool, tried: int, possible: Bools) -> str:
    if not possible.any():
        return "every user has had the item, or the filter leaves it out"
    if not reads_attributes:
        return "the model reads no attributes"
    if not tried:
        return "its similar items share no attribute that it lacks"
    return "no attribute that its similar items suggest brings more users"


def _possible(model: Recommender, item: int) -> Bools:
    """The users whose lists do not leave it out."""
    everyone = model.graph.users.select(None)
    possible = ~model.filter.bars(everyone, np.full_like(everyone, item))
    possible[row_of(model.graph.excluded.reverse, item)] = False
    return possible


def _usual(
    model: Recommender, item: int, k: int, possible: Bools, popularity: Ints
) -> tuple[int, int] | tuple[None, None]:
    """In a sample of the lists: its median rank, and the median rows of the items in them."""
    users = np.random.default_rng(0).permutation(np.flatnonzero(possible))[: 2 * _SAMPLE]
    if not len(users):
        return None, None
    scores = model.list_scores(users)
    ranks, listed = (
        ranks_in(keys_of(scores), sent(users * 0 + item, model.device)),
        top_k(scores, k).items,
    )
    if (listed == EMPTY).all():
        return None, None
    return int(ranks.median()), int(np.median(popularity[listed[listed != EMPTY]]))


def _by_group(
    graph: KnowledgeGraph, audience: Ints, possible: Bools
) -> dict[str, dict[str, float]]:
    """The share that it reaches, for the columns with few values and the values with many users."""
    cells, vocabulary, shares = graph.user_attributes.matrix, graph.user_vocabulary, {}
    reached, sizes = column_sizes(cells[audience]), column_sizes(cells[possible])
    for column in vocabulary.relations:
        values = range(len(vocabulary))[vocabulary.of_relation(column)]
        large = [one for one in values if sizes[one] >= _FEWEST_IN_GROUP]
        if len(values) <= _MOST_GROUPS and len(large) > 1:
            shares[column] = {vocabulary[one][1]: float(reached[one] / sizes[one]) for one in large}
    return shares


def _of_attributes(graph: KnowledgeGraph, changes: Ints, users: int, more: str) -> Change:
    old, new = changes[0, OLD], changes[0, NEW]
    if new == NONE:
        text = f"Without its {attribute_label(graph, old)}"
    else:
        instead = "" if old == NONE else f' in place of "{graph.attributes[old][1]}"'
        text = f"With {attribute_label(graph, new)}{instead}{more}"
    return Change("attribute", text, users, _plain(graph, changes))


def _plain(graph: KnowledgeGraph, changes: Ints) -> list[dict[str, str]]:
    return [edit.to_dict() for edit in as_edits(graph, changes.tolist())]


def _of_histories(
    model: Recommender,
    found: ItemAudience,
    audience: Ints,
    item: int,
    k: int,
    most: int,
    tastes: bool,
) -> Iterator[Change]:
    """Some items leave the histories of all who now get this one."""
    graph, train = model.graph, model.graph.train
    effects = _effects(model, audience, item, k)
    sets: list[tuple[str, str, Sequence[int] | Ints]] = [
        ("co-purchase", graph.titles[other], [other])
        for other in np.argsort(-effects, kind="stable")[:most].tolist()
        if effects[other] > 0
    ]
    own, holders = graph.item_attributes.of(item), graph.item_attributes.reverse
    # An attribute of most items would take most of every history, and say nothing.
    rates = (holders[own] @ column_sizes(train.matrix)) / len(train)
    strengths = (
        (holders[own] @ effects - _CLEARLY_MORE * rates * effects.sum()) * (rates < COMMON) * tastes
    )
    for place in np.argsort(-strengths, kind="stable")[:most]:
        if strengths[place] > 0:
            label = f"anything with {attribute_label(graph, own[place])}"
            sets.append(("taste", label, row_of(holders, own[place])))
    theirs = np.isin(np.arange(len(graph.users)), audience)[train.sources]
    users = audience if is_personal(model) else graph.users.select(None)
    before = found.lists.items[found.users.searchsorted(users).clip(max=len(found.users) - 1), :k]
    for kind, label, others in sets:
        removed = theirs & np.isin(train.targets, others)
        count = (lists_without(model, removed, graph.excluded.matrix, users, before) == item).sum()
        owners = train.sources[removed]
        edits = make_changes(EdgeType.INTERACTIONS, owners, train.targets[removed])
        text = f"If {len(np.unique(owners)):,} of them had not had {label}"
        yield Change(kind, text, int(count), _plain(graph, edits))


def _effects(model: Recommender, audience: Ints, item: int, k: int) -> np.ndarray:
    """For each item, a first-order estimate of what it does for this one among the audience."""
    users = np.random.default_rng(0).permutation(audience)[:_SAMPLE]
    rows = np.arange(len(users))
    cases = Cases(BaseRanking(model, users, k), np.stack([rows, rows * 0 + item, rows * 0 + k]))
    effects = effects_for(cases).of_items[:, :-1].cpu().numpy()
    return (effects * model.graph.train.matrix[users].toarray()).sum(axis=0)
