"""From a column of text to times, without guessing the order of day and month."""

import re

import numpy as np
import pandas as pd

from groundup.cells import Cells

MONTH_NAME = "(?i:(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)"
DATE_LIKE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}"
    rf"|(?:\d\d?[- ]{MONTH_NAME}[- ]|{MONTH_NAME} \d\d?,? )\d{{4}}"
)
SHORT_DATE = rf"\d\d?[-/.](?:\d\d?|{MONTH_NAME})[-/.]\d\d"  # its year might be first
CLOCK_LIKE = r"(?:,?(?: +|T)\d\d?:\d\d.*)?"


def date_pattern(short_years: bool) -> str:
    """Return a pattern for a date, whose year has four digits or, if allowed, two.

    >>> [bool(re.fullmatch(date_pattern(short), "31.03.26")) for short in (False, True)]
    [False, True]
    """
    return f"(?:{DATE_LIKE}|{SHORT_DATE})" if short_years else f"(?:{DATE_LIKE})"


def parse_times(written: Cells, day_first: bool | None) -> pd.DatetimeIndex:
    """Turn text into times. Times that carry a zone are converted to UTC.

    >>> column = Cells.of(["01/02/2026", "13/02/2026"], lines=[2, 3], widths=[1, 1])
    >>> parse_times(column, None)[0]
    Timestamp('2026-02-01 00:00:00')
    """
    cause = "is not a time like the others. Mend it, or list the column in text=."
    date_like = date_pattern(short_years=day_first is not None)
    zoned = written.match(r"[^:]*:\d\d.*(?:Z|UTC|GMT|[-+]\d\d?(?::?\d\d)?)")
    written.refuse(~written.match(date_like + CLOCK_LIKE), cause)
    written.refuse(zoned != (zoned.mean() > 0.5), cause)

    # Dates and times of day both repeat, so pandas is given each only once.
    _, firsts, forms = np.unique(written.forms, return_index=True, return_inverse=True)
    ends = np.array([len(re.findall(date_like, x)[0]) for x in written.text[firsts]])
    cuts = ends[forms].tolist()
    dates = np.array([x[:n] for x, n in zip(written.text, cuts, strict=True)], object)
    clocks = np.array([x[n:] for x, n in zip(written.text, cuts, strict=True)], object)
    (date_of, dates), (clock_of, clocks) = pd.factorize(dates), pd.factorize(clocks)

    year_last = re.compile(r"^(\d\d?)[-/.](\d\d?)[-/.]")
    found = [year_last.match(date) for date in dates]
    parts = np.array([x.groups() if x else (0, 0) for x in found], dtype=int)[date_of]
    if day_first is None:
        if (parts <= 12).all():
            doubt = "may start with the day or the month. Give day_first=True or False."
            written.refuse(parts[:, 0] > 0, doubt)
        day_first = bool((parts[:, 0] > 12).any())
    months = parts[:, 1 if day_first else 0]
    written.refuse(months > 12, "has its day where the month should be.")

    def parse(texts: list[str]) -> pd.DatetimeIndex:
        return pd.to_datetime(texts, format="mixed", errors="coerce", utc=True)

    month_first = r"\2/\1/" if day_first else r"\1/\2/"
    days = parse([year_last.sub(month_first, date) for date in dates])
    # pandas takes GMT+2 for two hours behind Greenwich, and +2 for two hours ahead.
    hours = parse(["2000-01-01" + re.sub("(?:GMT|UTC)(?=[-+])", "", x) for x in clocks])
    times = days[date_of] + (hours - parse(["2000-01-01"])[0])[clock_of]
    written.refuse(np.asarray(times.isna()), cause)
    return times if zoned.any() else times.tz_localize(None)
