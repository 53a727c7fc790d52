"""What a file cannot say of itself."""

from __future__ import annotations

import codecs
from typing import Literal

from pydantic import Field, field_validator

from kgcausal.base.options import Options

ROW_NUMBER = "#"  # in `columns`: the row's own number, from 0, is the id


class Conventions(Options):
    """None leaves the choice to the file's content, and where that is ambiguous gives an error."""

    encoding: str | None = None
    day_first: bool | None = None
    decimal: Literal[".", ","] | None = None

    @field_validator("encoding")
    @classmethod
    def _known(cls, name: str | None) -> str | None:
        try:
            b"".decode(codecs.lookup(name or "utf-8").name)
        except (LookupError, ValueError):
            raise ValueError(f"{name!r} is no known encoding") from None
        return name

    @property
    def codec(self) -> str:
        return self.encoding or "utf-8"


class Dialect(Conventions):
    delimiter: str | None = Field(default=None, min_length=1, pattern=r'^[^\r\n"]+$')
    header: tuple[str, ...] | None = Field(default=None, min_length=1)  # for a file that has none
    columns: dict[str, str] = Field(default_factory=dict)  # our name = the file's
    spaces_in: Literal["first", "last"] | None = None  # a column, where spaces are the delimiter
