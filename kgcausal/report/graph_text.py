"""What a graph holds, for the terminal."""

from typing import Any

from kgcausal.terminal import printable, table


def signal_text(signal: dict[str, Any]) -> str:
    if signal["informative"] is None:
        return f"Attribute signal: {signal['reason']}."
    if signal["informative"]:
        return f"Attribute signal: yes (z = {signal['z']})."
    return (
        f"Attribute signal: none (z = {signal['z']}). Items that share an attribute are no more "
        "alike than shuffled ones, so attribute explanations will hold on the model and may mean "
        "nothing. Check that the attributes belong to these item ids."
    )


def graph_text(facts: dict[str, Any]) -> str:
    splits = ", ".join(f"{count:,} {name}" for name, count in facts["splits"].items() if count)
    lines = [
        f"{facts['users']:,} users, {facts['items']:,} items, "
        f"{facts['interactions']:,} interactions ({splits})",
        f"{facts['attributes']:,} attribute rows on {facts['items_with_attributes']:,} items",
    ]
    if relations := facts["relations"]:
        rows = [[name, *(f"{n:,}" for n in counts.values())] for name, counts in relations.items()]
        lines.append(table(["relation", "rows", "values", "items"], rows))
    lines += [f"{facts[name]:,} rows of {name}" for name in ("triples", "friends") if facts[name]]
    for name, label in (("user_columns", "User columns"), ("modalities", "Features")):
        lines += [printable(f"{label}: {', '.join(facts[name])}")] if facts[name] else []
    lines += [signal_text(facts["attribute_signal"]), *map(printable, facts["notes"])]
    return "\n".join(lines)
