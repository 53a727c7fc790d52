"""A shop's weekly job: update, filter, audit against last week, fix, refit and export.

Run it on a folder with timestamps, such as Online Retail: python three_weeks.py DATA OUT
"""

import sys
from itertools import pairwise
from pathlib import Path

import pandas as pd

import kgcausal as kc

data, out = Path(sys.argv[1]), Path(sys.argv[2])
tables = kc.load(data).tables()
rows = tables.pop("train")
days = pd.to_datetime(rows["timestamp"], unit="s")
tables["users"]["market"] = (tables["users"]["country"] == "United Kingdom").map(
    {True: "home", False: "abroad"}
)
starts = pd.date_range(end=days.max().ceil("D"), periods=5, freq="7D")
weeks = [rows[days.between(*ends, "left")] for ends in pairwise(starts)]

# The latest week is always held out, to audit on. The next update learns from it.
past = rows[days < starts[0]]
model = kc.LightGCN(repeats=True).fit(kc.KnowledgeGraph.from_tables(past, test=weeks[0], **tables))
reports = []

for week, day in zip(weeks[1:], starts[2:].date, strict=True):
    model = model.update(test=week)

    # This data has no stock, so what nobody has bought for four weeks stands in for sold out.
    last_sold = model.graph.tables()["train"].groupby("item")["timestamp"].max()
    sold_out = last_sold.index[last_sold < last_sold.max() - pd.Timedelta(weeks=4).total_seconds()]
    in_stock = model.with_filter(exclude=sold_out)

    report = kc.audit(in_stock, "market", causes=False, baseline=[None, *reports][-1], date=day)
    report.save(out / f"{day}" / "audit.json")
    reports.append(report)
    print(f"{day}: NDCG {report.ndcg:.3f}", *report.breaches(min_ndcg=0.1), sep="\n  ")

    fix = kc.fix(in_stock, "exposure", max_loss=0.02)
    shipped = fix.model.refit()
    shipped.recommend().to_parquet(out / f"{day}" / "lists.parquet")
    pd.DataFrame({"item": sold_out}).to_csv(out / f"{day}" / "sold-out.csv", index=False)
    vectors = kc.vectors(shipped)
    vectors.save(out / f"{day}" / "vectors")
    print(f"  Fixed: {', '.join(shipped.fixes) or fix.reason}\n  {vectors}")

kc.trend(reports).save(out / "trend.html")
