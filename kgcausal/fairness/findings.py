"""An audit's figures in plain words. No finding calls anything fair: it says what was shown."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from kgcausal.explain.wording import listing, relation_label
from kgcausal.fairness.advice import NOTHING, advice
from kgcausal.fairness.figures import (
    AuditFigures,
    Baseline,
    Causes,
    Change,
    Finding,
    Gap,
    ItemSide,
    NdcgGap,
    Probes,
    Switches,
    UserGroup,
    UserSide,
)
from kgcausal.fairness.item_groups import POPULARITY
from kgcausal.fairness.user_groups import MISSING

_NAMED = 3
_NAMED_SMALL = 8
_BELOW_CHANCE = 0.45
_SIDES = {"user": "the users' ", "history": "the histories' items with "}
_OF_MODEL = ("name", "settings", "fixes", "filter", "repeats")
_AGAINST = {"catalogue": "of the catalogue", "merit": "of the merit", "target": "as its target"}


def findings(figures: AuditFigures) -> list[Finding]:
    """One for each grouping: a headline, details, and whether it shows a difference."""
    found = [_users(name, side) for name, side in figures.users.items()]
    found += [_items(name, side) for name, side in figures.items.items()]
    counts, details = figures.counts, list(figures.notes)
    if counts.users_without_a_list:
        details.append(f"{counts.users_without_a_list:,} users have no list, and score zero.")
    if counts.users_only_in_test:
        details.append(
            f"{counts.users_only_in_test:,} users are only in the test rows: they score zero "
            "overall, and are in no group."
        )
    headline = (
        f"The lists show {figures.coverage:.0%} of the {counts.items:,} items, "
        f"with a Gini of {figures.gini:.2f}."
    )
    if POPULARITY not in figures.items:
        details.append(
            "What to do: to see how the slots could be spread, audit items by popularity."
        )
    elif figures.items[POPULARITY].significant:
        details.append("What to do: to spread the slots, see the finding on items by popularity.")
    else:
        details.append(NOTHING)
    found.append(Finding(topic="All lists", flagged=False, headline=headline, details=details))
    if figures.baseline:
        found.insert(0, _since(figures.baseline, figures.about))
    return sorted(found, key=lambda finding: not finding.flagged)


def change_text(change: Change) -> str:
    return (
        f"{change.measure} went from {change.before:.3f} to {change.after:.3f}, where noise "
        f"accounts for up to {change.margin:.3f}"
    )


def _since(baseline: Baseline, about: dict[str, Any]) -> Finding:
    worse, changes = baseline.worse, baseline.changes
    headline = f"Nothing is shown to be worse, among {len(changes)} figures."
    if worse:
        headline = (
            f"{len(worse)} of {len(changes)} figures {'is' if len(worse) == 1 else 'are'} shown "
            "to be worse."
        )
    moved = [*worse, *(change for change in changes if change.verdict == "better")]
    details = [f"{one.verdict.capitalize()}: {change_text(one)}." for one in moved[:_NAMED_SMALL]]
    if missing := baseline.not_compared:
        details.append(
            f"Only one of the two reports has {listing(missing[:_NAMED], len(missing))}."
        )
    now, then = about["model"], baseline.about.get("model", {})
    if other := [name for name in _OF_MODEL if now.get(name) != then.get(name)]:
        details.append(f"The two models differ in their {listing(other)}.")
    if worse:
        details.append(
            "What to do: audit the earlier model on the new data. If that is as bad, the data has "
            "changed, and the findings below offer fixes; if not, keep the earlier model."
        )
    else:
        details.append("What to do: nothing. Give this report to the next as --baseline.")
    topic = f"Since {baseline.about['date']}"
    return Finding(topic=topic, flagged=bool(worse), headline=headline, details=details)


def cause_label(edit: dict[str, str]) -> str:
    whose = _SIDES.get(edit.get("side", ""), "")
    return f'{whose}{relation_label(edit["relation"])} "{edit["value"]}"'


def _tested(gap: NdcgGap) -> Iterator[tuple[str, Gap, float, str]]:
    """Each measure: its name, its gap, the size of that, and its field in a group."""
    if gap.ndcg is not None:
        yield "NDCG", gap, gap.ndcg, "ndcg"
    if gap.adjusted and gap.adjusted.ndcg is not None:
        yield "NDCG at equal history length", gap.adjusted, gap.adjusted.ndcg, "adjusted"
    if gap.recall:
        yield "recall", gap.recall, gap.recall.recall, "recall"


def _verdict(gap: NdcgGap, groups: dict[str, UserGroup]) -> tuple[bool, str, list[str]]:
    """Whether any measure shows a gap, the headline, and a line for each measure."""
    if not (gap.interval and gap.recall and gap.recall.interval and gap.adjusted):
        return False, f"Quality cannot be compared: {gap.reason}.", []
    shown = [(name, one.clearest, field) for name, one, _, field in _tested(gap) if one.clearest]
    if not shown:
        most = f"{gap.interval[1]:.3f} NDCG, or {gap.recall.interval[1]:.3f} recall,"
        return False, f"No gap in quality is shown; one of up to {most} is not ruled out.", []
    name, (better, worse), field = shown[0]
    low, high = (getattr(groups[label], field) for label in (worse, better))
    headline = (
        f'Users in "{worse}" get worse lists than those in "{better}": '
        f"{name} {low:.3f} against {high:.3f}."
    )
    if (adjusted := gap.adjusted).ndcg is not None and not adjusted.significant and gap.significant:
        verdict = "disappears" if adjusted.ndcg < (gap.ndcg or 0) / 2 else "is no longer shown"
        headline += f" At equal history length the gap {verdict} ({adjusted.ndcg:.3f})."
    elif adjusted.clearest == [worse, better]:
        headline += " At equal history length the gap is reversed."
    details = []
    for name, one, size, _ in _tested(gap):
        same = (one.best, one.worst) == (better, worse)
        which = "" if same else f', from "{one.best}" down to "{one.worst}"'
        chance = "" if one.significant else ", which may be chance"
        span = " to ".join(f"{end:.3f}" for end in one.interval or ())
        details.append(f"The gap in {name} is {size:.3f} (95% interval {span}){which}{chance}.")
    if gap.adjusted.ndcg is None:
        details.append(f"It may be due to history length: {gap.adjusted.reason}.")
    return True, headline, details


def _users(name: str, side: UserSide) -> Finding:
    gap, groups = side.gap, side.groups
    flagged, headline, details = _verdict(gap, groups)
    details += _causes(side.causes, "gap") if gap.significant else []
    if small := [label for label, group in groups.items() if group.small]:
        which = listing(small) if len(small) <= _NAMED_SMALL else f"{len(small)} groups"
        count = sum(groups[label].n for label in small)
        details.append(
            f"Too small to judge, with under {side.min_group} tested users, and so left out of "
            f"the gaps: {which} ({count:,} users in all)."
        )
    if missing := sum(group.n for label, group in groups.items() if MISSING in label):
        details.append(f"{missing:,} users lack a label, and are shown as {MISSING}.")
    details += [*_calibrations(groups), *_leaks(side.counterfactual, side.probes)]
    if gap.ndcg is None:
        details.append(
            "What to do: hold out test rows of more users, or merge the groups, or lower "
            "--min-group."
        )
    else:
        details.append(advice(side.remedy))
    return Finding(
        topic=f"Users by {name}",
        flagged=flagged,
        headline=headline,
        details=details,
    )


def _calibrations(groups: dict[str, UserGroup]) -> Iterator[str]:
    judged = {label: group.calibration for label, group in groups.items() if not group.small}
    for name in next(iter(judged.values()), ()):
        known = sorted(
            (value, label) for label, of in judged.items() if (value := of[name]) is not None
        )
        if len(known) > 1:
            (low, worst), (high, best) = known[0], known[-1]
            yield (
                f"Lists mirror their users' own mix of {name} in {low:.0%} of the slots for "
                f'"{worst}", and in {high:.0%} for "{best}".'
            )


def _leaks(switched: Switches, probes: Probes) -> Iterator[str]:
    if switched.reads and switched.items_changed is not None:
        yield (
            f"Switching a user's group changes {switched.lists_changed:.0%} of lists, "
            f"and {switched.items_changed:.0%} of their items."
        )
    if probes.linear is not None:
        start = "Probes" if switched.reads else "The model does not read this; probes"
        yield (
            f"{start} recover the group from user vectors at AUC {probes.linear:.2f} (linear) "
            f"and {probes.nonlinear:.2f} (non-linear), where 0.50 is chance."
        )
        if probes.linear < _BELOW_CHANCE:
            yield "Below chance is what erasure leaves among the users that it was fitted on."


def _items(name: str, side: ItemSide) -> Finding:
    groups = side.groups
    label = min(groups, key=lambda label: groups[label].share - groups[label].target)
    group, flagged = groups[label], side.significant
    shares = f"{group.share:.1%} of the slots, with {group.target:.1%} {_AGAINST[side.against]}"
    details = [
        f"{side.disparity:.1%} of all slots would have to move to match; "
        f"in the training rows it is {side.training_disparity:.1%}."
    ]
    if flagged:
        headline = f'Items in "{label}" get {shares}.'
        details += _causes(side.causes, "disparity")
    else:
        headline = (
            "Slots are no further from the target than chance among the items would put them."
        )
    details.append(advice(side.remedy))
    return Finding(
        topic=f"Items by {name}",
        flagged=flagged,
        headline=headline,
        details=details,
    )


def _causes(causes: Causes | None, what: str) -> list[str]:
    if not causes:
        return []
    if not causes.edits:
        return [f"No cause is named: {causes.reason}."]
    if (causes.after or 0) >= (causes.before or 0):
        return ["No cause is named: what cut the gap on other rows does not on the test rows."]
    names = [cause_label(edit) for edit in causes.edits]
    if len(names) > _NAMED + 1:
        names[_NAMED:] = [f"{len(names) - _NAMED} more"]
    text = f"{listing(names)} takes the {what} from {causes.before:.3f} to {causes.after:.3f}"
    if causes.ndcg_before is not None:
        text += f", and NDCG from {causes.ndcg_before:.3f} to {causes.ndcg_after:.3f}"
    left = "" if causes.unexplained is None else f" {causes.unexplained:.0%} stays unexplained."
    if causes.raises_the_worst is False:
        left += " That is no remedy: it does not raise the worst served group."
    if causes.status == "found":
        return [f"Cause: removing {text}.{left}"]
    short = f"No set of attributes was shown to cut it by {causes.fraction:.0%}."
    return [f"{short} At best, removing {text}.{left}"]
