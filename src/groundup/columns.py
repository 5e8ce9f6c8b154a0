"""From a column of text to numbers or times, without guessing."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from groundup.cells import EXPONENT, NUMBER_LIKE, SIGN, SPACERS, Cells

GAP_WORDS = (
    r"(?i)|-+|[.?–—]|#?n/?a|n\.a\.|<na>|nat|null|none|missing"
    r"|-?nan(?:\(ind\))?|-?\d\.#(?:qnan|ind)0*|#[a-z/0]+[!?]|#nv|#+"
)
GROUPED = rf"{SIGN}[1-9]\d{{0,2}}(?:[.,]\d{{3}})+"  # 1,234 or 1.234
MONTH_NAME = "(?i:(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)"
DATE_LIKE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}"
    rf"|(?:\d\d?[- ]{MONTH_NAME}[- ]|{MONTH_NAME} \d\d?,? )\d{{4}}"
)
SHORT_DATE = rf"\d\d?[-/.](?:\d\d?|{MONTH_NAME})[-/.]\d\d"  # its year might be first
CLOCK_LIKE = r"(?:,?(?: +|T)\d\d?:\d\d.*)?"


def find_gaps(
    cells: Cells, missing: Sequence[str | float], words: str = GAP_WORDS
) -> NDArray[Any]:
    """Tell which cells are empty, say that they are, or hold a text in ``missing``.

    >>> column = Cells.of(["1", "n/a", "failed"], lines=[2, 3, 4], widths=[1] * 3)
    >>> find_gaps(column, missing=["failed"]).tolist()
    [False, True, True]
    """
    gaps = cells.match(words)
    for mark in missing:
        if isinstance(mark, str):
            gaps |= cells.text == mark
    return gaps


def column_kind(written: Cells, short_years: bool = False) -> str:
    """Say whether a column's filled cells are "numbers", "times", "flags" or "text".

    >>> cells = Cells.of([["1,5", "007"], ["2", "12"]], lines=[2, 3], widths=[2, 2])
    >>> column_kind(cells.column(0)), column_kind(cells.column(1))
    ('numbers', 'text')
    """

    def most_match(pattern: str) -> bool:
        return bool(written.match(pattern).sum() > len(written) / 2)

    if not written:
        return "numbers"
    if written.match("(?i)true|false").all():
        return "flags"
    dates = f"{DATE_LIKE}|{SHORT_DATE}" if short_years else DATE_LIKE
    if most_match(f"(?:{dates}){CLOCK_LIKE}"):
        return "times"
    if written.match(r"0\d+|\d{16,}").any() and written.match(r"\d+").all():
        return "text"  # labels, which would lose digits as numbers
    if most_match(r"\d+\.(?:\d{3}\.)?\d\d?\.[\d.]+"):
        return "text"  # such as a version, 1.2.3
    return "numbers" if most_match(NUMBER_LIKE) else "text"


def _clear_decimal_marks(written: Cells) -> set[str]:
    """Return the marks that must be decimal marks: 1,234 proves nothing, 1,23 does."""
    return {x for x in ".," if written.match(rf"(?!{GROUPED}$).*[{x}][^.,]*").any()}


def likely_decimal_marks(numeric: list[Cells], separator: str | None) -> set[str]:
    """Return the decimal marks that a file's columns of numbers show or suggest.

    >>> column = Cells.of(["1.250", "950"], lines=[2, 3], widths=[1, 1])
    >>> likely_decimal_marks([column], ","), likely_decimal_marks([column], ";")
    ({'.'}, set())
    """
    shown = set[str]().union(*map(_clear_decimal_marks, numeric))
    # What pads 1.25 to 1.250 would pad 950 too, so that point may mark thousands.
    uneven = separator == "\t" and any(
        x.match(r".*\.\d\d0").any() and x.match(r"[1-9]\d\d?").any() for x in numeric
    )
    return shown if shown or separator == ";" or uneven else {"."}


def parse_numbers(
    written: Cells, decimal: str | None, likely: Collection[str]
) -> NDArray[Any]:
    """Turn text into numbers. ``likely`` holds the decimal marks seen elsewhere.

    >>> column = Cells.of(["1.234,5", "0,25"], lines=[2, 3], widths=[1, 1])
    >>> parse_numbers(column, None, []).tolist()
    [1234.5, 0.25]
    """
    if not written:
        return np.empty(0)
    thousands = SPACERS
    for mark, other in (".,", ",."):
        # Two marks in one number tell which of them separates the thousands.
        shown = (
            not decimal and written.match(rf"[^.,]*\d[{other}]\d{{3}}[.,]\d.*").any()
        )
        if shown or decimal == mark:
            decimal, thousands = mark, SPACERS + other
    if decimal is None:
        marked = {mark: written.match(f".*[{mark}].*") for mark in ".,"}
        decimal = max(marked, key=lambda mark: marked[mark].sum())
        if set(likely) != {decimal} and not _clear_decimal_marks(written):
            cause = "may have a decimal mark or a thousands mark. "
            written.refuse(marked[decimal], cause + 'Give decimal="." or decimal=",".')
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+)"
    number = rf"{SIGN}(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+){EXPONENT}"
    cause = (
        "is not a number like the others. Mend it, list it in missing= if it marks "
        "a gap, or list the column in text=."
    )
    written.refuse(~written.match(number), cause)
    plain = str.maketrans(f"−–dD{decimal}", "--ee.", thousands)
    joined = "\n".join(written.text.tolist()).translate(plain)
    numbers = np.array(joined.split("\n"), dtype=float)
    written.refuse(np.isinf(numbers), cause)
    if written.match(SIGN + whole).all() and np.abs(numbers).max() < 1e15:
        return numbers.astype(np.int64)
    return numbers


def parse_times(written: Cells, day_first: bool | None) -> pd.DatetimeIndex:
    """Turn text into times. Times that carry a zone are converted to UTC.

    >>> column = Cells.of(["01/02/2026", "13/02/2026"], lines=[2, 3], widths=[1, 1])
    >>> parse_times(column, None)[0]
    Timestamp('2026-02-01 00:00:00')
    """
    cause = "is not a time like the others. Mend it, or list the column in text=."
    date_like = DATE_LIKE if day_first is None else f"{DATE_LIKE}|{SHORT_DATE}"
    zoned = written.match(r"[^:]*:\d\d.*(?:Z|UTC|GMT|[-+]\d\d?(?::?\d\d)?)")
    written.refuse(~written.match(f"(?:{date_like}){CLOCK_LIKE}"), cause)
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


def refuse_gap_codes(written: Cells, numbers: NDArray[Any]) -> None:
    """Refuse a value such as -9999 that lies far from the rest of its column.

    >>> column = Cells.of([["1.5"], ["-9999"]], [2, 3], [1, 1]).column(0, "x")
    >>> refuse_gap_codes(column, np.array([1.5, -9999]))
    Traceback (most recent call last):
    ValueError: line 3, column 'x': '-9999' looks like a code for a gap. ...
    """
    nines = [10**n - last for n in range(3, 10) for last in (1, 0.1, 0.01)]
    limits = [2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1]
    codes = [*nines, *limits, 999.25, 7999, 1e30]
    size = np.abs(numbers)
    coded = np.isin(size, codes) | np.isin(numbers, [-99, -99.9, -99.99])
    coded |= size > 1e36  # overloads and fill values, such as 9.9e37
    if coded.all() or not coded.any():
        return
    low, high = numbers[~coded].min(), numbers[~coded].max()
    far = (numbers < 2 * low - high) | (numbers > 2 * high - low)
    bad = coded & (far | ((numbers < 0) & (low >= 0)))
    written.refuse(
        bad,
        f"looks like a code for a gap. If so, give missing=[{numbers[bad.argmax()]}]; "
        "if it is a measurement, strict=False.",
    )


def name_rows(labels: pd.Index) -> str:
    """List the first few rows in words, as lines if they came from a file.

    >>> name_rows(pd.Index([8, 12], name="line")), name_rows(pd.Index([3]))
    ('lines 8, 12', 'row 3')
    """
    word = ("line" if labels.name == "line" else "row") + "s" * (len(labels) > 1)
    more = f" and {len(labels) - 5} more" if len(labels) > 5 else ""
    return f"{word} {', '.join(map(str, labels[:5]))}{more}"
