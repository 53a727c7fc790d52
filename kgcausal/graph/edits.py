"""Typed edits to a knowledge graph, and their JSON forms."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import MISSING, dataclass, fields
from typing import Any, ClassVar, Literal

from kgcausal.base.errors import EditError
from kgcausal.graph.ids import as_id

Op = Literal["remove", "add", "replace"]


@dataclass(frozen=True)
class Edit:
    """One change to the graph. Wherever edits are taken, the dicts of `from_dict` do as well.

    Examples:
        >>> kc.Edit.from_dict({"op": "remove", "user": "7", "item": "1"}).op
        'remove'
    """

    op: Op
    ops: ClassVar[tuple[str, ...]] = ("remove", "add", "replace")

    def __post_init__(self) -> None:
        for name, value in self.to_dict().items():
            if type(value) is not str:
                if isinstance(value, Iterable) and not isinstance(value, str):
                    raise EditError(f"an edit's {name} must be text or a number, not {value!r}")
                object.__setattr__(self, name, as_id(value))
        if self.op not in self.ops:
            raise EditError(f"op must be {' or '.join(self.ops)} in the edit {self.to_dict()}")
        if (self.op == "replace") != (getattr(self, "new_value", None) is not None):
            raise EditError(f"new_value goes with replace, and only with it: {self.to_dict()}")

    def to_dict(self) -> dict[str, str]:
        """As plain values.

        Returns:
            What `from_dict` takes.

        Examples:
            >>> kc.Edit.from_dict({"op": "add", "user": 7, "item": 1}).to_dict()
            {'op': 'add', 'user': '7', 'item': '1'}
        """
        return {name: value for name, value in vars(self).items() if value is not None}

    @staticmethod
    def from_dict(form: Mapping[str, Any]) -> Edit:
        """Make the kind of edit that the keys call for. docs/data.md lists them.

        Args:
            form: `op`, and the ends of the edge: such as user and item, or item, relation and
                value.

        Returns:
            The edit.

        Examples:
            >>> form = {"op": "remove", "item": "1", "relation": "genre", "value": "War"}
            >>> kc.Edit.from_dict(form).value
            'War'
        """
        given = {name: value for name, value in form.items() if value is not None}
        for edit_type in Edit.__subclasses__():
            required = {field.name for field in fields(edit_type) if field.default is MISSING}
            if required <= given.keys() <= {field.name for field in fields(edit_type)}:
                return edit_type(**given)
        raise EditError(
            f"{dict(form)} is no edit: besides op, give item, relation and value; user and item; "
            "user, relation and value; head, relation and value; item and modality; "
            "or relation and value"
        )


@dataclass(frozen=True)
class AttributeEdit(Edit):
    """Change one attribute of one item."""

    item: str
    relation: str
    value: str
    new_value: str | None = None


@dataclass(frozen=True)
class InteractionEdit(Edit):
    """Take an item out of a user's history, or put one in: at a `timestamp`, or else now."""

    user: str
    item: str
    timestamp: str | None = None
    ops = ("remove", "add")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.timestamp is not None and self.op != "add":
            raise EditError(f"a timestamp goes only with add: {self.to_dict()}")


@dataclass(frozen=True)
class UserAttributeEdit(Edit):
    """Change one cell of the users table."""

    user: str
    relation: str
    value: str
    new_value: str | None = None


@dataclass(frozen=True)
class FactEdit(Edit):
    """Change a fact about an attribute value, such as a director's country."""

    head: str
    relation: str
    value: str
    new_value: str | None = None


@dataclass(frozen=True)
class ModalityEdit(Edit):
    """Take one table of features away from an item, or give it back."""

    item: str
    modality: str
    ops = ("remove", "add")


@dataclass(frozen=True)
class GlobalEdit(Edit):
    """Remove an attribute from every item, or with side="user" from every user.

    With side="history", the items that have it leave every user's history instead.
    """

    relation: str
    value: str
    side: Literal["item", "user", "history"] | None = None
    ops = ("remove",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.side not in (None, "item", "user", "history"):
            raise EditError(f"side must be item or user, or history, in the edit {self.to_dict()}")


EditLike = Edit | Mapping[str, Any]
Edits = EditLike | Iterable[EditLike]


def parse_edits(edits: Edits) -> list[Edit]:
    """One edit or several, typed or as dicts, as a list of typed edits."""
    if isinstance(edits, Edit):
        return [edits]
    if isinstance(edits, Mapping):
        return [Edit.from_dict(edits)]
    if isinstance(edits, str | bytes) or not isinstance(edits, Iterable):
        raise EditError(f"an edit is an Edit or a dict, not {edits!r}")
    return [edit for entry in edits for edit in parse_edits(entry)]
