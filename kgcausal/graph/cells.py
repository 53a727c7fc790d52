"""Turn columns of text into numbers and times, or say which cell is at fault.

A table's `attrs` may settle what its cells leave open, with the keys `decimal` and `day_first`.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from kgcausal.graph import times
from kgcausal.graph.ids import as_ids
from kgcausal.graph.schema import fail_at

YES, NO = ("1", "1.0", "true", "yes", "y", "x"), ("0", "0.0", "false", "no", "n")
_MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None")
_GLANCE = 100  # cells that show, without a pass over millions, that a column is not numbers
_GROUPED = r"[-+]?[1-9]\d{{0,2}}({mark}\d{{3}})+"


def try_numbers(table: pd.DataFrame, column: str) -> pd.Series | None:
    """The column as numbers, or None if some cell is not one."""
    cells = table[column]
    if pd.api.types.is_numeric_dtype(cells):
        return cells.astype("float64")
    try:
        _text(cells.iloc[:_GLANCE]).str.replace(r"[.,]", "", regex=True).astype("float64")
        text = _decimal_text(cells, table.attrs.get("decimal"))
        values = pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False)
    except ValueError:
        return None
    return pd.Series(values, index=cells.index)


def numbers(table: pd.DataFrame, column: str) -> pd.Series:
    parsed = try_numbers(table, column)
    if parsed is None:
        text = _decimal_text(table[column], table.attrs.get("decimal"))
        parsed = pd.to_numeric(text, errors="coerce").astype("float64")
        if (bad := parsed.isna() & text.notna()).any():
            cause = "is not a number"
            if text[bad].iloc[:1].str.fullmatch(r"[-+]?[\d.,]*,[\d.,]*").all():
                cause = (
                    "could have a decimal or a thousands mark: set decimal (--decimal) to , or ."
                )
            fail_at(table, bad, column, cause)
    if np.isinf(parsed).any():
        fail_at(table, np.isinf(parsed), column, "is not a finite number")
    return parsed


def timestamps(table: pd.DataFrame, column: str) -> pd.Series:
    """Numbers as they are; dates as seconds since 1970, in UTC unless they name a zone."""
    cells = table[column]
    if pd.api.types.is_datetime64_any_dtype(cells):
        return times.of_dates(pd.to_datetime(cells, utc=True))
    with suppress(pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError):
        return times.of_arrow(pa.array(cells).cast(pa.int64())).set_axis(cells.index)
    if (parsed := try_numbers(table, column)) is None:
        return times.of_dates(_dates(table, column))
    parsed = numbers(table.assign(**{column: parsed}), column)
    if pd.api.types.is_float_dtype(cells):
        return times.of_numbers(parsed)
    return times.of_text(_decimal_text(cells, table.attrs.get("decimal")), parsed)


def times_given(values: Sequence[object], name: str) -> pd.Series:
    """Times that a caller gave as numbers, dates or text, read as a table's would be."""
    table = pd.DataFrame({name: [str(value) for value in values]}, range(1, len(values) + 1))
    table.attrs["source"] = "the times given"
    if (found := timestamps(table, name)).isna().any():
        fail_at(table, found.isna(), name, "is no time")
    return found.reset_index(drop=True)


def numbers_or_text(table: pd.DataFrame, column: str) -> pd.Series:
    """For a column of unknown meaning. Codes that would lose digits as numbers stay text."""
    cells = table[column]
    parsed = try_numbers(table, column)
    if parsed is None or pd.api.types.is_float_dtype(cells):
        return as_ids(cells).astype("str") if parsed is None else parsed
    is_padded = not pd.api.types.is_numeric_dtype(cells) and _text(cells).str.match(r"0\d").any()
    is_long = parsed.abs().max() >= times.EXACT_IN_FLOATS
    return as_ids(cells).astype("str") if is_padded or is_long else parsed


