"""What a graph holds, for the terminal."""

from typing import Any

from kgcausal.base.terminal import printable, table

_RELATIONS_SHOWN = 25
_LEAKS = {
    "valid_in_train": "valid rows are also in train",
    "test_in_train": "test rows are also in train",
    "test_in_valid": "test rows are also in valid",
    "test_before_end_of_train": "test rows are older than the last training row",
}


def signal_text(signal: dict[str, Any]) -> str:
    if signal["informative"] is None:
        return f"Attribute signal: {signal['reason']}."
    sources = {f" in {name}": verdict for name, verdict in signal["sources"].items()}
    tested = {
        place: one for place, one in (sources or {"": signal}).items() if one["z"] is not None
    }
    verdicts = "; ".join(_verdict_text(place, verdict) for place, verdict in tested.items())
    lacking = any(not one["informative"] and "shift" not in one for one in tested.values())
    advice = lacking * (
        " Where there is none, items that share an attribute are no more alike than shuffled ones."
    ) + (not signal["informative"]) * (
        " Attribute explanations will hold on the model and may mean nothing. Check that the "
        "attributes belong to these item ids."
    )
    return printable(f"Attribute signal: {verdicts}.{advice}")


def _verdict_text(place: str, verdict: dict[str, Any]) -> str:
    if "shift" not in verdict:
        return f"{'yes' if verdict['informative'] else 'none'}{place} (z = {verdict['z']})"
    by = verdict["shift"]
    return (
        f"a wrong join{place}: a shift of {by:+} fits better (z = {verdict['shift_z']} against "
        f"{verdict['z']}), which gives each item's attributes to the item {abs(by)} "
        f"{'before' if by < 0 else 'after'} it in the order of the table's {verdict['shift_order']}"
    )


def graph_text(facts: dict[str, Any]) -> str:
    splits = ", ".join(f"{count:,} {name}" for name, count in facts["splits"].items() if count)
    lines = [
        f"{facts['users']:,} users, {facts['items']:,} items, "
        f"{facts['interactions']:,} interactions ({splits})"
    ]
    if files := [[read["file"], read["table"], f"{read['rows']:,}"] for read in facts["files"]]:
        lines += ["", table(["file", "read as", "rows"], files, left=2)]
    lines += ["", *_attribute_lines(facts), ""]
    lines += [f"{facts[name]:,} rows of {name}" for name in ("triples", "friends") if facts[name]]
    for name, label in (("user_columns", "User columns"), ("modalities", "Features")):
        lines += [printable(f"{label}: {', '.join(facts[name])}")] if facts[name] else []
    if facts["splits"]["valid"] or facts["splits"]["test"]:
        leaks = [f"{count:,} {_LEAKS[name]}" for name, count in facts["leaks"].items() if count]
        lines.append(f"Leaks between splits: {'; '.join(leaks) or 'none'}.")
    if facts["attributes"]:
        lines.append(signal_text(facts["attribute_signal"]))
    if facts["notes"]:
        lines += ["", "Merged, dropped or left unread:"]
        lines += [printable(f"  {note}") for note in facts["notes"]]
    return "\n".join(lines).rstrip()


def _attribute_lines(facts: dict[str, Any]) -> list[str]:
    lines = [f"{facts['attributes']:,} attribute rows on {facts['items_with_attributes']:,} items"]
    relations = sorted(facts["relations"].items(), key=lambda pair: -pair[1]["items"])
    rows = [
        [
            name,
            f"{counts['samples'][0]['title']:.32}: {counts['samples'][0]['value']:.28}",
            *(f"{counts[key]:,}" for key in ("rows", "values", "items")),
        ]
        for name, counts in relations[:_RELATIONS_SHOWN]
    ]
    if rows:
        lines.append(table(["relation", "sample", "rows", "values", "items"], rows, left=2))
    if len(relations) > len(rows):
        lines.append(f"  and {len(relations) - len(rows)} more relations, which --json lists")
    for link in facts["links"]:
        pairs = "; ".join(f"{one['title']} = {one['entity']}" for one in link["samples"])
        linked = f"{link['items']:,} of {facts['items']:,} items have an entity in {link['file']}"
        lines.append(printable(f"{linked}: {pairs}"))
    return lines
