"""From a column of text to numbers, without guessing the decimal mark."""

from collections.abc import Collection

import numpy as np

from groundup.cells import Cells

SIGN = "[-+−–]?"
SPACERS = " \u00a0\u2009\u202f'’"  # between the thousands of 12 345 or 12'345
EXPONENT = r"(?:(?:[eE][-+−]?|[dD][-+])\d+)?"  # Fortran writes 1.5D+03
NUMBER_LIKE = (
    rf"{SIGN}(?:\d[\d.,]*|[.,]\d+|[1-9]\d{{0,2}}(?:[{SPACERS}]\d{{3}})+(?:[.,]\d+)?)"
    + EXPONENT
)
GROUPED = rf"{SIGN}[1-9]\d{{0,2}}(?:[.,]\d{{3}})+"  # 1,234 or 1.234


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
) -> np.ndarray:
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


def refuse_gap_codes(written: Cells, numbers: np.ndarray) -> None:
    """Refuse a value such as -9999 that lies far from the rest of its column.

    >>> column = Cells.of([["1.5"], ["-9999"]], [2, 3], [1, 1]).column(0, "x")
    >>> refuse_gap_codes(column, np.array([1.5, -9999]))
    Traceback (most recent call last):
    ValueError: line 3, column 'x': '-9999' looks like a code for a gap. ...
    """
    nines = [10**n - last for n in range(3, 10) for last in (1, 0.1, 0.01)]
    limits = [2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1]
    overloads = [1e30, 9.9e37, 9.91e37, 9.96921e36, 3.40282e38, 1e99, 1.79769e308]
    size = np.abs(numbers)
    coded = np.isin(size, [*nines, *limits, 999.25])
    coded |= np.isin(numbers, [-99, -99.9, -99.99, -7999])
    huge = size >= 1e30
    coded[huge] = np.isclose(size[huge, None], overloads).any(axis=1)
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
