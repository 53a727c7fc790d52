"""Options and output that several commands share."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kgcausal.base.errors import KgcausalError
from kgcausal.base.reports import json_text
from kgcausal.base.terminal import printable

if TYPE_CHECKING:
    from kgcausal.graph import KnowledgeGraph
    from kgcausal.models import Recommender

DATA_HELP = "A folder, a graph.toml, one table, or movielens-100k, movielens-1m or coat."
Data = Annotated[str, typer.Argument(metavar="DATA", help=DATA_HELP)]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `kgcausal train`.")]
Users = Annotated[
    list[str] | None, typer.Option("--user", help="A user's id; repeat for more. [default: all]")
]
K = Annotated[int, typer.Option("-k", "--k", min=1, help="The length of a list.")]
Device = Annotated[str, typer.Option(help="auto, cpu or cuda.")]
Ray = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster.")]
UserGroups = Annotated[
    list[str] | None,
    typer.Option(
        "--user-group", metavar="COLUMN", help="Such as gender, age:25,40 or 'gender*age'."
    ),
]
MinGroup = Annotated[int, typer.Option(min=1, help="Smaller groups of users are not judged.")]
Date = Annotated[
    str | None, typer.Option(metavar="YYYY-MM-DD", help="The report's. [default: today]")
]
Seed = Annotated[int, typer.Option(min=0)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Repeats = Annotated[
    bool | None,
    typer.Option(
        "--repeats/--no-repeats", help="May lists hold items again? [default: as trained]"
    ),
]
MinRating = Annotated[
    float | None, typer.Option(help="Rows that are rated lower are no positives.")
]
Encoding = Annotated[str | None, typer.Option(help="The encoding of text files. [default: utf-8]")]
DayFirst = Annotated[
    bool | None, typer.Option("--day-first/--month-first", help="For dates such as 03/04/2020.")
]
Decimal = Annotated[str | None, typer.Option(help="The decimal mark, for numbers such as 1,234.")]


class Style(StrEnum):
    AUTO = "auto"
    TEXT = "text"
    DATA = "data"

    @property
    def for_people(self) -> bool:
        return sys.stdout.isatty() if self is Style.AUTO else self is Style.TEXT


Format = Annotated[
    Style,
    typer.Option(
        "--format", help="For stdout: text, or data (CSV, JSON). auto: text on a terminal."
    ),
]


def say(message: str) -> None:
    """Progress and notes go to stderr, so that stdout holds only results."""
    print(printable(message), file=sys.stderr)


def show(report: Any, style: Style) -> None:
    """As its text, or as the JSON of its `to_dict()`."""
    print(report if style.for_people else json_text(report.to_dict()))


def assignments(option: str, texts: list[str] | None) -> dict[str, Any]:
    pairs = [text.rpartition("=") for text in texts or []]
    for name, _, value in pairs:
        if not name:
            raise KgcausalError(f"{option} takes NAME=VALUE, not {value!r}")
    return {name: value for name, _, value in pairs}


def new_model(name: str, settings: dict[str, str], seed: int, device: str) -> "Recommender":
    """A seed or a device among the settings wins over the command's own."""
    from kgcausal.store import model_named

    chosen: dict[str, Any] = {"seed": seed, "device": device, **settings}
    return model_named(name)(**chosen)


def load_data(
    data: str,
    min_rating: float | None,
    encoding: str | None,
    day_first: bool | None,
    decimal: Any,
    addition: bool = False,
) -> "KnowledgeGraph":
    from kgcausal.io import load

    return load(
        data,
        min_rating=min_rating,
        encoding=encoding,
        day_first=day_first,
        decimal=decimal,
        addition=addition,
    )


def placed(command: typer.Context, device: str, ray: str | None) -> str:
    """Join the cluster, if any, until the command ends. Gives the device to load a model on."""
    if ray is None:
        return device
    if device not in ("auto", "cpu"):
        raise KgcausalError("--ray runs on the cluster's CPUs: leave out --device")
    from kgcausal.runtime.cluster import on_ray

    command.with_resource(on_ray(ray))
    return "cpu"


def show_or_save(answer: Any, out: Path | None, style: Style) -> None:
    if out is None:
        show(answer, style)
    else:
        answer.save(out)
        say(f"Wrote {out}")
