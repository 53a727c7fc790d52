"""The answer to one question."""

from __future__ import annotations

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from kgcausal.graph import Edit

Status = Literal["found", "popular", "none_exists", "not_found", "unsupported"]


@dataclass(frozen=True)
class Explanation:
    """A set of edits that takes an item out of a user's top k, or with `why_not` brings it in.

    It is a claim about this model with these weights, not about one trained again.
    docs/explanations.md defines every field.

    Examples:
        >>> why = kc.Explainer(model).explain("7", model.recommend("7")["item"][9])
        >>> why.status, why.rank, why.new_rank > 10
        ('found', 10, True)
    """

    user: str
    item: str
    k: int
    kind: str
    status: Status
    rank: int
    text: str
    summary: str = ""
    minimality: Literal["minimal", "minimum"] | None = None
    scope: str | None = None
    new_rank: int | None = None
    replacement: str | None = None
    edits: tuple[Edit, ...] = ()
    attributes: tuple[dict[str, str], ...] = ()
    p_value: float | None = None
    popularity: dict[str, Any] | None = None
    trending: bool = False
    paths: tuple[dict[str, Any], ...] = ()
    counterfactual: dict[str, str] | None = None
    cost: float | None = None
    question: Literal["why", "why_not"] = "why"
    search: str | None = None
    evaluations: int = 0
    proof_evaluations: int = 0
    reason: str | None = None
    attribute_signal: bool | None = None
    filter: str | None = None
    alternatives: tuple[Explanation, ...] = ()
    titles: dict[str, str] = field(default_factory=dict, repr=False, compare=False)  # for drawing

    @property
    def found(self) -> bool:
        return self.status == "found"

    def to_dict(self) -> dict[str, Any]:
        """As plain values.

        Returns:
            Every field but the titles, ready for JSON.

        Examples:
            >>> next(kc.Explainer(model).explain_all("7")).to_dict()["rank"]
            1
        """
        figures = vars(self) | {
            "edits": [edit.to_dict() for edit in self.edits],
            "attributes": [dict(attribute) for attribute in self.attributes],
            "paths": [dict(path) for path in self.paths],
            "alternatives": [other.to_dict() for other in self.alternatives],
        }
        del figures["titles"]
        return figures

    def save(self, path: str | PathLike[str]) -> None:
        """Write it to a file.

        Args:
            path: A drawing as .svg, .png or .pdf, a page as .html, or its fields as .json.

        Examples:
            >>> next(kc.Explainer(model).explain_all("7")).save("why.svg")
        """
        from kgcausal.report.pages import write_explanation

        write_explanation(self, Path(path))

    def _repr_html_(self) -> str:
        from kgcausal.report.pages import page

        return page("explanations", [self], whole=False)

    def __str__(self) -> str:
        return self.text
