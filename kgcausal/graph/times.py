"""Times, held exactly: as integers where all are whole, else as floats or, past those, decimals."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from kgcausal.base.arrays import Ints

TIME = "timestamp"
EXACT_IN_FLOATS = 2**53
_FLOAT_CHARACTERS = 17  # seconds since 1970 to the microsecond, which a float still tells apart
_DECIMAL = pa.decimal128(38, 9)


def of_arrow(values: pa.Array) -> pd.Series:
    """Integers get the type that has gaps only if there are any."""
    types = {_DECIMAL: pd.ArrowDtype(_DECIMAL)}
    types |= {pa.int64(): pd.Int64Dtype()} if values.null_count else {}
    return values.to_pandas(types_mapper=types.get)


def of_numbers(numbers: pd.Series) -> pd.Series:
    """With whole numbers as integers."""
    with suppress(pa.ArrowInvalid):
        return of_arrow(pa.array(numbers).cast(pa.int64())).set_axis(numbers.index)
    return numbers


def exact(table: pd.DataFrame) -> pd.DataFrame:
    """With its times, if it has any, in the type that they would be read as."""
    return table.assign(**{TIME: of_numbers(table[TIME])}) if TIME in table else table


def of_text(text: pd.Series, floats: pd.Series) -> pd.Series:
    """`floats` are the same numbers, perhaps with digits lost."""
    if text.str.len().max() > _FLOAT_CHARACTERS or floats.abs().max() >= EXACT_IN_FLOATS:
        with suppress(pa.ArrowInvalid):
            return of_numbers(of_arrow(pa.array(text).cast(_DECIMAL)).set_axis(text.index))
    return of_numbers(floats)


def of_dates(dates: pd.Series) -> pd.Series:
    """Seconds since 1970."""
    if dates.dt.unit == "ns" and (dates.dt.nanosecond > 0).any():
        nanoseconds = pa.array(dates).cast(pa.int64()).cast(pa.decimal128(38, 0))
        return of_arrow(nanoseconds.view(_DECIMAL)).set_axis(dates.index)
    since = dates.dt.as_unit("us") - pd.Timestamp("1970-01-01", tz="UTC")
    return of_numbers(since / pd.Timedelta(seconds=1))


def joined(columns: Sequence[pd.Series]) -> pd.Series:
    """One after the other, in a type that holds them all."""
    columns = [of_numbers(column) for column in columns]
    if all(pd.api.types.is_integer_dtype(column) for column in columns):
        return of_numbers(pd.concat(columns, ignore_index=True))
    floats = pd.concat([column.astype("float64") for column in columns], ignore_index=True)
    has_decimals = any(isinstance(column.dtype, pd.ArrowDtype) for column in columns)
    if not has_decimals and floats.abs().max() < EXACT_IN_FLOATS:
        return floats
    return of_text(pd.concat([c.astype("str") for c in columns], ignore_index=True), floats)


def ranks(times: pd.Series) -> Ints:
    """Small integers from 1 that are ordered, and tie, as the times do; 0 for a missing one."""
    if times.dtype == np.int64 and len(times) and int(times.max()) - int(times.min()) < 2**31 - 1:
        return times.to_numpy() - times.min() + 1
    return pd.factorize(times, sort=True)[0] + 1
