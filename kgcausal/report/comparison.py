"""A comparison of models as text, as a picture and as data."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from kgcausal.base.files import check_output
from kgcausal.base.reports import write_text
from kgcausal.base.terminal import printable, table
from kgcausal.debias.comparison import MEASURES
from kgcausal.report.pictures import PICTURES, save_figure

_TITLES = {
    "ndcg": "NDCG",
    "debiased_recall": "debiased recall",
    "tail_share": "tail's share",
    "gini": "Gini",
    "rmse": "RMSE",
}


def comparison_text(results: pd.DataFrame) -> str:
    measures, fitted = [name for name in MEASURES if name in results], results.dropna(subset="ndcg")

    def figure(row: pd.Series, name: str) -> str:
        margin = (row[f"{name}_high"] - row[f"{name}_low"]) / 2
        return "" if pd.isna(row[name]) else f"{row[name]:.4f} ± {margin:.4f}"

    rows = [
        [name, row["verdict"], *(figure(row, m) for m in measures), f"{row['seconds']:.1f}"]
        for name, row in fitted.iterrows()
    ]
    lines = [
        table(
            ["model", "against the first", *map(_TITLES.__getitem__, measures), "seconds"],
            rows,
            left=2,
        )
    ]
    lines += [
        printable(f"Not fitted: {name}: {row['reason']}")
        for name, row in results.drop(fitted.index).iterrows()
    ]
    return "\n".join(lines)


def comparison_json(results: pd.DataFrame) -> str:
    return results.reset_index().to_json(orient="records", indent=1)


def check_comparison_path(path: Path) -> None:
    check_output(path, (".json", *PICTURES), "a comparison goes to .json, .png, .svg or .pdf")


def save_comparison(results: pd.DataFrame, path: str | Path) -> None:
    from matplotlib.figure import Figure

    check_comparison_path(path := Path(path))
    if path.suffix.lower() == ".json":
        write_text(comparison_json(results), path)
        return
    fitted = results.dropna(subset="ndcg")
    measures, places = [name for name in MEASURES if name in results], range(len(fitted))
    figure = Figure((2.3 * len(measures) + 4, 0.3 * len(fitted) + 1), layout="constrained")
    *panels, clock = figure.subplots(1, len(measures) + 1, sharey=True)
    for panel, name in zip(panels, measures, strict=True):
        panel.hlines(places, fitted[f"{name}_low"], fitted[f"{name}_high"])
        panel.plot(fitted[name], places, "o")
        panel.axvline(fitted[name].iloc[0], color="grey", linestyle=":")
        panel.set_title(_TITLES[name])
        panel.locator_params(axis="x", nbins=4)
    clock.barh(places, fitted["seconds"], height=0.5)
    clock.set_title("seconds to fit")
    panels[0].set_yticks(places, fitted.index, parse_math=False)
    clock.invert_yaxis()
    save_figure(figure, path, dpi=110)
