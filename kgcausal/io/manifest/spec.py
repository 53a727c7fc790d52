"""What a manifest may say. docs/manifest.md describes each key."""

from __future__ import annotations

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, field_validator, model_validator

from kgcausal.base.errors import DataError, KgcausalError
from kgcausal.base.options import Options
from kgcausal.io.dialect import Conventions, Dialect
from kgcausal.io.limits import MAX_MANIFEST_BYTES
from kgcausal.io.text import reading

MANIFEST = "graph.toml"

type Some[Entry] = Annotated[
    tuple[Entry, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])
]


class Recoding(Options):
    """From a cell to attribute values. The steps apply in this order."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    split: str | None = Field(default=None, min_length=1)
    pattern: str | None = None
    bins: Annotated[int, Field(ge=2, le=1000)] | tuple[float, ...] | None = None
    width: float | None = Field(default=None, gt=0)
    names: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.bins is not None and self.width is not None:
            raise ValueError("give bins or width, not both")
        if isinstance(self.bins, tuple) and (
            not self.bins or sorted(set(self.bins)) != list(self.bins)
        ):
            raise ValueError("bins must be a count, or edges that rise")
        try:
            if self.pattern is not None and re.compile(self.pattern).groups != 1:
                raise ValueError("pattern needs exactly one (group), which is the value")
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"pattern is no regular expression: {error}") from None
        return self


class Attribute(Recoding):
    column: str | None = None  # by default, the one named like the attribute
    flags: tuple[str, ...] = ()  # or several columns of 0 and 1, each a value


class Source(Dialect):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    file: Some[str] = Field(min_length=1)  # several only for RDF
    query: str | None = None
    predicate: Some[str] = ()

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, values: Any) -> Any:
        return {"file": values} if isinstance(values, str) else values

    @field_validator("file")
    @classmethod
    def _local(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if "://" in name or "\0" in name:
                raise ValueError(f"{name!r} is no path of a file, and loading fetches nothing")
        return names


class Split(Options):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    column: str
    train: str = "train"
    valid: str = "valid"
    test: str = "test"


class Interactions(Source):
    format: Literal["table", "lists", "matrix"] = "table"
    propensities: str | None = None
    split: Split | None = None


class Wide(Source):
    attributes: dict[str, Attribute] | None = None

    @field_validator("attributes", mode="before")
    @classmethod
    def _from_names(cls, names: Any) -> Any:
        return {str(name): {} for name in names} if isinstance(names, list | tuple) else names


class Knowledge(Source):
    links: Source | None = None
    labels: Source | None = None
    relation_labels: Source | None = None
    relations: Some[str] | None = None
    exclude: Some[str] = ()
    inverses: dict[str, str] = Field(default_factory=dict)
    recode: dict[str, Recoding] = Field(default_factory=dict)
    hops: int = Field(default=3, ge=1, le=8)


class Rdf(Options):
    user_prefix: str | None = None
    item_prefix: str | None = None
    language: str = "en"


class Manifest(Conventions):
    min_rating: float | None = None
    interactions: Interactions | None = None
    train: Interactions | None = None
    valid: Interactions | None = None
    test: Interactions | None = None
    left_out: Source | None = None
    items: Some[Wide] = ()
    users: Wide | None = None
    attributes: Some[Source] = ()
    triples: Source | None = None
    knowledge: Some[Knowledge] = ()
    friends: Source | None = None
    features: dict[str, Source] = Field(default_factory=dict)
    rdf: Rdf = Rdf()

    @model_validator(mode="after")
    def _one_training_table(self) -> Self:
        if self.interactions is not None and self.train is not None:
            raise ValueError("give either [interactions] or [train]")
        return self


def parse_manifest(values: dict[str, Any], name: object) -> Manifest:
    try:
        return Manifest.checked(values)
    except KgcausalError as error:
        raise DataError(f"{name}: {error}") from None


def read_manifest(path: Path) -> Manifest:
    with reading(path):
        if path.stat().st_size > MAX_MANIFEST_BYTES:
            raise DataError(f"{path} is over the limit of {MAX_MANIFEST_BYTES >> 20} MB")
        text = path.read_text(encoding="utf-8-sig")
    try:
        values = tomllib.loads(text)
    except RecursionError:
        raise DataError(f"{path} is nested too deeply") from None
    except ValueError as error:
        raise DataError(f"{path} is not TOML: {error}") from None
    return parse_manifest(values, path)