def flags(table: pd.DataFrame, column: str) -> pd.Series:
    """As `numbers_or_text`, with yes and no as 1 and 0."""
    cells = numbers_or_text(table, column)
    if pd.api.types.is_numeric_dtype(cells):
        return cells
    words = _text(cells).str.lower()
    others = words.notna() & ~words.isin([*YES, *NO])
    if 2 * others.sum() > words.notna().sum():
        return cells
    if others.any():  # left as text, the column would make every row a positive
        fail_at(table, others, column, "is neither 1 nor 0, as most of its column is")
    return words.isin(YES).astype("float64").mask(words.isna())


def _text(column: pd.Series) -> pd.Series:
    text = column.astype("str")
    missing = text.isin(_MISSING)
    return text.mask(missing) if missing.any() else text


def _decimal_text(column: pd.Series, decimal: str | None) -> pd.Series:
    """3,5 is 3.5, unless the column also has points or every comma could mark thousands."""
    text = _text(column)
    commas = text[text.str.contains(",", regex=False)]
    for one, other in (".,", ",."):  # 1,234.5 shows which is which
        if (
            decimal is None
            and commas.str.fullmatch(_GROUPED.format(mark=f"[{other}]") + rf"[{one}]\d+").any()
        ):
            decimal = one
    if decimal is not None:
        mark = "," if decimal == "." else "."
        grouped = text.str.fullmatch(_GROUPED.format(mark=f"[{mark}]") + rf"([{decimal}]\d*)?")
        return text.mask(grouped, text.str.replace(mark, "")).str.replace(decimal, ".")
    if commas.str.fullmatch(_GROUPED.format(mark=",")).all():
        return text
    return text if text.str.contains(".", regex=False).any() else text.str.replace(",", ".")


def _dates(table: pd.DataFrame, column: str) -> pd.Series:
    text = _text(table[column])
    is_number = text.str.fullmatch(r"[-+]?[\d,]*\.?\d+")
    if is_number.all():
        numbers(table, column)
    if is_number.any():
        cause = "is not of one kind with the other rows: use numbers or dates throughout"
        fail_at(
            table, is_number if is_number.mean() < 0.5 else ~is_number & text.notna(), column, cause
        )
    for zone in (None, "UTC"):
        try:
            dates = pa.array(text).cast(pa.timestamp("us", zone)).to_pandas()
        except pa.ArrowInvalid:
            continue
        return pd.to_datetime(dates, utc=True).set_axis(text.index)
    # Slower parsers follow, so each spelling is read once.
    distinct = text.drop_duplicates()
    dates = _spelled_dates(table.loc[~text.duplicated().to_numpy()], column, distinct)
    return dates.take(pd.Index(distinct).get_indexer(text)).set_axis(text.index)


def _spelled_dates(table: pd.DataFrame, column: str, text: pd.Series) -> pd.Series:
    dates = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
    fields = text.str.extract(r"^(\d{1,2})[./-](\d{1,2})[./-]\d{2}").astype("float64")
    day_first, month_first = fields[0] > 12, fields[1] > 12
    order = table.attrs.get("day_first")
    if order is None and (day_first | month_first).any():
        order = bool(day_first.any())
    if order is not None and (wrong := month_first if order else day_first).any():
        first, other = ("month", "day") if order else ("day", "month")
        fail_at(table, wrong, column, f"has the {first} first, but the column has the {other}")
    if order is None and (either_way := fields[0].notna() & (fields[0] != fields[1])).any():
        cause = "could be day or month first: set day_first (--day-first or --month-first)"
        fail_at(table, either_way, column, cause)
    # The order is about 03/04/2020; it must not turn 2020/04/03 round.
    for rest, dayfirst in ((fields[0].notna(), bool(order)), (fields[0].isna(), False)):
        rest = text.where(rest & dates.isna())
        dates = dates.fillna(
            pd.to_datetime(rest, format="mixed", dayfirst=dayfirst, errors="coerce", utc=True)
        )
    if (bad := dates.isna() & text.notna()).any():
        fail_at(table, bad, column, "is neither a number nor a date")
    return dates
