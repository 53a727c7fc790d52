"""GroupLens's three forms of MovieLens, as their READMEs describe them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from kgcausal.graph.schema import SCHEMAS
from kgcausal.io.delimited import find_header
from kgcausal.io.dialect import Dialect
from kgcausal.io.layouts.present import present
from kgcausal.io.text import reading

_RATINGS = ["user", "item", "rating", "timestamp"]
_GENRES = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy "
    "Film-Noir Horror Musical Mystery Romance Sci-Fi Thriller War Western"
)
_OCCUPATIONS = (
    "other,academic/educator,artist,clerical/admin,college/grad student,customer service,"
    "doctor/health care,executive/managerial,farmer,homemaker,K-12 student,lawyer,programmer,"
    "retired,sales/marketing,scientist,self-employed,technician/engineer,tradesman/craftsman,"
    "unemployed,writer"
)
_DECADE = {"column": "title", "pattern": r"\((\d{4})\)", "width": 10}
_LISTED = {
    "genre": {"column": "genres", "split": "|", "names": {"(no genres listed)": ""}},
    "decade": _DECADE,
}


def with_u_data(folder: Path, encoding: str) -> dict[str, Any] | None:
    genres = _GENRES.split()
    films = {
        "delimiter": "|",
        "header": ["item", "title", "_released", "_on_video", "_address", *genres],
        "attributes": {"genre": {"flags": genres}, "decade": _DECADE},
    }
    users = {"delimiter": "|", "header": ["user", "age", "gender", "occupation", "zip"]}
    tables = present(
        folder,
        interactions={"file": "u.data", "delimiter": "\t", "header": _RATINGS},
        items={"file": "u.item", **films},
        users={"file": "u.user", **users},
    )
    return {"encoding": "latin-1", **tables} if "interactions" in tables else None


def with_ratings_dat(folder: Path, encoding: str) -> dict[str, Any] | None:
    occupations = {str(code): name for code, name in enumerate(_OCCUPATIONS.split(","))}
    users = {
        "header": ["user", "gender", "age", "occupation", "zip"],
        "attributes": {"gender": {}, "age": {}, "occupation": {"names": occupations}, "zip": {}},
    }
    films = {"header": ["item", "title", "genres"], "attributes": _LISTED}
    tables = present(
        folder,
        interactions={"file": "ratings.dat", "delimiter": "::", "header": _RATINGS},
        items={"file": "movies.dat", "delimiter": "::", **films},
        users={"file": "users.dat", "delimiter": "::", **users},
    )
    is_10m = (folder / "tags.dat").exists()
    return (
        {"encoding": "utf-8" if is_10m else "latin-1", **tables}
        if "interactions" in tables
        else None
    )


def with_ratings_csv(folder: Path, encoding: str) -> dict[str, Any] | None:
    """Only with MovieLens's own columns: many other data sets have a ratings.csv."""
    tables = present(
        folder,
        interactions={"file": "ratings.csv"},
        items={"file": "movies.csv", "attributes": _LISTED},
    )
    wanted = {"interactions": {"user", "item"}, "items": {"item", "title", "genres"}}
    for name, table in tables.items():
        path = folder / table["file"]

        def lacks(names: list[str], name: str = name) -> int:
            return len(wanted[name] - set(map(SCHEMAS[name].column_for, names)))

        with reading(path, encoding):
            if lacks(find_header(path, Dialect(encoding=encoding), lacks).names):
                return None
    return tables if "interactions" in tables else None
