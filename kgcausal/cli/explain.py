"""kgcausal explain"""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from kgcausal.base.errors import KgcausalError
from kgcausal.cli.filters import Exclude, Only, filtered
from kgcausal.cli.models import AnyModel, ItsData, WordingFile, open_model, read_wording
from kgcausal.cli.shared import (
    Device,
    Format,
    K,
    Model,
    Ray,
    Repeats,
    Seed,
    Style,
    Users,
    assignments,
    placed,
    say,
)

MaxEdits = Annotated[int, typer.Option(help="The largest set to try.")]
Jobs = Annotated[int | None, typer.Option(min=1, help="Processes. [default: all cores]")]
Relations = Annotated[list[str] | None, typer.Option(metavar="RELATION", help="Repeat for more.")]


def explain(
    command: typer.Context,
    model: AnyModel,
    data: ItsData = None,
    users: Users = None,
    item: Annotated[str | None, typer.Option(help="One item. [default: the whole top k]")] = None,
    kind: Annotated[
        str, typer.Option(help="taste, history, attribute, modality, swap or auto.")
    ] = "auto",
    k: K = 10,
    out: Annotated[
        Path | None, typer.Option(help=".jsonl, .parquet, .csv or .ttl; for one user, .html.")
    ] = None,
    why_not: Annotated[bool, typer.Option("--why-not", help="Bring --item into the list.")] = False,
    alternatives: Annotated[int, typer.Option(help="Further minimal sets to give.")] = 0,
    allow: Relations = None,
    forbid: Relations = None,
    costs: Annotated[
        list[str] | None, typer.Option("--cost", metavar="RELATION=COST", help="[default: 1]")
    ] = None,
    commonplace: Annotated[
        bool, typer.Option("--commonplace", help="Name such attributes too.")
    ] = False,
    plausible: Annotated[
        bool, typer.Option(help="For --why-not: add only what similar items have.")
    ] = True,
    only: Only = None,
    exclude: Exclude = None,
    repeats: Repeats = None,
    wording: WordingFile = None,
    max_edits: MaxEdits = 5,
    hops: Annotated[int, typer.Option(help="2 or more reaches facts about attributes.")] = 1,
    search: Annotated[str, typer.Option(help="auto, policy, greedy or random.")] = "auto",
    budget: Annotated[int | None, typer.Option(help="Sets to score before the first flip.")] = None,
    proof_budget: Annotated[int | None, typer.Option(help="Sets to score for proofs.")] = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    batch_size: Annotated[int, typer.Option(min=1, help="Users in a batch.")] = 32,
    style: Format = Style.AUTO,
    device: Device = "auto",
    ray: Ray = None,
) -> None:
    """Find the smallest changes that take recommendations out of their lists."""
    from kgcausal.explain import Explainer, Explanation
    from kgcausal.report.explanation_text import explanation_text
    from kgcausal.report.export import check_export, json_line, write_explanations

    if why_not and (item is None or not users):
        raise KgcausalError("--why-not needs --user and --item")
    if out is not None:
        check_export(out, len(set(users or ())))
    options: dict[str, Any] = {
        **{"k": k, "kind": kind, "search": search, "seed": seed, "alternatives": alternatives},
        **{"budget": budget, "proof_budget": proof_budget, "max_edits": max_edits, "hops": hops},
        **{"allow": allow, "forbid": forbid or (), "costs": assignments("--cost", costs)},
        "commonplace": commonplace,
    }
    words = read_wording(wording)
    explainer = Explainer(
        filtered(open_model(model, data, placed(command, device, ray)), only, exclude, repeats),
        words,
    )
    explanations: Iterable[Explanation]
    if item is not None:
        ask = partial(explainer.why_not, plausible=plausible) if why_not else explainer.explain
        users = users or explainer.model.shown_to(item, k)
        if not users:
            raise KgcausalError(f"item {item!r} is not in the top {k} of any user")
        explanations = [ask(user, item, **options) for user in dict.fromkeys(users)]
    elif out is not None:
        counts = explainer.export(out, users, jobs=jobs, batch_size=batch_size, **options)
        statuses = ", ".join(f"{count:,} {status}" for status, count in sorted(counts.items()))
        say(f"Wrote {out}: {statuses or 'no explanations'}")
        return
    else:
        explanations = explainer.explain_all(users, jobs=jobs, batch_size=batch_size, **options)
    if out is not None:
        write_explanations(list(explanations), out)
        say(f"Wrote {out}")
        return
    show = explanation_text if style.for_people else json_line
    for why in explanations:
        print(show(why))


def sweep(
    command: typer.Context,
    model: Model,
    out: Annotated[Path, typer.Option(help="A .parquet file.")],
    users: Users = None,
    k: K = 10,
    max_edits: MaxEdits = 5,
    only: Only = None,
    exclude: Exclude = None,
    repeats: Repeats = None,
    jobs: Jobs = None,
    device: Device = "auto",
    ray: Ray = None,
) -> None:
    """Write attribute explanations without sentences or paths, many times sooner than explain."""
    import pyarrow.parquet

    from kgcausal.base.files import atomic_write, check_output
    from kgcausal.explain import Explainer
    from kgcausal.store import load_model

    check_output(out, (".parquet",), "a sweep goes to a .parquet file")
    explainer = Explainer(
        filtered(load_model(model, placed(command, device, ray)), only, exclude, repeats)
    )
    table = pyarrow.table(explainer.table(users, k, max_edits, jobs=jobs))
    with atomic_write(out) as stream:
        pyarrow.parquet.write_table(table.replace_schema_metadata(), stream)
    say(f"Wrote {len(table):,} rows to {out}")
