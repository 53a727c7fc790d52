"""A regulator's question: what are the main parameters, and how much does each count?"""

from __future__ import annotations

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from kgcausal.base.arrays import Floats, Ints
from kgcausal.base.errors import KgcausalError, check_count
from kgcausal.base.terminal import paragraph, table
from kgcausal.fairness.figures import Figures
from kgcausal.fairness.signals import Kind, Switch, Switchboard
from kgcausal.fairness.text import shown
from kgcausal.fairness.user_groups import MIN_GROUP, Grouping, UserGroups, groupings_of
from kgcausal.metrics.estimates import mean_of_known
from kgcausal.metrics.ranking import slots_changed
from kgcausal.models import Recommender
from kgcausal.models.external.histories import HistoryFunction
from kgcausal.models.provenance import Date, about, about_text
from kgcausal.models.ranking import EMPTY
from kgcausal.models.validation import some_users
from kgcausal.runtime.progress import progress_bar

_CELLS, _CELLS_OF_A_FUNCTION, _FEWEST_USERS = 1 << 25, 1 << 22, 1000
_TRIED = 2  # attributes that are measured, for each that is given


class Share(Figures):
    slots_changed: float
    ndcg_lost: float | None


class Signal(Share):
    name: str
    kind: Kind
    relation: str | None
    value: str | None
    used: bool
    by_chance: float | None  # for removals from histories: what as many at random change
    groups: dict[str, dict[str, Share]]


class Drivers(Figures):
    """What `kgcausal.drivers` measured. docs/questions.md defines every field."""

    k: int
    users: int
    ndcg: float | None
    signals: list[Signal]
    about: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        """Everything as plain values."""
        return self.model_dump()

    def save(self, path: str | PathLike[str]) -> None:
        """Write a .json file, or a .html page in plain words that names no user."""
        from kgcausal.report.pages import write_report

        write_report("drivers", self.to_dict(), Path(path))

    def _repr_html_(self) -> str:
        from kgcausal.report.pages import page

        return page("drivers", self.to_dict(), whole=False)

    def __repr__(self) -> str:
        labels = [(name, label) for name, of in self.signals[0].groups.items() for label in of]
        chance = any(signal.by_chance is not None for signal in self.signals)
        header = ["switched off", "slots changed", *["by chance"] * chance, "NDCG lost"]
        rows = [
            [
                signal.name,
                shown(signal.slots_changed, ".1%") if signal.used else "unused",
                *[shown(signal.by_chance, ".1%")] * chance,
                shown(signal.ndcg_lost, ".4f"),
                *(shown(signal.groups[name][label].slots_changed, ".1%") for name, label in labels),
            ]
            for signal in self.signals
        ]
        title = f"What the top {self.k} of {self.users:,} users rests on"
        grid = table([*header, *(label for _, label in labels)], rows)
        return f"{title}, at NDCG {shown(self.ndcg)}:\n{grid}\n{paragraph(about_text(self.about))}"

    __str__ = __repr__


def drivers(
    model: Recommender,
    user_groups: str | Iterable[Grouping] | None = (),
    k: int = 10,
    *,
    attributes: int = 10,
    min_group: int = MIN_GROUP,
    seed: int = 0,
    date: Date | None = None,
) -> Drivers:
    """Switch off each thing that the lists may rest on, and measure what changes.

    Args:
        model: Any fitted model. If it reads no attributes, their items are removed from histories.
        user_groups: Groupings of the users, as in `audit`, to give the figures for too.
        k: The length of the lists.
        attributes: How many of the strongest single attributes to give.
        min_group: Smaller groups are left out.
        seed: For the sample of users of a large graph, and for random removals.
        date: The report's date. By default, today.

    Returns:
        The `signals`, strongest first, each with the share of slots that change and the NDCG lost.

    Examples:
        >>> relations = [one.name for one in kc.drivers(model).signals if one.kind == "relation"]
        >>> sorted(relations[:3])
        ['genre', 'setting', 'theme']
    """
    if not isinstance(model, Recommender):
        raise KgcausalError(f"drivers takes a fitted model, not a {type(model).__name__}")
    settings = {"k": k, "attributes": attributes, "min_group": min_group, "seed": seed}
    for name, value in settings.items():
        check_count(name, value, minimum=int(name in ("k", "min_group")))
    groupings = groupings_of(model.graph, user_groups)
    subject = about(
        model, model.graph, settings | {"user_groups": [g.name for g in groupings]}, date
    )
    model, graph = model.judged_on("test"), model.graph
    cells = _CELLS_OF_A_FUNCTION if isinstance(model.structure, HistoryFunction) else _CELLS
    users = some_users(graph.users.select(None), len(graph.items), seed, cells, _FEWEST_USERS)
    board = Switchboard(model, users, k, seed)
    meter, signals = _Meter(model, users, board.lists, k, groupings, min_group), []
    switches = list(board.switches(_TRIED * attributes))
    with progress_bar("Switching off", len(switches), "signals") as bar:
        for switch in switches:
            signals.append(meter.signal(switch))
            bar.update()
    signals.sort(key=lambda signal: (-signal.slots_changed, not signal.used))
    singles = [signal for signal in signals if signal.kind == "attribute"]
    # Removing any rows changes a list, so an attribute has to do more than that.
    singles.sort(key=lambda signal: (signal.by_chance or 0) - signal.slots_changed)
    weaker = {signal.name for signal in singles[attributes:]}
    signals = [one for one in signals if one.kind != "attribute" or one.name not in weaker]
    ndcg = mean_of_known(meter.ndcg)
    return Drivers(k=k, users=len(users), ndcg=ndcg, signals=signals, about=subject)


class _Meter:
    def __init__(
        self,
        model: Recommender,
        users: Ints,
        lists: Ints,
        k: int,
        groupings: list[UserGroups],
        min_group: int,
    ) -> None:
        self._users, self._lists, self._k, self._test = users, lists, k, model.holdout("test")
        self._served = (lists != EMPTY).any(axis=1)
        if not self._served.any():
            raise KgcausalError("there is nothing to measure: every list is empty")
        self.ndcg = self._ndcg(lists)
        self._members = {
            groups.name: {
                label: members
                for number, label in enumerate(groups.labels)
                if (members := self._served & (groups.of_user[users] == number)).sum() >= min_group
            }
            for groups in groupings
        }

    def _ndcg(self, lists: Ints) -> Floats:
        return self._test.quality(self._users, lists, self._k)["ndcg"]

    def signal(self, switch: Switch) -> Signal:
        lists = switch.lists() if switch.lists else self._lists
        changed, lost = slots_changed(self._lists, lists), self.ndcg - self._ndcg(lists)

        def share(members: np.ndarray) -> Share:
            return Share(
                slots_changed=changed[members].mean(), ndcg_lost=mean_of_known(lost[members])
            )

        chance = None
        if switch.by_chance:
            chance = float(slots_changed(self._lists, switch.by_chance())[self._served].mean())
        relation, value = switch.attribute or (
            switch.name if switch.kind == "relation" else None,
            None,
        )
        return Signal(
            name=switch.name,
            kind=switch.kind,
            relation=relation,
            value=value,
            used=switch.lists is not None,
            by_chance=chance,
            **share(self._served).model_dump(),
            groups={
                name: {label: share(members) for label, members in of.items()}
                for name, of in self._members.items()
            },
        )
