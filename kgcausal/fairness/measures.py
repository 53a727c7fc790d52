"""The figures of an audit that are followed over time, and how much of each is noise.

Users and items fall into buckets by a hash of their ids, and each figure is worked out again
without each bucket: a jackknife. Two reports have the same buckets, so noise that they share
cancels, though neither says anything of a single user.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from kgcausal.base.arrays import Bools, Floats
from kgcausal.base.errors import DataError
from kgcausal.base.files import note_input
from kgcausal.fairness.figures import AuditFigures, Shown
from kgcausal.fairness.item_groups import ItemGroups
from kgcausal.fairness.user_groups import UserGroups
from kgcausal.metrics.exposure import coverage, disparity, exposure, gini
from kgcausal.models.provenance import about_text

BUCKETS = 32
Report = AuditFigures | Mapping[str, Any] | str | PathLike[str]
Family = Literal["ndcg", "calibration", "disparity", "gini", "coverage"]


class Measure(NamedTuple):
    family: Family
    panel: str  # what it is of
    group: str | None  # of the users
    value: float
    noise: Floats  # the squares of these sum to its variance

    @property
    def name(self) -> str:
        return _name(self.panel, self.group)


def _name(panel: str, group: str | None) -> str:
    return panel if group is None else f'{panel} "{group}"'


def _of_users(grouping: str, item_group: str | None = None) -> str:
    return f"{'NDCG' if item_group is None else f'Calibration in {item_group}'} by {grouping}"


def _of_items(name: str, against: str) -> str:
    return f"Disparity by {name}" + f" against {against}" * (against != "catalogue")


def noise_of(
    shown: Shown,
    ndcg: Floats,
    calibrations: Mapping[str, Floats],
    of_users: Sequence[UserGroups],
    of_items: Sequence[ItemGroups],
    min_group: int,
) -> dict[str, list[float]]:
    """By each measure's name. A user without a value has NaN."""
    users, items = ((ids.draws >> 1) % BUCKETS for ids in (shown.graph.users, shown.graph.items))
    users = users.astype(np.int64)

    def means(values: Floats, members: Bools | bool = True) -> Floats:
        buckets = users[known := members & ~np.isnan(values)]
        sums, counts = (np.bincount(buckets, weights, BUCKETS) for weights in (values[known], None))
        return (sums.sum() - sums) / (counts.sum() - counts).clip(min=1)

    again = {"NDCG": means(ndcg)}
    for groups in of_users:
        for number in np.flatnonzero(np.bincount(groups.of_user) >= min_group):
            for item_group, values in ((None, ndcg), *calibrations.items()):
                name = _name(_of_users(groups.name, item_group), groups.labels[number])
                again[name] = means(values, groups.of_user == number)
    # A bucket's items go with its users, since which items are lucky is chance too.
    rest = [
        (slots + 1e-12, items != bucket if (items != bucket).any() else items == bucket)
        for bucket in range(BUCKETS)
        for slots in [shown.slots - exposure(shown.lists[users == bucket], len(items))]
    ]
    again["Gini"] = np.array([gini(slots[kept]) for slots, kept in rest])
    again["Coverage"] = np.array([coverage(slots[kept].round()) for slots, kept in rest])
    for one in of_items:
        found = [disparity(one.shares(slots * kept), one.target) for slots, kept in rest]
        again[_of_items(one.name, one.against)] = np.array(found)
    scale = np.sqrt((BUCKETS - 1) / BUCKETS)
    return {name: ((v - v.mean()) * scale).round(7).tolist() for name, v in again.items()}


def read_report(report: Report) -> Mapping[str, Any]:
    """An audit's figures, from itself, its `to_dict()` or its .json file."""
    source, figures = "the report", report
    if isinstance(report, AuditFigures):
        return report.model_dump()
    try:
        if isinstance(report, str | PathLike):
            note_input(path := Path(report))
            source = str(path)
            figures = json.loads(path.read_bytes())
        assert isinstance(figures, Mapping)
        about_text(figures["about"]), figures["k"], measures_of(figures)
    except OSError as error:
        raise DataError(f"cannot read {source}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError, AssertionError):
        raise DataError(
            f"{source} is no audit of this version of kgcausal: make one with kgcausal audit "
            "--out FILE.json"
        ) from None
    return figures


def measures_of(figures: Mapping[str, Any]) -> dict[str, Measure]:
    """By name, without those that are undefined, or of groups too small to judge."""
    found = {}
    for family, panel, group, value in _values(figures):
        if value is not None:
            noise = np.array(figures["noise"][name := _name(panel, group)], dtype=float).reshape(
                BUCKETS
            )
            if not np.isfinite([*noise, value]).all():
                raise ValueError(name)
            found[name] = Measure(family, panel, group, float(value), noise)
    return found


def _values(figures: Mapping[str, Any]) -> Iterator[tuple[Family, str, str | None, float | None]]:
    yield "ndcg", "NDCG", None, figures["ndcg"]
    for grouping, side in figures["users"].items():
        for label, group in side["groups"].items():
            if not group["small"]:
                yield "ndcg", _of_users(grouping), label, group["ndcg"]
                for item_group, value in group["calibration"].items():
                    yield "calibration", _of_users(grouping, item_group), label, value
    for name, side in figures["items"].items():
        yield "disparity", _of_items(name, side["against"]), None, side["disparity"]
    yield "gini", "Gini", None, figures["gini"]
    yield "coverage", "Coverage", None, figures["coverage"]
