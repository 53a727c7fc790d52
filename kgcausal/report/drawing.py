"""Lay out the paths behind an explanation, narrowly enough for a phone.

The user is on top and the item below. Between them, history items on the left lead to attributes
on the right. What the edits remove or add is marked.
"""

from __future__ import annotations

import textwrap
import unicodedata
from dataclasses import dataclass, field

from kgcausal.base.terminal import printable
from kgcausal.explain import Explanation
from kgcausal.explain.wording import ordinal, relation_label

WIDTH, FONT, LEADING = 400, 12, 14
# The stroke and the fill of each style.
STYLES = {
    "plain": ("#8794a5", "#f5f7fa"),
    "main": ("#2563a8", "#e8f0fa"),
    "remove": ("#b4471b", "#fdf0ea"),
    "add": ("#1d7a46", "#e9f6ee"),
}
_COLUMN, _LEFT, _RIGHT, _RAIL = 158, 22, 220, 8
_HEIGHT, _ROW, _TOP = 50, 58, 62
_LETTER = 6.6  # a typical width
_DID = {"remove": "removed", "add": "added", "replace": "replaced"}

Point = tuple[float, float]


@dataclass(frozen=True)
class Box:
    x: float
    y: float
    width: float
    caption: str
    text: str
    style: str
    height: float = _HEIGHT

    @property
    def middle(self) -> float:
        return self.y + self.height / 2

    @property
    def lines(self) -> list[tuple[float, str]]:
        """The baselines and texts: the caption, then up to two lines."""
        texts = [*_fitted(self.caption, self.width, 1), *_fitted(self.text, self.width, 2)]
        first = self.middle - LEADING * (len(texts) - 1) / 2 + FONT / 3
        return [(first + LEADING * place, text) for place, text in enumerate(texts)]


@dataclass
class Drawing:
    label: str
    boxes: list[Box] = field(default_factory=list)
    links: list[tuple[list[Point], str]] = field(default_factory=list)

    @property
    def height(self) -> float:
        return max(box.y + box.height for box in self.boxes) + 1


def _fitted(text: str, width: float, lines: int) -> list[str]:
    text = printable(text)[:400]
    wide = sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)
    letters = int((width - 10) / _LETTER / (1 + wide / max(len(text), 1)))
    rows = textwrap.wrap(text, letters) or [""]
    return rows if len(rows) <= lines else [*rows[: lines - 1], f"{rows[lines - 1][:-1]}…"]


def drawing_of(why: Explanation) -> Drawing:
    def title(item: str) -> str:
        return why.titles.get(item, item)

    # Each node's caption, text and style.
    history: dict[str, tuple[str, str, str]] = {}
    attributes: dict[tuple[str, str], tuple[str, str, str]] = {}
    edits = [edit.to_dict() for edit in why.edits]
    if why.kind == "taste":  # it may remove hundreds of items: those on its paths stand for all
        on_paths = {path["history_item"] for path in why.paths}
        edits = [edit for edit in edits if edit["item"] in on_paths]
    for edit in edits:
        did, style = _DID[edit["op"]], "add" if edit["op"] == "add" else "remove"
        if "user" in edit:
            history[edit["item"]] = did, title(edit["item"]), style
            continue
        relation, value = edit.get("relation", "features"), edit.get("value") or edit["modality"]
        name = " › ".join(filter(None, [edit.get("head"), relation_label(relation)]))  # noqa: RUF001
        text = " → ".join(filter(None, [value, edit.get("new_value")]))
        attributes[relation, value] = f"{did}: {name}", text, style
    if more := len(why.edits) - len(edits):
        history[""] = "removed", f"{more:,} more like these", "remove"
    pairs = [(path["history_item"], (path["relation"], path["value"])) for path in why.paths]
    for item, (relation, value) in pairs:
        history.setdefault(item, ("in the history", title(item), "plain"))
        attributes.setdefault((relation, value), (relation_label(relation), value, "plain"))

    rows = max(len(history), len(attributes))

    def column(x: float, nodes: dict) -> dict:
        step = _ROW * rows / max(len(nodes), 1)
        return {
            key: Box(x, _TOP + step * place + (step - _ROW) / 2, _COLUMN, *node)
            for place, (key, node) in enumerate(nodes.items())
        }

    left, right = column(_LEFT, history), column(_RIGHT, attributes)
    ranks = " → ".join(ordinal(rank) for rank in (why.rank, why.new_rank) if rank)
    user = Box(1, 1, _LEFT + _COLUMN - 1, "user", why.user, "main")
    item = Box(110, _TOP + _ROW * rows + 4, WIDTH - 111, ranks, title(why.item), "main")
    drawing = Drawing(why.text, [user, *left.values(), *right.values(), item])
    for source, target in pairs:
        start, end = left[source].middle, right[target].middle
        drawing.links.append(([(_LEFT + _COLUMN, start), (_RIGHT, end)], "plain"))
    for box in left.values():
        points = [(_RAIL, user.y + _HEIGHT), (_RAIL, box.middle), (box.x, box.middle)]
        drawing.links.append((points, box.style))
    for box in right.values():
        rail = WIDTH - _RAIL
        points = [(rail, item.y), (rail, box.middle), (box.x + _COLUMN, box.middle)]
        drawing.links.append((points, box.style))
    return drawing
