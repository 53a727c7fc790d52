"""What each of a model's signals is, in words for the public."""

from typing import Any

from kgcausal.explain.wording import relation_label

_TERMS = {
    "popularity": ("Popularity", "How many people have chosen an item."),
    "trend": ("Trend", "Whether an item has been chosen more often lately than before."),
    "recency": ("What you chose last", "Your latest choices count for more than your older ones."),
    "item links": ("What goes together", "People who chose what you chose also chose this item."),
    "item vectors": ("People like you", "The item suits people whose choices resemble yours."),
    "fixes": ("Corrections for fairness", "The order is adjusted to treat groups more evenly."),
    "filter": ("What may be shown", "Rules keep some items out, such as those not available."),
}


def signal_title(signal: dict[str, Any]) -> str:
    label = relation_label(signal["relation"] or signal["name"])
    match signal["kind"]:
        case "term":
            return _TERMS[signal["name"]][0]
        case "attribute":
            return f'{label[0].upper()}{label[1:]} "{signal["value"]}"'
        case "user column":
            return f"Your {label}"
    return f"The item's {label}"


def signal_meaning(signal: dict[str, Any]) -> str:
    if signal["kind"] == "term":
        return _TERMS[signal["name"]][1]
    if signal["kind"] == "user column":
        return "It is taken from your profile."
    if signal["by_chance"] is None:
        return "It is compared with that of the items that you have chosen."
    what = "it" if signal["kind"] == "attribute" else "your favourite one"
    return f"The system does not read this, but follows your choices of items with {what}."
