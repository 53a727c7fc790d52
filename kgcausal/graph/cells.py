"""Turn columns of text into numbers and times, or say which cell is at fault."""

import numpy as np
import pandas as pd

from kgcausal.graph.schema import fail_at

_MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None")


def try_numbers(column: pd.Series) -> pd.Series | None:
    """The column as numbers, or None if some cell is not one."""
    if pd.api.types.is_numeric_dtype(column):
        return column.astype("float64")
    try:
        return _decimal_text(column).astype("float64[pyarrow]").astype("float64")
    except ValueError:
        return None


def numbers(table: pd.DataFrame, column: str) -> pd.Series:
    parsed = try_numbers(table[column])
    if parsed is None:
        text = _decimal_text(table[column])
        parsed = pd.to_numeric(text, errors="coerce").astype("float64")
        if (bad := parsed.isna() & text.notna()).any():
            fail_at(table, bad, column, "is not a number; write 1234.5, without thousands marks")
    if np.isinf(parsed).any():
        fail_at(table, np.isinf(parsed), column, "is not a finite number")
    return parsed


def seconds(table: pd.DataFrame, column: str) -> pd.Series:
    """Numbers as they are; dates as seconds since 1970, in UTC unless they name a zone."""
    if pd.api.types.is_datetime64_any_dtype(table[column]):
        times = pd.to_datetime(table[column], utc=True)
    elif try_numbers(table[column]) is not None:
        return numbers(table, column)
    else:
        times = _dates(table, column)
    return (times - pd.Timestamp(0, tz="UTC")).dt.total_seconds()


def _text(column: pd.Series) -> pd.Series:
    text = column.astype("str")
    return text.mask(text.isin(_MISSING))


def _decimal_text(column: pd.Series) -> pd.Series:
    """3,5 is 3.5, unless the column also has points or every comma could mark thousands."""
    text = _text(column)
    commas = text[text.str.contains(",", regex=False)]
    if commas.str.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+").all():
        return text
    return text if text.str.contains(".", regex=False).any() else text.str.replace(",", ".")


def _dates(table: pd.DataFrame, column: str) -> pd.Series:
    text = _text(table[column])
    is_number = pd.to_numeric(text, errors="coerce").notna()
    if is_number.any():
        cause = "is not of one kind with the other rows: use numbers or dates throughout"
        fail_at(
            table, is_number if is_number.mean() < 0.5 else ~is_number & text.notna(), column, cause
        )
    times = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
    if (times.isna() == text.isna()).all():
        return times
    fields = text.str.extract(r"^(\d{1,2})[./-](\d{1,2})[./-]\d{2}").astype("float64")
    day_first, month_first = fields[0] > 12, fields[1] > 12
    if day_first.any() and month_first.any():
        fail_at(table, month_first, column, "has the month first, but other rows have the day")
    either_way = fields[0].notna() & (fields[0] != fields[1])
    if either_way.any() and not (day_first | month_first).any():
        fail_at(table, either_way, column, "could be day or month first: write it as 2020-04-03")
    rest = text.where(times.isna())
    times = times.fillna(
        pd.to_datetime(rest, format="mixed", dayfirst=day_first.any(), errors="coerce", utc=True)
    )
    if (bad := times.isna() & text.notna()).any():
        fail_at(table, bad, column, "is neither a number nor a date")
    return times
